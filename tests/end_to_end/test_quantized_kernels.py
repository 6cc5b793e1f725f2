"""Each op between dequantize and quantize ops becomes an integer kernel, within two quantization levels of ONNX's result."""

import numpy as np
import pytest

from ..conformance.litert_runtime import run_tflite
from .quantized_models import QdqModel, list_float_ops
from .support import check_targets, f32, i64, make_random_tensor, run_nnx
from .tflite_models import list_op_names, list_op_versions

IMAGE = (1, 4, 6, 5)
# The op, the range of its output, its float constants, and the keys of `TYPES` that TFLite has a kernel for.
OPS = {
    "add": ("Add(a, b)", 8, {}, "usw"),
    "sub": ("Sub(a, b)", 8, {}, "usw"),
    "mul": ("Mul(a, b)", 12, {}, "usw"),
    "add_scalar": ("Add(a, c)", 8, {"c": f32(-0.37)}, "usw"),
    "mul_scalar": ("Mul(a, c)", 3, {"c": f32(-0.37)}, "usw"),
    "max": ("Max(a, b)", 4, {}, "usw"),
    "relu": ("Relu(a)", 3, {}, "usw"),
    "relu6": ("Clip(a, low, high)", 7, {"low": f32(0), "high": f32(6)}, "usw"),
    "clip": ("Clip(a, low, high)", 3, {"low": f32(-0.5), "high": f32(1.25)}, "usw"),
    "leaky_relu": ("LeakyRelu<alpha=0.2>(a)", 4, {}, "usw"),
    "hard_swish": ("HardSwish(a)", 4, {}, "us"),
    "hard_sigmoid": ("HardSigmoid<alpha=0.16666667>(a)", 1, {}, "usw"),
    "gelu": ("Gelu(a)", 4, {}, "us"),
    "elu": ("Elu(a)", 4, {}, "s"),
    "exp": ("Exp(a)", 30, {}, "s"),
    "abs": ("Abs(a)", 4, {}, "sw"),
    "sigmoid": ("Sigmoid(a)", 1, {}, "usw"),
    "tanh": ("Tanh(a)", 1, {}, "usw"),
    "softmax": ("Softmax<axis=1>(a)", 1, {}, "us"),
    "mean": ("GlobalAveragePool(a)", 0.7, {}, "usw"),
    "sum": ("ReduceSum(a, axes)", 9, {"axes": i64([1])}, "us"),
    "max_pool": ("MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)", 4, {}, "usw"),
    "average_pool": ("AveragePool<kernel_shape=[2,2]>(a)", 1.5, {}, "usw"),
    "same_average_pool": ("AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)", 4, {}, "usw"),
    "concat": ("Concat<axis=1>(a, b)", 5, {}, "usw"),
    "pad": ("Pad(a, pads)", 4, {"pads": i64([0, 0, 1, 2, 0, 1, 0, 1])}, "usw"),
    "reflect": ('Pad<mode="reflect">(a, pads)', 4, {"pads": i64([0, 0, 1, 2, 0, 0, 0, 1])}, "usw"),
    "slice": ("Slice(a, one, end, one, two)", 4, {"one": i64([1]), "end": i64([9]), "two": i64([2])}, "usw"),
    "gather": ("Gather<axis=1>(a, indices)", 4, {"indices": i64([3, 0, 0])}, "usw"),
    "tile": ("Tile(a, repeats)", 4, {"repeats": i64([1, 2, 1, 1])}, "us"),
    "nearest": (
        'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, , scales)',
        4,
        {"scales": f32([1, 1, 2, 2])},
        "usw",
    ),
    "linear": ('Resize<mode="linear">(a, , scales)', 4, {"scales": f32([1, 1, 2, 2])}, "us"),
    "depth_to_space": ("DepthToSpace<blocksize=2>(a)", 4, {}, "us"),
    "reduce_max": ("ReduceMax(a, axes)", 4, {"axes": i64([2])}, "usw"),
    "matmul": ("Transpose<perm=[0,1,3,2]>(b) r2 = MatMul(a, r)", 12, {}, "sw"),
}
TYPES = {"u": np.uint8, "s": np.int8, "w": np.int16}


def check_integer_kernels(case, max_level_error=1):
    converted = case.model.with_suffix(".tflite")
    run_nnx("convert", case.model, converted)
    assert list_float_ops(converted) == []
    feeds, expected = case.samples[0]
    # The 16-bit kernels use tables and multipliers of about 12 bits.
    tolerance = max_level_error * (16 if expected["y"].dtype == np.int16 else 1)
    for xnnpack in (True, False):
        actual = run_tflite(converted, feeds, xnnpack)["y"]
        assert actual.dtype == expected["y"].dtype
        assert np.abs(actual.astype(int) - expected["y"]).max() <= tolerance
    return converted


@pytest.mark.parametrize(
    ("name", "type_code"), [(name, type_code) for name, row in OPS.items() for type_code in row[3]]
)
def test_op(tmp_path, name, type_code):
    text, max_magnitude, constants, _ = OPS[name]
    model = QdqModel(TYPES[type_code])
    model.add_input("a", make_random_tensor(*IMAGE), 4)
    if "b)" in text:
        model.add_input("b", make_random_tensor(*IMAGE, seed=1), 3)
    model.add(f"r = {text}", **constants)
    check_integer_kernels(model.make_case(tmp_path, "r2" if "r2" in text else "r", max_magnitude), max_level_error=2)


LAYERS = {
    "conv": ("Conv<pads=[1,1,1,1], strides=[2,2]>", IMAGE, (6, 4, 3, 3), 0, "CONV_2D"),
    "grouped": ("Conv<group=2>", IMAGE, (6, 2, 3, 3), 0, "CONV_2D"),
    "depthwise": ("Conv<group=4, dilations=[2,2]>", IMAGE, (8, 1, 2, 2), 0, "DEPTHWISE_CONV_2D"),
    "conv_1d": ("Conv<pads=[2,0]>", (1, 4, 9), (6, 4, 3), 0, "CONV_2D"),
    "transposed": ("ConvTranspose<strides=[2,2], pads=[1,1,0,0]>", IMAGE, (4, 3, 3, 3), 1, "TRANSPOSE_CONV"),
    "gemm": ("Gemm", (3, 8), (8, 5), 1, "FULLY_CONNECTED"),
    "gemm_transposed": ("Gemm<transB=1>", (3, 8), (5, 8), 0, "FULLY_CONNECTED"),
}


@pytest.mark.parametrize("scheme", ["uint8", "int8", "uint8 with int8 weights", "16x8", "float bias"])
@pytest.mark.parametrize("name", LAYERS)
def test_layer(tmp_path, name, scheme):
    text, shape, weight_shape, axis, kernel = LAYERS[name]
    model = QdqModel({"u": np.uint8, "1": np.int16}.get(scheme[0], np.int8))
    scale = model.add_input("a", make_random_tensor(*shape), 4)
    weight_scales = model.add_weights(
        "w", make_random_tensor(*weight_shape), None if scheme == "uint8" else axis, unsigned=scheme == "uint8"
    )
    bias = make_random_tensor(weight_shape[axis])
    model.add("", c=bias) if scheme == "float bias" else model.add_bias("c", bias, scale * weight_scales)
    model.add(f"s = {text}(a, w, c) r = Relu(s)")
    converted = check_integer_kernels(model.make_case(tmp_path, "r", 15))
    assert list_op_names(converted).count(kernel) == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", OPS)
def test_op_in_tflite_micro(tmp_path, name, dtype):
    text, max_magnitude, constants, _ = OPS[name]
    model = QdqModel(dtype)
    model.add_input("a", make_random_tensor(*IMAGE), 4)
    model.add_input("b", make_random_tensor(*IMAGE, seed=1), 3)
    model.add(f"r = {text}", **constants)
    check_targets(
        model.make_case(tmp_path, "r2" if "r2" in text else "r", max_magnitude), ["tflite"], ["--profile", "micro"]
    )


@pytest.mark.parametrize("ratio", [100, 300, 1e7])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "hard_swish", "leaky_relu", "mean"])
def test_result_saturates_at_fine_output_scale(tmp_path, name, ratio):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(*IMAGE) * 2, 4)
    model.add_input("b", make_random_tensor(*IMAGE, seed=1) * 2, 3)
    model.add(f"r = {OPS[name][0]}")
    check_targets(model.make_case(tmp_path, "r", 4 / ratio), ["tflite"])


def test_clip_to_one_has_registered_version(tmp_path):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(*IMAGE), 4)
    model.add("r = Clip(a, low, high)", low=f32(-1), high=f32(1))
    assert ("RELU_N1_TO_1", 1) in list_op_versions(check_integer_kernels(model.make_case(tmp_path, "r", 4)))


@pytest.mark.parametrize("limits", [(0, 6), (-1, 1)])
@pytest.mark.parametrize("producer", ["Identity(a)", "Add(a, a)"])
def test_activation_at_tiny_scale(tmp_path, producer, limits):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(*IMAGE) * 1e-12, 4e-12)
    model.add(f"s = {producer} r = Clip(s, low, high)", low=f32(limits[0]), high=f32(limits[1]))
    check_targets(model.make_case(tmp_path, "r", 3e-12), ["tflite"])


def test_fully_connected_layer_on_rank_7(tmp_path):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(2, 1, 2, 2, 1, 3, 4), 4)
    model.add_weights("w", make_random_tensor(4, 3), 1)
    model.add("r = MatMul(a, w)")
    check_integer_kernels(model.make_case(tmp_path, "r", 9))


def test_prelu(tmp_path):
    model = QdqModel(np.int8)
    model.add_input("a", make_random_tensor(*IMAGE), 4)
    model.add_weights("w", make_random_tensor(4, 1, 1) / 3, None)
    model.add("r = PRelu(a, w)")
    assert "PRELU" in list_op_names(check_integer_kernels(model.make_case(tmp_path, "r", 4)))
