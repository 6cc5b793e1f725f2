"""Graphs that TensorFlow computes wrongly or fails to load, unless nnx writes them in another form."""

import numpy as np
import pytest

from ..conformance.tensorflow_kernels import FORMAT_DIRECTORY, generate_header
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

INT64_MIN = np.iinfo(np.int64).min
MULTIPLES = np.arange(1, 17)

# Each case has an ONNX body, its inputs, its constants and the expected output.
REWRITE_CASES = {
    "epsilon after a constant": ("s = Sub(o, x) a = Add(s, e) y = Log(a)", {"x": f32([1, 0])}, {"o": f32(1), "e": f32(1e-9)}, f32([np.log(1e-9), 0])),
    "epsilon after a difference": ("s = Sub(x, z) a = Add(s, e) y = Log(a)", {"x": f32([3, 5]), "z": f32([3, 4])}, {"e": f32(1e-9)}, f32([np.log(1e-9), 0])),
    "epsilon after a negation": ("s = Sub(x, o) n = Neg(s) a = Add(n, e) y = Log(a)", {"x": f32([1, 0])}, {"o": f32(1), "e": f32(1e-9)}, f32([np.log(1e-9), 0])),
    "computed epsilon": ("s = Add(x, o) a = Add(s, e) y = Log(a)", {"x": f32([-1, 0]), "o": f32(1), "e": f32(1e-9)}, {}, f32([np.log(1e-9), 0])),
    "floor of a quotient": ("d = Div(x, c) y = Floor(d)", {"x": f32(MULTIPLES * 41)}, {"c": f32(41)}, f32(MULTIPLES)),
    "cast of a transposed quotient": ("d = Div(x, c) t = Transpose(d) y = Cast<to=7>(t)", {"x": f32([[41, 47], [82, 94]])}, {"c": f32([41, 47])}, i64([[1, 2], [1, 2]])),
    "comparison of a quotient": ("d = Div(x, c) y = GreaterOrEqual(d, o)", {"x": f32([41, 40])}, {"c": f32(41), "o": f32(1)}, np.array([True, False])),
    "floor of a quotient by a root": ("r = Sqrt(z) d = Div(x, r) y = Floor(d)", {"x": f32(MULTIPLES * 41), "z": f32([41 * 41] * 16)}, {}, f32(MULTIPLES)),
    "divisor without a reciprocal": ("y = Div(x, c)", {"x": f32([2e38, -1e38])}, {"c": f32(2e38)}, f32([1, -0.5])),
    "product that overflows": ("p = Mul(x, z) y = Mul(p, c)", {"x": f32([1e-30, 1e30]), "z": f32([1e30, 1e-30])}, {"c": f32(1e20)}, f32([1e20, 1e20])),
    "ties of a monotonic function": ("r = Relu(x) y = ArgMax<keepdims=0>(r)", {"x": f32([-3, -1, -2])}, {}, i64(0)),
    "negated comparison with NaN": ("l = Less(x, z) y = Not(l)", {"x": f32([np.nan, 0]), "z": f32([1, 1])}, {}, np.array([True, False])),
    "unsigned negation": ("y = Sub(z, x)", {"x": np.uint64([1, 0])}, {"z": np.uint64([0, 0])}, np.uint64([2**64 - 1, 0])),
    "broadcast over six axes": ("y = Add(x, z)", {"x": make_random_tensor(2, 1, 2, 1, 2, 1), "z": make_random_tensor(1, 2, 1, 2, 1, 2)}, {}, make_random_tensor(2, 1, 2, 1, 2, 1) + make_random_tensor(1, 2, 1, 2, 1, 2)),
    "exponent that broadcasts": ("y = Pow(x, c)", {"x": f32([2, 3])}, {"c": f32([[2]])}, f32([[4, 9]])),
    "slope above one": ("m = Mul(x, c) y = Max(m, x)", {"x": f32([-1, 3])}, {"c": f32(2)}, f32([-1, 6])),
    "slope of a higher rank": ("m = Mul(x, c) y = Max(m, x)", {"x": f32([-1, 3])}, {"c": f32([[0.5]])}, f32([[-0.5, 3]])),
    "addend of a higher rank": ("p = MatMul(x, w) y = Add(p, z)", {"x": f32([[1], [2]]), "z": f32([[[1, 2]]])}, {"w": f32([[3, 4]])}, f32([[[4, 6], [7, 10]]])),
    "addend of a larger batch": ("p = MatMul(x, x) m = Mul(p, c) y = Add(m, z)", {"x": f32([1, 0, 0, 1], 1, 1, 2, 2), "z": f32(range(8), 2, 1, 2, 2)}, {"c": f32(8)}, f32([8, 1, 2, 11, 12, 5, 6, 15], 2, 1, 2, 2)),
    "constants near GELU's": ("p = Gemm(x, w, b) d = Mul(p, r) e = Erf(d) s = Add(e, o) h = Mul(s, c) y = Mul(h, p)", {"x": f32([[9]])}, {"w": f32([[1, 2]]), "b": f32([1, 2]), "r": f32(0.7075), "o": f32(1.0009), "c": f32(0.5009)}, f32([[10, 20]]) * f32(2.0009 * 0.5009)),
    "square of an unsigned difference": ("s = Sub(x, z) y = Mul(s, s)", {"x": np.uint64([5, 7]), "z": np.uint64([1, 2])}, {}, np.uint64([16, 25])),
    "tile of uint16": ("y = Tile(x, r)", {"x": np.uint16([65535, 1])}, {"r": i64([2])}, np.uint16([65535, 1, 65535, 1])),
    "softmax of six axes": ("y = Softmax(x)", {"x": np.zeros([2] * 6, np.float32)}, {}, np.full([2] * 6, 0.5, np.float32)),
}  # fmt: skip


@pytest.mark.parametrize("name", REWRITE_CASES)
def test_exact_result(tmp_path, name):
    body, feeds, weights, expected = REWRITE_CASES[name]
    check_targets(
        make_onnx_case(tmp_path, body, feeds, {"y": expected}, weights=weights), ["saved_model", "saved_model+onnx"]
    )


def test_dynamic_broadcast_over_six_axes(tmp_path):
    feeds = {"x": make_random_tensor(2, 1, 2, 1, 2, 1), "z": make_random_tensor(1, 2, 1, 2, 1, 2)}
    shapes = {"x": list("abcdef"), "z": list("ghijkl"), "y": list("mnopqr")}
    check_targets(
        make_onnx_case(tmp_path, "y = Sub(x, z)", feeds, {"y": feeds["x"] - feeds["z"]}, shapes=shapes), ["saved_model"]
    )


def test_product_with_empty_inner_dimension(tmp_path):
    feeds, shapes = {"x": make_random_tensor(1, 0), "w": make_random_tensor(0, 2)}, {"x": [1, "k"], "w": ["k", 2]}
    case = make_onnx_case(
        tmp_path, "y = Gemm(x, w, b)", feeds, {"y": f32([[3, 4]])}, weights={"b": f32([3, 4])}, shapes=shapes
    )
    check_targets(case, ["saved_model"])


@pytest.mark.parametrize(("length", "declared"), [(0, "n"), (2, "n"), (0, 0)])
def test_scatter_of_slices_that_may_be_empty(tmp_path, length, declared):
    feeds, shapes = (
        {"x": make_random_tensor(3, length), "u": make_random_tensor(1, length)},
        {"x": ["m", declared], "u": [1, declared], "y": ["m", declared]},
    )
    expected = {"y": np.concatenate([feeds["x"][:2], feeds["u"]])}
    case = make_onnx_case(
        tmp_path, "y = ScatterND(x, i, u)", feeds, expected, weights={"i": i64([[-1]])}, shapes=shapes
    )
    check_targets(case, ["saved_model"])


@pytest.mark.parametrize(("x", "expected"), [([[], []], [[], []]), ([[-2, -1], [-3, -4]], [[0, 1], [1, 0]])])
def test_hardmax_of_axis_that_may_be_empty(tmp_path, x, expected):
    shapes = {"x": [2, "n"], "y": [2, "n"]}
    check_targets(
        make_onnx_case(tmp_path, "y = Hardmax(x)", {"x": f32(x)}, {"y": f32(expected)}, shapes=shapes), ["saved_model"]
    )


def test_typical_layers_get_no_barriers(tmp_path):
    body = """p = MatMul(x, w) b = Add(p, bias) d = Div(b, root) e = Erf(d) s = Add(e, one) m = Mul(b, s)
        g = Mul(m, half) q = MatMul(g, w) y = Add(q, x)"""
    weights = {
        "w": make_random_tensor(8, 8),
        "bias": make_random_tensor(8),
        "root": f32(2**0.5),
        "one": f32(1),
        "half": f32(0.5),
    }
    check_targets(make_onnx_case(tmp_path, body, {"x": make_random_tensor(3, 8)}, weights=weights), ["tensorflow"])
    content = (tmp_path / "out.pb").read_bytes()
    assert b"EnsureShape" not in content
    assert b"GuaranteeConst" not in content


@pytest.mark.parametrize(
    ("start", "end", "step", "shape"),
    [(INT64_MIN, -1, 1, (2, 3, 4)), (-9, 1, 1, (2, 12)), (2, 1, 1, (24,)), (-1, INT64_MIN, -2, (4, 2, 3))],
)
def test_slice_of_shape(tmp_path, start, end, step, shape):
    body = "s = Shape(x) p = Slice(s, start, end, zero, step) t = Concat<axis=0>(p, rest) y = Reshape(x, t)"
    weights = {"start": i64([start]), "end": i64([end]), "zero": i64([0]), "step": i64([step]), "rest": i64([-1])}
    x = make_random_tensor(2, 3, 4)
    shapes = {"x": list("abc"), "y": list("def")[: len(shape)]}
    case = make_onnx_case(tmp_path, body, {"x": x}, {"y": x.reshape(shape)}, weights=weights, shapes=shapes)
    check_targets(case, ["saved_model"])
    check_targets(case, ["saved_model"], ["--no-optimize"])


def test_kernel_table_matches_runtime():
    assert (FORMAT_DIRECTORY / "kernels.hpp").read_text() == generate_header()


def test_missing_kernel_is_reported(tmp_path):
    x = np.uint64([[1, 2], [3, 4]])
    case = make_onnx_case(tmp_path, "y = Pow(x, x)", {"x": x}, {"y": x**x})
    assert "TensorFlow has no Pow kernel for u64" in run_nnx("convert", case.model, tmp_path / "out.pb", status=1)


@pytest.mark.parametrize("batch_size", [0, 2])
@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<strides=[2,2]>(x, w, b)",
        "y = Conv<group=2>(x, g)",
        "c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c) d = Conv<pads=[1,1,1,1]>(x, w) a = Add(d, r) y = GlobalAveragePool(a)",
    ],
)
def test_convolution_of_empty_batch(tmp_path, body, batch_size):
    weights = {"w": make_random_tensor(6, 4, 3, 3), "b": make_random_tensor(6), "g": make_random_tensor(6, 2, 3, 3)}
    shapes = {"x": ["n", 4, 7, 7], "y": ["n", 6, None, None]}
    check_targets(
        make_onnx_case(tmp_path, body, {"x": make_random_tensor(batch_size, 4, 7, 7)}, weights=weights, shapes=shapes),
        ["saved_model"],
    )


def test_convolution_of_statically_empty_batch(tmp_path):
    shapes = {"x": [0, 4, "h", "w"], "y": [0, 6, None, None]}
    case = make_onnx_case(
        tmp_path,
        "y = Conv(x, k)",
        {"x": make_random_tensor(0, 4, 7, 7)},
        weights={"k": make_random_tensor(6, 4, 3, 3)},
        shapes=shapes,
    )
    check_targets(case, ["saved_model"])
