"""Quantization edge cases: per-channel axes, ties, fixed scales, float16, and port signatures."""

import json

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from ..conformance.litert_runtime import run_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from .quantized_models import QdqModel, list_float_ops, list_layer_weights
from .support import check_targets, f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import list_op_names, list_op_versions, load_tflite_model


def convert_to_tflite(case, *options):
    converted = case.model.with_suffix(".tflite")
    return converted, run_nnx("convert", case.model, converted, *options)


@pytest.mark.parametrize(
    ("layer", "shape", "onnx_axis", "tflite_axis"),
    [("ConvTranspose", (2, 3, 1, 1), 1, 0), ("Conv", (3, 2, 1, 1), 0, 0), ("Conv<group=2>", (4, 1, 1, 1), 0, 3)],
)
def test_per_channel_axis_moves_with_data(tmp_path, layer, shape, onnx_axis, tflite_axis):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(1, 2, 3, 3), 4)
    scales = model.add_weights("w", make_random_tensor(*shape), onnx_axis)
    model.add(f"r = {layer}(a, w)")
    case = model.make_case(tmp_path, "r", 6)
    check_targets(case, ["run", "onnx", "nnef", "nnef+onnx", "tflite", "tflite+onnx"])
    quantization = list_layer_weights(tmp_path / "out.tflite")[0][0].quantization
    assert (quantization.quantizedDimension, quantization.scale.tolist()) == (tflite_axis, scales.tolist())


def test_axis_follows_transpose_and_unsqueeze(tmp_path):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(1, 2, 3, 3), 4)
    scales = model.add_weights("w", make_random_tensor(2, 3), 1)
    model.add("t = Transpose(w) u = Unsqueeze(t, axes) r = Conv(a, u)", axes=np.array([2, 3]))
    check_targets(model.make_case(tmp_path, "r", 6))
    assert list_layer_weights(tmp_path / "out.tflite")[0][0].quantization.scale.tolist() == scales.tolist()
    assert list_float_ops(tmp_path / "out.tflite") == []


def test_ties_round_to_even_and_tflite_is_within_one_step(tmp_path):
    feeds, expected = {"x": f32([0.25, 0.75, 1.25, 1.75])}, np.array([0, 2, 2, 4], np.int8)
    case = make_onnx_case(
        tmp_path, "y = QuantizeLinear(x, s, z)", feeds, {"y": expected}, weights={"s": f32(0.5), "z": np.int8(0)}
    )
    check_targets(case)
    # Before an integer kernel, TFLite's own rounding is used.
    body = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) r = Abs(d) y = QuantizeLinear(r, s, z)"
    case = make_onnx_case(tmp_path, body, feeds, {"y": expected}, weights={"s": f32(0.5), "z": np.int8(0)})
    converted = convert_to_tflite(case)[0]
    assert list_op_names(converted) == ["MINIMUM", "QUANTIZE", "ABS"]
    for xnnpack in (True, False):
        assert np.abs(run_tflite(converted, feeds, xnnpack)["y"] - expected).max() <= 1


def make_concat_case(directory, first_magnitude, second_magnitude):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(1, 5) * first_magnitude / 3, first_magnitude)
    model.add_input("b", make_random_tensor(1, 4) * second_magnitude / 3, second_magnitude)
    model.add("r = Concat<axis=1>(a, b)")
    return model.make_case(directory, "r", max(first_magnitude, second_magnitude))


def test_concat_inputs_are_requantized_to_output_scale(tmp_path):
    case = make_concat_case(tmp_path, 12.75, 25.5)
    check_targets(case, ["tflite"])
    converted, stdout = convert_to_tflite(case)
    assert list_op_names(converted) == ["ADD", "CONCATENATION"]
    assert "note" not in stdout


def test_lossy_shared_scale_is_reported(tmp_path):
    assert "spans fewer than 4 levels" in convert_to_tflite(make_concat_case(tmp_path, 640, 1))[1]


def make_sigmoid_case(directory, shift, scale):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(2, 9) + shift, 12)
    constants = model.constants | {"s": f32(scale), "z": np.int8(-128)}
    return make_onnx_case(
        directory, f"{model.lines[0]} r = Sigmoid(a) y = QuantizeLinear(r, s, z)", model.feeds, weights=constants
    )


def test_logistic_uses_fixed_output_scale(tmp_path):
    case = make_sigmoid_case(tmp_path, 0, 1 / 255)
    case.tags = {"quantized"}
    check_targets(case, ["tflite"])
    assert list_op_versions(tmp_path / "out.tflite") == [("LOGISTIC", 2), ("ADD", 2)]
    graph = load_tflite_model(tmp_path / "out.tflite").subgraphs[0]
    assert [graph.tensors[item.outputs[0]].quantization.scale[0] for item in graph.operators] == [1 / 256, f32(1 / 255)]


def test_small_probabilities_avoid_fixed_output_scale(tmp_path):
    case = make_sigmoid_case(tmp_path, -7, 1e-4)
    case.tags = {"quantized"}
    check_targets(case, ["tflite"])
    assert "more than twice the model's scale" in convert_to_tflite(case)[1]


def test_tensor_dequantized_with_two_scales(tmp_path):
    constants = {"s": f32(0.05), "t": f32(0.2), "u": f32(0.3), "z": np.int8(3), "n": np.int8(-9)}
    body = """q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) b = DequantizeLinear(q, t, n)
              r = Add(a, b) k = QuantizeLinear(r, u, z) y = DequantizeLinear(k, u, z)"""
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(3, 7)}, weights=constants)
    case.tags = {"quantized"}
    check_targets(case, ["run", "onnx", "nnef", "tflite", "tflite+onnx"])


def test_weights_that_can_overflow_keep_their_layer_in_floats(tmp_path):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(2, 3), 4)
    model.add_quantized_constant("w", np.array([[-128, 5], [127, 9], [-128, -77]], np.int8), 0.01, 0, 0)
    model.add("r = MatMul(a, w)")
    case = model.make_case(tmp_path, "r", 6)
    check_targets(case, ["tflite"])
    assert "-128" in convert_to_tflite(case)[1]


def test_saturated_bias_of_dead_channel_keeps_integer_kernel(tmp_path):
    model = QdqModel(np.int8)
    scale = model.add_input("a", make_random_tensor(2, 3), 4)
    scales = model.add_weights("w", make_random_tensor(2, 3) * f32([[1], [1e-13]]), 0)
    model.add_quantized_constant("c", np.array([77, -(2**31)], np.int32), scale * scales, 0, 0)
    model.add("r = Gemm<transB=1>(a, w, c)")
    check_targets(model.make_case(tmp_path, "r", 6), ["tflite"])
    assert list_float_ops(tmp_path / "out.tflite") == []


def test_dynamically_quantized_layers_keep_their_exact_sums(tmp_path):
    weights = {
        "w": np.random.default_rng(0).integers(0, 256, (3, 40, 3, 3), np.uint8),
        "z": np.uint8(131),
        "k": f32(0.01),
    }
    body = """q, s, p = DynamicQuantizeLinear(x) sums = ConvInteger(q, w, p, z) r = Cast<to=1>(sums) t = Mul(s, k) y = Mul(r, t)"""
    feeds = {"x": make_random_tensor(1, 40, 4, 4)}
    check_targets(make_onnx_case(tmp_path, body, feeds, weights=weights))
    check_targets(make_onnx_case(tmp_path, body, feeds, ["sums"], weights=weights), ["run", "onnx", "tflite"])


def test_no_pass_fuses_across_rounding(tmp_path):
    constants = {"w": make_random_tensor(3, 2, 1, 1), "s": f32(0.5), "z": np.int8(0), "c": f32(0.3), "k": f32(1.7)}
    body = "r = Conv(x, w) q = QuantizeLinear(r, s, z) d = DequantizeLinear(q, s, z) m = Mul(d, k) y = Add(m, c)"
    check_targets(make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 2, 3, 3)}, weights=constants))
    assert list_op_types(tmp_path / "out.onnx") == ["Conv", "QuantizeLinear", "DequantizeLinear", "Mul", "Add"]


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_mask_does_not_overflow_in_fp16(tmp_path, target):
    mask = np.zeros((80, 80), np.float32)
    mask[3] = -3.4e38
    body = "p = MatMul(x, w) m = Add(p, mask) y = Softmax(m)"
    case = make_onnx_case(
        tmp_path, body, {"x": make_random_tensor(80, 9)}, weights={"w": make_random_tensor(9, 80) / 3, "mask": mask}
    )
    case.tags = {"fp16"}
    check_targets(case, [target], ["--fp16"])
    stdout = run_nnx("convert", case.model, tmp_path / f"fp16.{target}", "--fp16")
    assert "'mask' stays float32" in stdout
    run_nnx("convert", case.model, tmp_path / f"fp32.{target}")
    fp16_size, fp32_size = ((tmp_path / f"{name}.{target}").stat().st_size for name in ("fp16", "fp32"))
    assert mask.nbytes < fp16_size < fp32_size - 1000


def test_weights_that_underflow_fp16_stay_fp32(tmp_path):
    case = make_onnx_case(
        tmp_path, "y = MatMul(x, w)", {"x": make_random_tensor(2, 9)}, weights={"w": make_random_tensor(9, 80) * 1e-8}
    )
    check_targets(case, ["onnx"], ["--fp16"])


def test_signature_follows_int8_ports(tmp_path):
    feeds = {"b": make_random_tensor(1, 6), "a": make_random_tensor(1, 6, seed=1)}
    case = make_onnx_case(tmp_path, "d = Sub(b, a) s = Add(b, a)", feeds, ["d", "s"])
    np.savez(tmp_path / "data.npz", **feeds)
    converted, _ = convert_to_tflite(
        case, "--int8", "--calibrate", tmp_path / "data.npz", "--int8-ports", "--report", tmp_path / "r.json"
    )
    assert list_op_names(converted) == ["SUB", "ADD"]
    scales = json.loads((tmp_path / "r.json").read_text())["port_scales"]
    quantized_feeds = {
        name: np.round(array / scales[name]["scale"] + scales[name]["zero_point"]).clip(-128, 127).astype(np.int8)
        for name, array in feeds.items()
    }
    results = Interpreter(str(converted)).get_signature_runner()(**quantized_feeds)
    for name, expected in case.samples[0][1].items():
        dequantized = (results[name].astype(int) - scales[name]["zero_point"]) * scales[name]["scale"]
        assert np.abs(dequantized - expected).max() < 3 * scales[name]["scale"]


def test_dequantize_preserves_implicit_relu(tmp_path):
    constants = {"s": f32(0.02), "z": np.int8(-128)}
    feeds = {"x": f32([-3, -0.5, 0.501, 9])}
    case = make_onnx_case(
        tmp_path, "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", feeds, weights=constants
    )
    run_nnx("convert", case.model, tmp_path / "float.onnx", "--dequantize")
    assert [node.op_type for node in onnx.load(tmp_path / "float.onnx").graph.node] == ["Clip"]
    np.testing.assert_allclose(run_onnx_runtime(tmp_path / "float.onnx", feeds)["y"], [0, 0, 0.501, 5.1], rtol=1e-6)
