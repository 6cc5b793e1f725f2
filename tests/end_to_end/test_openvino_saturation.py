"""Without VNNI, OpenVINO adds pairs of 8-bit products in 16 bits. Quantized layers must not saturate on such a CPU."""

import numpy as np
import pytest

from ..conformance.isolation import run_isolated
from ..conformance.openvino_runtime import compile_openvino_model
from .support import check_targets, f32, list_op_types, make_onnx_case, make_random_tensor, run_nnx

LAYERS = {
    "convolution": ("y = Conv(a, w, b)", (1, 32, 6, 6), (16, 32, 3, 3)),
    "pointwise": ("y = Conv(a, w)", (1, 32, 6, 6), (16, 32, 1, 1)),
    "grouped": ("y = Conv<group=2>(a, w, b)", (1, 32, 6, 6), (16, 16, 3, 3)),
    "depthwise": ("y = Conv<group=16>(a, w, b)", (1, 16, 6, 6), (16, 1, 3, 3)),
    "depthwise with multiplier": ("y = Conv<group=8>(a, w, b)", (1, 8, 6, 6), (16, 1, 3, 3)),
    "transposed": ("y = ConvTranspose<strides=[2,2]>(a, w, b)", (1, 32, 6, 6), (32, 16, 3, 3)),
    "after a pool": ("p = MaxPool<kernel_shape=[2,2]>(a) y = Conv(p, w)", (1, 32, 6, 6), (16, 32, 3, 3)),
    "dense": ("y = Gemm<transB=1>(a, w, b)", (4, 64), (16, 64)),
    "batch of rows": ("y = MatMul(a, w)", (2, 4, 64), (64, 16)),
    "batch of matrices": ("y = MatMul(a, w)", (2, 4, 64), (2, 64, 16)),
    "transposed weights": ("t = Transpose(w) y = MatMul(a, t)", (4, 64), (16, 64)),
    "recurrent": ("y = LSTM<hidden_size=16>(a, w, w)", (3, 2, 16), (1, 64, 16)),
    "two activations": ("q2 = QuantizeLinear(x2, s, wz) v = DequantizeLinear(q2, s, wz) y = MatMul(a, v)", (2, 4, 64), (2, 64, 16)),
}  # fmt: skip
ZERO_POINTS = {"unsigned": np.uint8(0), "offset": np.uint8(100), "signed": np.int8(0), "signed offset": np.int8(-128)}


def make_random_quantized(shape, zero_point):
    """Draws uniformly from the whole range of the type of `zero_point`."""
    limits = np.iinfo(zero_point.dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, zero_point.dtype, endpoint=True)


def list_convolution_precisions(model):
    layers = [layer.rt_info for layer in compile_openvino_model(model).get_runtime_model().get_ops()]
    return [info["runtimePrecision"].astype(str) for info in layers if info["layerType"].astype(str) == "Convolution"]


def make_quantized_case(directory, name, zero_point, weight_zero_point):
    layer, shape, weight_shape = LAYERS[name]
    body = f"q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) w = DequantizeLinear(quantized, s, wz) {layer}"
    quantized_weights = make_random_quantized(weight_shape, weight_zero_point)
    feeds = {"x": (f32(make_random_quantized(shape, zero_point)) - zero_point) / 64}
    if "x2" in layer:
        feeds["x2"] = (f32(quantized_weights) - weight_zero_point) / 64
    weights = {
        "s": f32(1 / 64),
        "z": np.array(zero_point),
        "wz": np.array(weight_zero_point),
        "quantized": quantized_weights,
        "b": make_random_tensor(16),
    }
    return make_onnx_case(directory, body, feeds, weights=weights)


@pytest.mark.parametrize("weight_zero_point", [np.int8(0), np.int8(5), np.uint8(128), np.uint8(120)], ids=repr)
@pytest.mark.parametrize("zero_point", ZERO_POINTS)
@pytest.mark.parametrize("name", LAYERS)
def test_large_products(tmp_path, name, zero_point, weight_zero_point):
    check_targets(make_quantized_case(tmp_path, name, ZERO_POINTS[zero_point], weight_zero_point), ["openvino"])


def test_vnni_profile_selects_integer_kernels(tmp_path):
    case = make_quantized_case(tmp_path, "convolution", np.uint8(0), np.int8(0))

    def get_kernel_precisions(*options):
        stdout = run_nnx("convert", case.model, tmp_path / "out.xml", *options)
        assert ("--profile vnni" in stdout) == (not options)
        return run_isolated(lambda: list_convolution_precisions(tmp_path / "out.xml"))

    assert get_kernel_precisions() == ["f32"]
    assert get_kernel_precisions("--profile", "vnni") == ["u8"]
    assert "cpu; gpu; micro" in run_nnx("convert", case.model, tmp_path / "a.tflite", "--profile=vnni", status=2)
    assert "option 'profile' is 'gpu'" in run_nnx("convert", case.model, tmp_path / "a.xml", "--profile=gpu", status=2)


def test_saturation_workaround_is_removed_on_import(tmp_path):
    check_targets(make_quantized_case(tmp_path, "convolution", np.uint8(0), np.int8(0)), ["openvino+onnx"])
    assert "Maximum" in run_nnx("inspect", tmp_path / "out.xml")
    assert "Max" not in list_op_types(tmp_path / "back.onnx")
