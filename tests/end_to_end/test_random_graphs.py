"""Random graphs give the same values after each pass and in each format. NNX_SEEDS=2000 makes it a longer sweep."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from ..conformance.cases import Case
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.runner import NNX, find_mismatch
from .caffe_models import needs_caffe, needs_caffe2
from .random_graphs import make_random_model
from .support import check_targets


@pytest.fixture(params=range(int(os.environ.get("NNX_SEEDS", "150"))))
def case(request, tmp_path):
    model, feeds = make_random_model(request.param)
    onnx.save(model, tmp_path / "source.onnx")
    expected = run_onnx_runtime(tmp_path / "source.onnx", feeds)
    # An output that is only rounding error cannot be compared with a relative tolerance.
    perturbed = run_onnx_runtime(
        tmp_path / "source.onnx", {name: array * np.float32(1 + 1e-6) for name, array in feeds.items()}
    )
    if find_mismatch(perturbed, expected, set()):
        pytest.skip("the graph is ill-conditioned")
    return Case(str(request.param), tmp_path / "source.onnx", [(feeds, expected)])


def test_every_target(case):
    check_targets(case, ["run", "onnx", "nnef", "nnef+onnx", "tflite", "tflite+onnx", "openvino", "openvino+onnx"])
    check_targets(case, ["onnx", "nnef", "tflite"], ["--no-optimize"])
    check_targets(case, ["onnx"], ["--opset", 11 + int(case.name) % 17])


@needs_caffe
@needs_caffe2
def test_caffe_and_caffe2(case):
    check_targets(
        case, ["caffe", "caffe2"], ["--no-optimize"] if int(case.name) % 3 == 0 else [], allow_unsupported=["caffe"]
    )


def test_tensorflow(case):
    check_targets(case, ["saved_model", "saved_model+onnx"], ["--trainable"] if int(case.name) % 3 == 0 else [])


def test_every_pass(case, tmp_path):
    directory = tmp_path / "passes"
    directory.mkdir()
    subprocess.run([Path(NNX).with_name("nnx_each_pass"), case.model, directory], check=True)
    feeds, expected = case.samples[0]
    results = sorted(directory.iterdir())
    assert len(results) > 10
    for result in results:
        assert find_mismatch(run_onnx_runtime(result, feeds), expected, set()) is None, result.stem
