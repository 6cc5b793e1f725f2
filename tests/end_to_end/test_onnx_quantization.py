"""Quantized ONNX output in a default InferenceSession, whose graph optimizations select integer kernels."""

import numpy as np
import onnx
import onnxruntime
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, list_op_types, make_onnx_case, make_random_tensor, run_nnx

PARAMETERS = {"one": f32(1), "s": f32(0.05), "z": np.int8(0), "uz": np.uint8(0)}
INPUT_QDQ = "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z)"
OUTPUT_QDQ = "k = QuantizeLinear(r, s, z) y = DequantizeLinear(k, s, z)"


def make_weights(*shape):
    return np.random.default_rng(0).integers(-127, 128, shape, np.int8)


def list_optimized_ops(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return list_op_types(options.optimized_model_filepath)


def get_weight_types(path):
    weights = [tensor for tensor in onnx.load(path).graph.initializer if len(tensor.dims) > 1]
    return [onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type) for tensor in weights]


def make_saturating_case(directory, body, weight_shape, weight=127):
    """Sums 8 products of 255 and `weight`. Two products of 255 and 127 do not fit 16 bits."""
    shape = (1, 8, 1, 1) if len(weight_shape) == 4 else (1, 8)
    expected = np.full((1, 2, *shape[2:]), round(8 * 255 * weight / 2000) * 2000, np.float32)
    constants = PARAMETERS | {"w": np.full(weight_shape, weight, np.int8), "y_scale": f32(2000)}
    body += " y = DequantizeLinear(k, y_scale, uz)"
    return make_onnx_case(directory, body, {"x": np.full(shape, 255, np.uint8)}, {"y": expected}, weights=constants)


def wrap_in_qdq(layer):
    return f"a = DequantizeLinear(x, one) b = DequantizeLinear(w, one, z) {layer} k = QuantizeLinear(r, y_scale, uz)"


REQUANTIZE_SUMS = "r = Cast<to=1>(sums) k = QuantizeLinear(r, y_scale, uz)"


@pytest.mark.parametrize(
    ("body", "weight_shape", "kernel"),
    [
        (wrap_in_qdq("r = Conv(a, b)"), (2, 8, 1, 1), "QLinearConv"),
        (wrap_in_qdq("r = MatMul(a, b)"), (8, 2), "QLinearMatMul"),
        (wrap_in_qdq("t = Transpose(b) r = MatMul(a, t)"), (2, 8), "QLinearMatMul"),
        (wrap_in_qdq("r = Gemm<transB=1>(a, b)").replace("(x, one)", "(x, one, uz)"), (2, 8), "QGemm"),
        ("k = QLinearConv(x, one, uz, w, one, z, y_scale, uz)", (2, 8, 1, 1), "QLinearConv"),
        ("k = QLinearMatMul(x, one, uz, w, one, z, y_scale, uz)", (8, 2), "QLinearMatMul"),
        (f"sums = MatMulInteger(x, w) {REQUANTIZE_SUMS}", (8, 2), "MatMulInteger"),
        (f"sums = ConvInteger(x, w) {REQUANTIZE_SUMS}", (2, 8, 1, 1), "ConvInteger"),
        ("k = com.microsoft.QGemm(x, one, uz, w, one, z, , y_scale, uz)", (8, 2), "QGemm"),
    ],
)
def test_int8_weights_do_not_saturate_and_keep_integer_kernel(tmp_path, body, weight_shape, kernel):
    case = make_saturating_case(tmp_path, body, weight_shape)
    output = tmp_path / "out.onnx"
    assert "--profile vnni" in run_nnx("convert", case.model, output)
    feeds, expected = case.samples[0]
    for optimize in (True, False):
        np.testing.assert_equal(run_onnx_runtime(output, feeds, optimize), expected)
    assert get_weight_types(output) == [np.uint8]
    assert kernel in list_optimized_ops(output)
    run_nnx("convert", case.model, output, "--profile", "vnni")
    assert get_weight_types(output) == [np.int8]


def test_weights_that_cannot_saturate_stay_signed(tmp_path):
    check_targets(make_saturating_case(tmp_path, wrap_in_qdq("r = Conv(a, b)"), (2, 8, 1, 1), weight=64), ["onnx"])
    assert get_weight_types(tmp_path / "out.onnx") == [np.int8]


def test_depthwise_weights_stay_signed_and_do_not_saturate(tmp_path):
    constants = PARAMETERS | {"w": np.full((32, 1, 3, 3), 127, np.int8), "y_scale": f32(2000)}
    feeds = {"x": np.full((1, 32, 5, 5), 255, np.uint8)}
    case = make_onnx_case(tmp_path, wrap_in_qdq("r = Conv<group=32>(a, b)"), feeds, ["k"], weights=constants)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    assert get_weight_types(tmp_path / "out.onnx") == [np.int8]
    np.testing.assert_equal(run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True), case.samples[0][1])


@pytest.mark.parametrize("is_captured", [False, True])
def test_computed_or_captured_int8_operand_does_not_saturate(tmp_path, is_captured):
    feeds = {"x": np.full((1, 8), 255, np.uint8), "c": np.array(True)}
    weights = {"w": np.full((8, 20), 127, np.int8)}
    branch = "g () => (int32[1,20] r) { r = MatMulInteger(x, w) }"
    body = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>" if is_captured else "y = MatMulInteger(x, w)"
    feeds |= {} if is_captured else weights
    expected = {"y": np.full((1, 20), 8 * 255 * 127, np.int32)}
    case = make_onnx_case(tmp_path, body, feeds, expected, weights=weights if is_captured else None)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    np.testing.assert_equal(run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True), expected)


@pytest.mark.parametrize("option", ["--int8", "--dynamic-range"])
def test_precision_options_do_not_saturate(tmp_path, option):
    feeds = {"x": 4 + make_random_tensor(3, 64) / 100}
    case = make_onnx_case(tmp_path, "y = MatMul(x, w)", feeds, weights={"w": 1 + make_random_tensor(64, 64) / 100})
    np.savez(tmp_path / "samples.npz", **feeds)
    case.tags = {"quantized"}
    check_targets(case, ["onnx"], [option, *(["--calibrate", tmp_path / "samples.npz"] if option == "--int8" else [])])


CHANNEL_SCALES = {"ws": f32([0.001, 0.002, 0.004, 0.008]), "wz": np.zeros(4, np.int8)}
UNSAFE_FUSIONS = {
    "float weights": (f"{INPUT_QDQ} r = Conv(a, w) {OUTPUT_QDQ}", {"w": f32(np.diag([1000, 1, 1, 1]), 4, 4, 1, 1)}),
    "scales along the input channels": (
        f"{INPUT_QDQ} b = DequantizeLinear<axis=1>(w, ws, wz) r = Conv(a, b) {OUTPUT_QDQ}",
        CHANNEL_SCALES | {"w": make_weights(4, 4, 1, 1)},
    ),
    "a bias scale that differs from the accumulator scale": (
        f"{INPUT_QDQ} b = DequantizeLinear(w, ws, z) c = DequantizeLinear(n, s) m = MatMul(a, b) r = Add(m, c) {OUTPUT_QDQ}",
        {"w": make_weights(4, 4), "ws": f32(0.002), "n": np.int32([40, -40, 20, 60])},
    ),
    "a per-channel output": (
        f"{INPUT_QDQ.replace('z)', 'uz)')} r = Sigmoid(a) k = QuantizeLinear(r, ws, wz) y = DequantizeLinear(k, ws, wz)",
        CHANNEL_SCALES | {"wz": np.zeros(4, np.uint8)},
    ),
    "an extreme scale ratio": (
        f"{INPUT_QDQ} r = GlobalAveragePool(a) {OUTPUT_QDQ.replace('s,', 'small_scale,')}",
        {"small_scale": f32(1e-9)},
    ),
    "a dilated pool": (f"{INPUT_QDQ} r = AveragePool<kernel_shape=[2,2], dilations=[2,2]>(a) {OUTPUT_QDQ}", {}),
    "two consecutive quantize-dequantize pairs": (
        f"{INPUT_QDQ.replace('s,', 'one,')} r = Identity(a) {OUTPUT_QDQ}",
        {},
    ),
}


@pytest.mark.parametrize("name", UNSAFE_FUSIONS)
def test_unsafe_fusions_are_blocked(tmp_path, name):
    body, constants = UNSAFE_FUSIONS[name]
    feeds = {"x": make_random_tensor(1, 4, 4, 4)}
    case = make_onnx_case(tmp_path, body, feeds, weights=PARAMETERS | constants, opset=19)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    expected = case.samples[0][1]["y"]

    def is_within_tolerance(path):
        try:
            return np.abs(run_onnx_runtime(path, feeds, optimize=True)["y"] - expected).max() < 0.051
        except RuntimeError:
            return False

    assert is_within_tolerance(tmp_path / "out.onnx")
    assert not is_within_tolerance(case.model), "ONNX Runtime no longer has this fault"


@pytest.mark.parametrize("is_port", [False, True])
@pytest.mark.parametrize("options", [[], ["--profile", "vnni"]])
def test_int8_before_batched_layer_loads_in_opset_21(tmp_path, is_port, options):
    constants = PARAMETERS | {"w": make_weights(4, 4) // 2, "ws": f32(0.01), "c": make_random_tensor(4)}
    body = "a = DequantizeLinear(x, s, z)" if is_port else INPUT_QDQ
    body += f" b = DequantizeLinear(w, ws, z) m = MatMul(a, b) r = Add(m, c) {OUTPUT_QDQ}"
    feeds = {"x": make_weights(2, 3, 4) if is_port else make_random_tensor(2, 3, 4)}
    case = make_onnx_case(tmp_path, body, feeds, weights=constants, opset=21)
    run_nnx("convert", case.model, tmp_path / "out.onnx", *options)
    actual = run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True)["y"]
    np.testing.assert_allclose(actual, case.samples[0][1]["y"], atol=0.051)


def test_loop_can_capture_reshaped_quantized_tensor(tmp_path):
    body = f"""{INPUT_QDQ} r = Reshape(a, shape)
        y = Loop(n, , r) <body = g (int64 i, bool c, float[6] v) => (bool d, float[6] u)
                                 {{ d = Identity(c) u = Add(v, r) }}>"""
    feeds = {"x": make_random_tensor(2, 3), "n": i64(2)}
    case = make_onnx_case(tmp_path, body, feeds, weights=PARAMETERS | {"shape": i64([6])})
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    np.testing.assert_equal(run_onnx_runtime(tmp_path / "out.onnx", feeds, optimize=True), case.samples[0][1])
