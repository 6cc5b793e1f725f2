"""The example that traces a layer with weights from a real TensorFlow checkpoint."""

import subprocess
from pathlib import Path

import numpy as np

from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.runner import NNX
from .tensorflow_support import run_eagerly

SAVE_SCRIPT = """
    kernel, bias, x = w(6, 4), w(4), w(3, 6)
    tf.raw_ops.SaveV2(prefix=directory + '/model.ckpt', tensor_names=['dense/bias', 'dense/kernel'],
                      shape_and_slices=['', ''], tensors=[bias, kernel])
    {'x': x}, {'y': tf.tanh(tf.matmul(x, kernel) + bias)}
    """


def test_weights_come_from_checkpoint_by_name(tmp_path):
    feeds, expected = run_eagerly(tmp_path, SAVE_SCRIPT)
    subprocess.run(
        [Path(NNX).with_name("trace_checkpoint"), tmp_path / "model.ckpt", tmp_path / "out.onnx"], check=True
    )
    np.testing.assert_allclose(run_onnx_runtime(tmp_path / "out.onnx", feeds)["y"], expected["y"], atol=1e-6)
