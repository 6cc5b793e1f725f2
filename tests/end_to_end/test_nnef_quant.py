"""Reading graph.quant as Khronos's tools write it, and writing quantized models."""

import nnef
import numpy as np
import pytest

from ..conformance.cases import Case
from ..conformance.nnef_runtime import NNEF_EXECUTORS, run_nnef, run_nnef_in_torch
from .support import check_targets, f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx, write_nnef

QUANTIZE_TEMPLATE = "zero_point_linear_quantize(zero_point = {}, scale = {}, bits = 8, signed = {}, symmetric = {})"
FEEDS = {"x": make_random_tensor(2, 3) * 2}


def write_quantized_model(directory, quant_text, quantized_weights=None):
    path = write_nnef(directory, "y = linear(x, w, 0.0);", FEEDS, ["y"], {"w": make_random_tensor(2, 3)})
    if quantized_weights is not None:
        with (path / "w.dat").open("wb") as file:
            nnef.write_tensor(file, quantized_weights, quantized=True)
    (path / "graph.quant").write_bytes(quant_text.encode())
    return path


@pytest.mark.parametrize(
    ("weights_entry", "output_entry"),
    [
        (QUANTIZE_TEMPLATE.format(3, 0.02, "true", "false"), QUANTIZE_TEMPLATE.format(-5, 0.031, "true", "false")),
        (
            QUANTIZE_TEMPLATE.format([0, 0], [0.02, 0.007], "true", "true"),
            QUANTIZE_TEMPLATE.format(0, 0.013, "true", "true"),
        ),
        (
            QUANTIZE_TEMPLATE.format([[0, 1, 2]], [[0.02, 0.007, 0.01]], "true", "false"),
            QUANTIZE_TEMPLATE.format(100, 0.05, "false", "false"),
        ),
    ],
)
def test_quant_entries_match_khronos_executor(tmp_path, weights_entry, output_entry):
    quantized_weights = np.array([[5, -100, 127], [-127, 0, 33]], np.int8)
    path = write_quantized_model(tmp_path, f'"w": {weights_entry};\n"y": {output_entry};\n', quantized_weights)
    check_targets(Case("source", path, [(FEEDS, run_nnef(path, FEEDS, (run_nnef_in_torch,)))]))
    assert (tmp_path / "out.nnef" / "graph.quant").exists()
    assert "DequantizeLinear" in list_op_types(tmp_path / "out.onnx")


def test_linear_quantize_with_min_and_max(tmp_path):
    quantized_weights = np.array([[0, 255, 51], [102, 7, 200]], np.uint8)
    path = write_quantized_model(
        tmp_path, "\ufeff# weights\r\n'w':\tlinear_quantize(min = -1.0, max = 4.0, bits = 8);\r\n", quantized_weights
    )
    check_targets(
        Case("source", path, [(FEEDS, {"y": f32(FEEDS["x"] @ (quantized_weights / 51 - 1).T)})]),
        ["run", "onnx", "tflite"],
    )


@pytest.mark.parametrize(
    ("quant_text", "expected_message"),
    [
        ("", "'w' is stored quantized, but graph.quant has no entry for it"),
        ('"w": add(y = 1.0);', "not one of the standard quantization ops"),
        ('"w" linear_quantize();', "graph.quant, line 1"),
        (f'"w": {QUANTIZE_TEMPLATE.format([[0], [0, 0]], 0.5, "true", "false")};', "different lengths: 1 and 2"),
        (
            f'"w": {QUANTIZE_TEMPLATE.format(0, 0.5, "true", "false")}; "z": {QUANTIZE_TEMPLATE.format(0, 0.5, "true", "false")};',
            "'z', which the graph does not define",
        ),
    ],
)
def test_invalid_quant_file_error_message(tmp_path, quant_text, expected_message):
    path = write_quantized_model(tmp_path, quant_text, np.ones((2, 3), np.int8))
    assert expected_message in run_nnx("convert", path, tmp_path / "out.onnx", status=1)


def make_quantized_case(directory):
    """A QDQ model whose inputs either are rounding ties or saturate."""
    body = """q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)
        f = DequantizeLinear<axis=1>(w, scales) y = MatMul(d, f)"""
    x, w = f32([[0.25, 0.75, -0.25], [-0.75, 1000, -1000]]), np.int8([[1, -100], [127, 3], [-5, 7]])
    weights = {"scale": f32(0.5), "zero": np.uint8(3), "w": w, "scales": f32([0.25, 2])}
    expected = f32([[0, 1, 0], [-1, 126, -1.5]]) @ f32(w * weights["scales"])
    return make_onnx_case(directory, body, {"x": x}, {"y": expected}, weights=weights)


@pytest.mark.parametrize("executor", NNEF_EXECUTORS)
def test_every_executor_runs_default_profile(tmp_path, executor):
    case = make_quantized_case(tmp_path)
    run_nnx("convert", case.model, tmp_path / "out.nnef")
    feeds, expected = case.samples[0]
    np.testing.assert_array_equal(run_nnef(tmp_path / "out.nnef", feeds, (executor,))["y"], expected["y"])


def test_default_profile_is_read_as_quantization(tmp_path):
    check_targets(make_quantized_case(tmp_path), ["nnef+onnx"])
    assert "QuantizeLinear" in list_op_types(tmp_path / "back.onnx")


def test_quantized_profile_keeps_integer_weights(tmp_path):
    run_nnx("convert", make_quantized_case(tmp_path).model, tmp_path / "out.nnef", "--profile", "quantized")
    tensors = nnef.load_graph(str(tmp_path / "out.nnef")).tensors.values()
    (weights,) = (tensor for tensor in tensors if tensor.data is not None and tensor.quantization)
    assert weights.data.tolist() == [[1, -100], [127, 3], [-5, 7]]
    assert np.ravel(weights.quantization["scale"]).tolist() == [0.25, 2]
