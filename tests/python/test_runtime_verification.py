"""Verification in the real runtimes, with faults planted in converted files."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnx

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from ..end_to_end.support import make_onnx_case, make_onnx_model, make_random_tensor, run_nnx
from ..end_to_end.tflite_models import list_op_names, load_tflite_model, save_tflite
from .support import assert_close, run_python


def plant_onnx_fault(path, tensor_name, op_type):
    model = onnx.load(path)
    next(node for node in model.graph.node if node.output[0] == tensor_name).op_type = op_type
    onnx.save(model, path)


def plant_tflite_fault(path, tensor_name):
    """Doubles the filter of the convolution that computes the tensor."""
    model = load_tflite_model(path)
    graph = model.subgraphs[0]
    operator = next(op for op in graph.operators if graph.tensors[op.outputs[0]].name == tensor_name.encode())
    assert model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.CONV_2D
    buffer = model.buffers[graph.tensors[operator.inputs[1]].buffer]
    buffer.data = (np.frombuffer(bytes(buffer.data), np.float32) * 2).view(np.uint8)
    save_tflite(model, path)


def find_fault(*models, **options):
    with pytest.raises(nnx.VerificationError) as caught:
        nnx.verify(*models, runtime=True, **options)
    return caught.value


@pytest.mark.parametrize(
    ("name", "options", "runtime"),
    [
        ("out.tflite", {"layout": "nhwc", "mean": [1, 2, 3], "rename": {"x": "image", "y": "scores"}}, "LiteRT"),
        ("out.tflite", {"input": "b", "output": "g", "fp16": True}, "LiteRT"),
        ("out.tflite", {"profile": "micro", "shape": "x=1,3,6,5"}, "TFLite Micro"),
        ("out.xml", {"type": {"x": "u8"}, "scale": 255}, "OpenVINO"),
    ],
)
def test_right_conversions(network, tmp_path, name, options, runtime):
    verification = nnx.convert(network.model, tmp_path / name, verify="runtime", **options).verification
    assert (verification.source_latency.runtime, verification.target_latency.runtime) == ("ONNX Runtime", runtime)
    assert min(verification.source_latency.seconds, verification.target_latency.seconds) > 0
    assert (verification.output_count, verification.notes) == (1, [])
    assert (tmp_path / name).exists()


def test_shape_that_the_source_does_not_take(tmp_path):
    case = make_onnx_case(tmp_path, "y = Tanh(x)", {"x": make_random_tensor(1, 4)})
    report = nnx.convert(case.model.read_bytes(), tmp_path / "out.onnx", shape={"x": (3, 4)}, verify="runtime")
    assert "nnx's evaluator ran in its place" in str(report)


@pytest.mark.parametrize(
    ("tensor", "op_type", "node"),
    [("b", "Softsign", "Tanh 'squash'"), ("f", "Cos", "Sin 'wave'"), ("h", "Sub", "Add 'skip'")],
)
def test_fault_in_onnx(network, tmp_path, tensor, op_type, node):
    nnx.convert(network.model, tmp_path / "out.onnx")
    plant_onnx_fault(tmp_path / "out.onnx", tensor, op_type)
    error = find_fault(network.model, tmp_path / "out.onnx")
    assert (error.tensor, error.source_nodes) == (tensor, [node])
    assert [text.split()[0] for text in error.target_nodes] == [op_type]


def test_fault_that_one_path_hides(tmp_path):
    """The tensors between `a` and `y` agree, since Abs removes the wrong sign. Only the skip connection shows it."""
    body = "[fault] a = Sin(x) b = Abs(a) c = Exp(b) d = Sqrt(c) e = Log(d) y = Add(e, a)"
    x = make_random_tensor(8)
    case = make_onnx_case(tmp_path, body, {"x": x})
    faulty = make_onnx_model(body.replace("[fault] a = Sin(x)", "n = Neg(x) a = Sin(n)"), {"x": x}, {"y": x})
    assert find_fault(case.model, faulty).source_nodes == ["Sin 'fault'"]


def test_generated_name_that_the_source_has_too(tmp_path):
    """The source's `neg` is gone from the target, where another tensor has that name, after its op."""
    x = make_random_tensor(8)
    case = make_onnx_case(tmp_path, "neg = Neg(x) a = Exp(neg) b = Sin(a) [fault] c = Cos(b) y = Tanh(c)", {"x": x})
    body = "e = Exp(x) a = Reciprocal(e) neg = Neg(a) s = Sin(neg) b = Neg(s) c = Sin(b) y = Tanh(c)"
    assert find_fault(case.model, make_onnx_model(body, {"x": x}, {"y": x})).source_nodes == ["Cos 'fault'"]


def test_fault_in_tflite_with_a_reproducer(network, tmp_path):
    report = nnx.convert(network.model, tmp_path / "out.tflite", layout="nhwc")
    plant_tflite_fault(tmp_path / "out.tflite", "c")
    directory = tmp_path / "fault"
    error = find_fault(network.model, tmp_path / "out.tflite", report=report, reproducer=directory)
    assert (error.tensor, error.source_nodes) == ("c", ["Conv 'left'"])
    assert "CONV_2D" in error.target_nodes[-1]

    arrays = {path.stem: dict(np.load(path)) for path in directory.glob("*.npz")}
    assert list_op_names(directory / "target.tflite").count("CONV_2D") == 1
    assert_close(run_tflite(directory / "target.tflite", arrays["target_inputs"]), arrays["actual"])
    assert_close(arrays["actual"], {"c": 2 * arrays["expected"]["c"]})
    from_source = run_onnx_runtime(directory / "source.onnx", arrays["source_inputs"])
    assert_close({"c": from_source["c"].transpose(0, 2, 3, 1)}, arrays["expected"])
    with pytest.raises(nnx.OptionError, match="expected a new or empty directory"):
        nnx.verify(network.model, tmp_path / "out.tflite", runtime=True, reproducer=directory)


def test_fault_in_openvino(network, tmp_path):
    path = tmp_path / "out.xml"
    nnx.convert(network.model, path)
    path.write_text(path.read_text().replace('type="Sin"', 'type="Cos"'))
    assert find_fault(network.model, path).source_nodes == ["Sin 'wave'"]


def test_evaluator_finds_a_fault_too(network, tmp_path):
    nnx.convert(network.model, tmp_path / "out.onnx")
    assert nnx.verify(network.model, tmp_path / "out.onnx", feed=network.samples[0][0]).output_count == 1
    plant_onnx_fault(tmp_path / "out.onnx", "f", "Cos")
    with pytest.raises(nnx.VerificationError, match="the first tensor that differs is 'f'"):
        nnx.verify(network.model, tmp_path / "out.onnx")


@pytest.mark.parametrize(
    ("module_text", "error_type", "message"),
    [
        (
            "import os; os.write(2, b'assertion failed'); os.abort()",
            nnx.VerificationError,
            "(?s)LiteRT fails on the result: .* signal 6 .*assertion failed",
        ),
        ("raise ModuleNotFoundError(name='ai_edge_litert')", nnx.MissingRuntimeError, "pip install ai-edge-litert"),
    ],
)
def test_broken_runtime_leaves_the_output_unchanged(network, tmp_path, monkeypatch, module_text, error_type, message):
    (tmp_path / "ai_edge_litert.py").write_text(module_text)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "out.tflite").write_text("previous")
    with pytest.raises(error_type, match=message):
        nnx.convert(network.model, tmp_path / "out.tflite", verify="runtime")
    assert (tmp_path / "out.tflite").read_text() == "previous"


def test_telemetry_is_off_in_the_runtime_process(network, tmp_path, monkeypatch):
    text = "import os, sys; raise ValueError(os.environ['ORT_DISABLE_TELEMETRY'], sys.modules['openvino_telemetry'])"
    (tmp_path / "onnxruntime.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert "ValueError: ('1', None)" in str(find_fault(network.model, network.model))


def test_cancellation_ends_a_runtime_that_hangs(network, tmp_path, monkeypatch):
    text = "import os, signal, time; os.kill(os.getppid(), signal.SIGINT); time.sleep(600)"
    (tmp_path / "onnxruntime.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        nnx.convert(network.model, tmp_path / "out.onnx", verify="runtime")
    assert not (tmp_path / "out.onnx").exists()


def test_format_without_a_runtime(network, tmp_path):
    with pytest.raises(nnx.MissingRuntimeError, match="whose format is nnef"):
        nnx.convert(network.model, tmp_path / "out.nnef", shape="x=1,3,6,5", verify="runtime")


def test_command(network, tmp_path):
    def run_command(*arguments, status=0):
        return run_python("-m", "nnx", *arguments, status=status)

    assert run_command("inspect", network.model) == run_nnx("inspect", network.model)
    assert "--verify=runtime" in run_command("convert", "--help")
    run_command("convert", network.model, status=2)
    output, report = tmp_path / "out.tflite", tmp_path / "report.json"
    flags = ["--layout", "nhwc", "--no-optimize", "--report", report]
    assert "ms in LiteRT" in run_command("convert", network.model, output, "--verify=runtime", *flags)
    assert json.loads(report.read_text())["permutations"]["x"] == [0, 2, 3, 1]
    plant_tflite_fault(output, "e")
    text = run_command(
        "verify", network.model, output, "--runtime", "--report", report, "--reproducer", tmp_path / "fault", status=1
    )
    assert "comes from Conv 'right'" in text
    assert (tmp_path / "fault" / "target.tflite").exists()
