"""Live models as sources."""

import numpy as np
import pytest
import torch
import torchvision

import nnx

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.tensorflow_runtime import call_in_tensorflow
from ..end_to_end.support import make_random_tensor
from .support import assert_close, run_python
from .test_runtime_verification import find_fault, plant_onnx_fault


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.dropout = torch.nn.Linear(4, 4), torch.nn.Dropout()

    def forward(self, x, gain, *, bias):
        hidden = torch.sin(self.dropout(self.linear(x)))
        return {"scores": torch.tanh(hidden.add_(bias) * gain), "count": (x > 0).sum(1)}


def test_torchvision_module_in_litert(tmp_path):
    torch.manual_seed(0)
    module, x = torchvision.models.shufflenet_v2_x0_5(num_classes=10), torch.randn(4, 3, 64, 64)
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    module(x)  # sets the statistics of the batch norms, so that the output depends on the input
    report = nnx.convert(module, tmp_path / "model.tflite", example_inputs=(x,), layout="nhwc", verify="runtime")
    assert report.verification.source_latency.runtime == "PyTorch"
    assert all(layer.training for layer in module.modules())
    actual = run_tflite(tmp_path / "model.tflite", {"x": x.permute(0, 2, 3, 1).contiguous().numpy()})
    assert_close(actual, {"output": module.eval()(x).detach().numpy()})


def test_keyword_arguments_dynamic_shapes_and_bisection(tmp_path):
    module, path = Gate().eval(), tmp_path / "model.onnx"
    examples = {"x": make_random_tensor(2, 4), "gain": 2, "bias": torch.ones(4)}
    dynamic_shapes = {"x": {0: torch.export.Dim("batch")}, "gain": None, "bias": None}
    model = nnx.load(module, example_inputs=examples, dynamic_shapes=dynamic_shapes)
    model.save(path)
    feeds = {"x": make_random_tensor(5, 4), "bias": make_random_tensor(4)}
    expected = module(torch.tensor(feeds["x"]), 2, bias=torch.tensor(feeds["bias"]))
    assert_close(run_onnx_runtime(path, feeds), {name: value.detach().numpy() for name, value in expected.items()})
    plant_onnx_fault(path, "sin", "Cos")
    error = find_fault(model, path, reproducer=tmp_path / "fault")
    assert error.tensor == "sin"
    assert (tmp_path / "fault" / "target.onnx").exists()


def test_exported_program():
    module, x = torch.nn.Linear(4, 2), torch.ones(3, 4)
    program = torch.export.export(module, (x,))
    assert_close(nnx.load(program).run(x), {"output": module(x).detach().numpy()})
    assert program.example_inputs is not None


def test_module_that_cannot_be_exported():
    with pytest.raises(nnx.OptionError, match="needs example_inputs"):
        nnx.load(Gate())
    with pytest.raises(nnx.Error, match=r"cannot save the Gate for nnx to read: .*missing"):
        nnx.load(Gate(), example_inputs=torch.ones(2, 4))


@pytest.mark.parametrize("function", ["convert_keras_model", "convert_tensorflow_module"])
def test_tensorflow_sources(tmp_path, function):
    feeds, expected = call_in_tensorflow("tests.python.tensorflow_sources", function, tmp_path / "model.onnx")
    (actual,) = run_onnx_runtime(tmp_path / "model.onnx", feeds).values()
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("modules", ["nnx, torch, tensorflow, onnxruntime", "torch, tensorflow, onnxruntime, nnx"])
def test_one_process_with_the_frameworks(network, tmp_path, modules):
    script = f"""if True:
        import sys, tests, {modules}, onnx
        model = nnx.load(onnx.load(sys.argv[1]), shape="x=1,3,6,5")
        model.save(sys.argv[2])
        x = torch.ones(1, 3, 6, 5)
        (expected,) = onnxruntime.InferenceSession(model.to_bytes("onnx")).run(None, {{"x": x.numpy()}})
        error = tensorflow.reduce_max(abs(nnx.load(sys.argv[2]).run(x)["y"] - tensorflow.constant(expected)))
        assert float(error) < 1e-5
    """
    run_python("-c", script, network.model, tmp_path / "out.pbtxt")
