"""The CPU plugin holds integers in 32 bits and computes many ops on them in f32. Results are exact, or refused."""

import numpy as np
import pytest

from .openvino_models import ModelInput, make_layer, make_openvino_case, ops, write_openvino
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

ROUNDTRIP_TARGETS = ["openvino", "openvino+onnx"]
IMPORT_TARGETS = ["run", "onnx", "openvino"]
LARGE_INTEGERS = np.int32([[2**24 + 1, 2**24 + 3, 5], [-(2**28) - 1, -7, -(2**28) - 3]])
UNSIGNED_FEEDS = {"x": np.uint32([1, 2**32 - 5, 2**31, 77]), "z": np.uint32([2**32 - 1, 7, 2**31, 3])}


@pytest.mark.parametrize("shape", [[2, 3], ["n", "m"]], ids=str)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = ReduceSum<keepdims=0>(x, one)", LARGE_INTEGERS.sum(1)),
        ("y = ReduceSum(x)", LARGE_INTEGERS.sum(keepdims=True)),
        ("y = ReduceMax<axes=[1], keepdims=0>(x)", LARGE_INTEGERS.max(1)),
        ("y = ReduceMin<axes=[1]>(x)", LARGE_INTEGERS.min(1, keepdims=True)),
        ("y = ReduceMean<axes=[1], keepdims=0>(x)", np.trunc(LARGE_INTEGERS.sum(1) / 3)),
        ("y = MatMul(x, w)", LARGE_INTEGERS @ np.int32([[1], [-3], [2]])),
        ("y = Relu(x)", np.maximum(LARGE_INTEGERS, 0)),
        ("s = Sign(x) y = Max(s, x)", np.maximum(np.sign(LARGE_INTEGERS), LARGE_INTEGERS)),
        ("f = Cast<to=1>(x) c = Greater(f, zero) n = Neg(x) y = Where(c, x, n)", abs(LARGE_INTEGERS)),
        ("y = Pad(x, pads, fill)", np.pad(LARGE_INTEGERS, [(0, 0), (1, 0)], constant_values=2**24 + 1)),
        ("s = Cast<to=5>(x) y = Cast<to=6>(s)", LARGE_INTEGERS.astype(np.int16)),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_integers_beyond_f32_precision(tmp_path, body, expected, shape):
    weights = {"one": i64([1]), "w": np.int32([[1], [-3], [2]]), "zero": f32(0), "pads": i64([0, 1, 0, 0])}
    weights["fill"] = np.array(2**24 + 1, np.int32)
    shapes = {"x": shape, "y": [None] * expected.ndim}
    case = make_onnx_case(
        tmp_path, body, {"x": LARGE_INTEGERS}, {"y": np.int32(expected)}, weights=weights, shapes=shapes
    )
    check_targets(case, ROUNDTRIP_TARGETS)


def test_integer_power(tmp_path):
    feeds = {"x": np.int32([3, -7, 2, -1, 1, 5, 9]), "e": np.int32([19, 11, 30, 77, -4, -1, 0])}
    expected = np.int32([3**19, -(7**11), 2**30, -1, 1, 0, 1])
    check_targets(make_onnx_case(tmp_path, "y = Pow(x, e)", feeds, {"y": expected}), ROUNDTRIP_TARGETS)


def test_long_sum_of_byte_products(tmp_path):
    x, w = np.full((1, 1001), 255, np.uint8), np.full((1001, 2), 127, np.int8)
    expected = {"y": np.full((1, 2), 255 * 127 * 1001, np.int32)}
    check_targets(
        make_onnx_case(tmp_path, "y = MatMulInteger(x, w)", {"x": x}, expected, weights={"w": w}), ["openvino"]
    )


@pytest.mark.parametrize(
    "body",
    ["y = Less(x, z)", "y = Max(x, z)", "y = Div(x, z)", "y = Mod(x, z)", "y = Cast<to=1>(x)", "y = Add(x, large)",
     'y = BitShift<direction="RIGHT">(x, three)'],
)  # fmt: skip
def test_u32_with_highest_bit_set(tmp_path, body):
    weights = {"large": np.array(2**32 - 9, np.uint32), "three": np.array(3, np.uint32)}
    check_targets(make_onnx_case(tmp_path, body, UNSIGNED_FEEDS, weights=weights), ["openvino"])


@pytest.mark.parametrize(
    "body",
    ["y = Mul(x, x)", "y = ReduceProd(x)", "y = MatMul(x, x)", "y = ReduceSum(x)", "p = Mul(x, x) y = Mod(p, m)"],
)
def test_result_exceeding_32_bits_is_rejected(tmp_path, body):
    case = make_onnx_case(tmp_path, body, {"x": i64([[4097, 3], [-5, 1001]])}, weights={"m": i64(7)})
    assert "--profile int32" in run_nnx("convert", case.model, tmp_path / "out.xml", status=1)
    check_targets(case, ["openvino"], ["--profile", "int32"])


def test_constant_exceeding_32_bits_is_rejected(tmp_path):
    case = make_onnx_case(tmp_path, "y = Add(x, large)", {"x": i64([1])}, weights={"large": i64(2**40)})
    assert "32 bits" in run_nnx("convert", case.model, tmp_path / "out.xml", status=1)


@pytest.mark.parametrize(
    "use", ["y = Cast<to=1>(p)", "y = Cast<to=9>(p)", "y = Cast<to=6>(p)", "y = Greater(p, x)", "y = Equal(p, zero)"]
)
def test_supported_uses_of_64_bit_product_are_exact(tmp_path, use):
    feeds = {"x": i64([65536, 100_000, -70_000, 3, 0]), "z": i64([65536, 100_000, 70_000, -5, 9])}
    check_targets(make_onnx_case(tmp_path, f"p = Mul(x, z) {use}", feeds, weights={"zero": i64(0)}), ROUNDTRIP_TARGETS)


def test_position_ids_from_mask_are_supported(tmp_path):
    body = """c = CumSum(mask, one) p = Mul(c, mask) i = Sub(p, mask) e = Gather(table, i)
        n = ReduceSum<keepdims=0>(mask, axes) lengths = Div(n, two) s = Shape(mask) count = ReduceProd(s)"""
    weights = {"one": i64(1), "two": i64(2), "axes": i64([1]), "table": make_random_tensor(4, 2)}
    shapes = {"mask": ["n", "t"], "e": ["n", "t", 2], "lengths": ["n"]}
    feeds = {"mask": i64([[1, 1, 1, 0], [0, 0, 1, 1]])}
    check_targets(
        make_onnx_case(tmp_path, body, feeds, ["e", "lengths", "count"], weights=weights, shapes=shapes), ["openvino"]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("layer_type", ["Add", "Subtract", "Multiply"])
def test_source_saturates_8_bit_arithmetic(tmp_path, dtype, layer_type):
    x, z = np.array([100, 7, -100]).astype(dtype), np.array([120, 9, 127]).astype(dtype)
    exact = getattr(np, layer_type.lower())(np.int32(x), np.int32(z))
    expected = np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max)
    check_targets(
        make_openvino_case(
            tmp_path, lambda *pair: make_layer(layer_type, 1, pair), ModelInput(x), ModelInput(z), expected=expected
        ),
        IMPORT_TARGETS,
    )


@pytest.mark.parametrize(("opset", "expected"), [(7, [0, 0, 0, 2]), (8, [0, 3, 0, 2])])
def test_source_gathers_zeros_out_of_range(tmp_path, opset, expected):
    inputs = f32([[1, 2, 3]] * 2), ModelInput(np.int32([-4, -1, 3, 1])), i64(1)
    check_targets(
        make_openvino_case(
            tmp_path, lambda *operands: make_layer("Gather", opset, operands), *inputs, expected=[expected] * 2
        ),
        IMPORT_TARGETS,
    )


def test_source_integer_range_requires_integral_operands(tmp_path):
    def build_model(limit):
        return make_layer("Range", 4, [f32(0), limit, f32(1)], output_type="i32")

    path, _ = write_openvino(tmp_path, build_model, [ModelInput(f32(3.5))])
    assert "fraction" in run_nnx("convert", path, tmp_path / "out.onnx", status=1)
    check_targets(
        make_openvino_case(tmp_path, lambda limit: build_model(ops.convert(limit, np.float32)), ModelInput(i64(3))),
        IMPORT_TARGETS,
    )
