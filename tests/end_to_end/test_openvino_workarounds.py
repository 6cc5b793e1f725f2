"""Graphs that the CPU plugin miscomputes or fails to load when they are translated layer by layer."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ..conformance.isolation import run_isolated
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.openvino_runtime import compile_openvino_model, load_openvino
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

ROOT = Path(__file__).parents[2]
SQUARE = make_random_tensor(4, 4)
WEIGHTS = {
    "one": f32(1), "two": f32(2), "tiny": f32(1e-9), "tenth": f32(0.1), "two_pow_23": f32(2**23), "axis": i64([1]),
    "zero_3d": f32([[[0]]]), "one_3d": f32([[[1]]]),
}  # fmt: skip
FLOAT_CASES = {
    "cast to f16": ("h = Cast<to=10>(x) b = Cast<to=1>(h) y = Div(b, x)", f32([2049, 2051, 1e-7, 65519, 7e4]), None),
    "rounding error of f16": ("h = Cast<to=10>(x) b = Cast<to=1>(h) y = Sub(x, b)", make_random_tensor(64), None),
    "rounding error of bf16": ("h = Cast<to=16>(x) b = Cast<to=1>(h) y = Sub(x, b)", make_random_tensor(64), None),
    "epsilon after a constant": ("s = Sub(one, x) a = Add(s, tiny) y = Log(a)", f32([0.5, 1]), None),
    "rounding by a large term": ("a = Add(x, two_pow_23) y = Sub(a, two_pow_23)", f32([0.3, 1.7]), f32([0, 2])),
    "remainder": ("y = Mod<fmod=1>(x, tenth)", f32([1, -7, 0, 3e30]), np.fmod(f32([1, -7, 0, 3e30]), f32(0.1))),
    "infinity in f64": ("d = Cast<to=11>(x) y = IsInf(d)", f32([1, np.inf, -np.inf]), np.array([False, True, True])),
    "NaN test": ("q = Mul(x, two) n = IsNaN(q) y = Where(n, one, q)", f32([3, np.nan] * 8), f32([6, 1] * 8)),
    "quotient by a computed scalar": ("m = ReduceMin<keepdims=0>(x) d = Abs(m) q = Div(x, d) y = Floor(q)", f32([41, 82, 123]), f32([1, 2, 3])),
    "NaN cast to bool": ("y = Cast<to=9>(x)", f32([0, np.nan]), np.array([False, True])),
    "softplus tail": ("s = Softplus(x) y = Log(s)", f32([-40, -18, -3.6, -3.4, 1]), None),
    "maximum of a masked row": ("m = ReduceMax<axes=[1]>(x) y = IsInf(m)", f32([[-np.inf] * 2, [-3.4028235e38] * 2]), np.array([[True], [False]])),
    "softmax without keepdims": ("e = Exp(x) s = ReduceSum<keepdims=0>(e, axis) y = Div(e, s)", SQUARE, np.exp(SQUARE) / np.exp(SQUARE).sum(1)),
    "L2 norm without keepdims": ("p = Pow(x, two) s = ReduceSum<keepdims=0>(p, axis) a = Add(s, tiny) r = Sqrt(a) y = Div(x, r)", SQUARE, SQUARE / np.linalg.norm(SQUARE, axis=1)),
    "layer norm without keepdims": ("""m = ReduceMean<axes=[1], keepdims=0>(x) c = Sub(x, m) p = Pow(c, two)
        v = ReduceMean<axes=[1], keepdims=0>(p) a = Add(v, tiny) r = Sqrt(a) y = Div(c, r)""", SQUARE, None),
    "bounds that add axes": ("a = Max(x, zero_3d) y = Min(a, one_3d)", SQUARE, SQUARE.clip(0, 1)[None]),
}  # fmt: skip


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_float_graph(tmp_path, name):
    body, x, expected = FLOAT_CASES[name]
    case = make_onnx_case(tmp_path, body, {"x": x}, None if expected is None else {"y": expected}, weights=WEIGHTS)
    check_targets(case, ["openvino"])


# In f16, softplus underflows to 0 for the first two elements.
F16_CASES = {
    "ArgMax": ("y = ArgMax<axis=0, keepdims=0>(n)", i64(0)),
    "ArgMin after a cast": ("w = Cast<to=1>(s) y = ArgMin<axis=0, keepdims=0>(w)", i64(0)),
    "TopK": ("v, y = TopK<axis=0>(n, k)", i64([0, 1])),
    "NonZero": ("y = NonZero(s)", i64([[2, 3]])),
    "Greater": ("y = Greater(s, zero)", np.array([False, False, True, True])),
    "Sign": ("y = Sign(s)", np.float16([0, 0, 1, 1])),
    "Ceil": ("y = Ceil(s)", np.float16([0, 0, 1, 4])),
    "cast to bool": ("y = Cast<to=9>(s)", np.array([False, False, True, True])),
    "overflow": ("p = Mul(x, x) q = Mul(p, p) y = IsInf(q)", np.array([True, True, False, False])),
    "ArgMin of a cast": ("w = Cast<to=1>(x) e = Exp(w) h = Cast<to=10>(e) y = ArgMin<axis=0, keepdims=0>(h)", i64(0)),
}


@pytest.mark.parametrize("name", F16_CASES)
def test_f16_arithmetic_rounds_before_discrete_result(tmp_path, name):
    use, expected = F16_CASES[name]
    feeds = {"x": np.float16([-36, -51, -5, 3])}
    weights = {"k": i64([2]), "zero": np.array(0, np.float16)}
    body = f"s = Softplus(x) n = Neg(s) {use}"
    check_targets(
        make_onnx_case(tmp_path, body, feeds, {"y": expected}, opset=21, weights=weights), ["openvino", "openvino+onnx"]
    )


def test_attention_before_broadcast(tmp_path):
    body = "s = MatMul(q, k) p = Softmax(s) a = MatMul(p, q) y = Mul(a, scale)"
    feeds = {"q": make_random_tensor(4, 5, 2), "k": make_random_tensor(4, 2, 5)}
    check_targets(
        make_onnx_case(tmp_path, body, feeds, weights={"scale": make_random_tensor(2, 4, 5, 1)}), ["openvino"]
    )


def test_f16_quantization_with_small_scale(tmp_path):
    weights = {"s": np.array(2**-17, np.float16), "z": np.array(10, np.uint8)}
    feeds, expected = {"x": np.float16([3 * 2**-17])}, {"y": np.uint8([13])}
    check_targets(
        make_onnx_case(tmp_path, "y = QuantizeLinear(x, s, z)", feeds, expected, opset=21, weights=weights),
        ["openvino"],
    )


def test_quantized_average_counts_padding_as_zero(tmp_path):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(d)"""
    weights = {"s": f32(0.02), "z": np.array(90, np.uint8)}
    check_targets(make_onnx_case(tmp_path, body, {"x": make_random_tensor(1, 4, 4, 4)}, weights=weights), ["openvino"])


def test_clip_bound_between_two_quantization_steps(tmp_path):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) c = Clip(d, low, high)
        y = QuantizeLinear(c, fine_scale, z)"""
    weights = {"s": f32(0.3), "z": np.array(20, np.int8), "low": f32(-1), "high": f32(1), "fine_scale": f32(0.01)}
    case = make_onnx_case(tmp_path, body, {"x": f32([[-5, 0.3, 5]])}, {"y": np.int8([[-80, 50, 120]])}, weights=weights)
    check_targets(case, ["openvino"])


def test_dynamic_quantization_is_off_for_integer_weights(tmp_path):
    weights = {"quantized": np.int8(make_random_tensor(64, 8) * 30), "s": f32(0.01)}
    case = make_onnx_case(
        tmp_path,
        "w = DequantizeLinear(quantized, s) y = MatMul(x, w)",
        {"x": make_random_tensor(2, 64)},
        weights=weights,
    )
    run_nnx("convert", case.model, tmp_path / "out.xml")
    assert (
        run_isolated(
            lambda: compile_openvino_model(tmp_path / "out.xml").get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE")
        )
        == 0
    )


def test_pad_value_as_input(tmp_path):
    feeds, expected = {"x": f32([1, 2]), "v": f32(9)}, {"y": f32([9, 1, 2])}
    check_targets(
        make_onnx_case(tmp_path, "y = Pad(x, p, v)", feeds, expected, weights={"p": i64([1, 0])}), ["openvino"]
    )


@pytest.mark.parametrize(("limit", "step"), [(2, 1), (9, -2), (0, -2)])
def test_range_can_be_empty(tmp_path, limit, step):
    feeds = {"a": i64(5), "b": i64(limit), "c": i64(step)}
    case = make_onnx_case(tmp_path, "y = Range(a, b, c)", feeds, {"y": np.arange(5, limit, step)}, shapes={"y": ["n"]})
    check_targets(case, ["openvino"])


@pytest.mark.parametrize(("start", "end", "step"), [(100, -100, -1), (1, -3, -1), (-2, 3, 1)])
def test_slice_of_bounded_dimension(tmp_path, start, end, step):
    x = make_random_tensor(6)
    weights = {"a": i64([1]), "b": i64([1000]), "s": i64([start]), "e": i64([end]), "t": i64([step]), "z": i64([0])}
    body = "r = Slice(x, a, b, z, two) n = Neg(r) y = Slice(n, s, e, z, t)"
    expected, shapes = {"y": -x[1::2][start:end:step]}, {"x": ["n"], "y": ["m"]}
    case = make_onnx_case(tmp_path, body, {"x": x}, expected, weights={**weights, "two": i64([2])}, shapes=shapes)
    check_targets(case, ["openvino"])


def test_indices_smaller_than_data(tmp_path):
    feeds = {"x": f32([[1, 2, 3], [4, 5, 6]]), "i": i64([[2, 0]])}
    check_targets(
        make_onnx_case(tmp_path, "y = GatherElements<axis=1>(x, i)", feeds, {"y": f32([[3, 1]])}), ["openvino"]
    )


def test_empty_boxes_give_zeros(tmp_path):
    feeds = {"x": f32([1, 2, 3, 4], 1, 1, 2, 2), "b": f32([[0, 0, 0, 0], [0, 1, 2, 1], [0, 0, 2, 2]])}
    expected = {"y": f32([0, 0, 2.5], 3, 1, 1, 1)}
    check_targets(
        make_onnx_case(tmp_path, "y = RoiAlign(x, b, i)", feeds, expected, weights={"i": i64([0, 0, 0])}), ["openvino"]
    )


def test_loop_carries_previous_state(tmp_path):
    body = """y, z = Loop(n, "", x, w) <body = b (int64 i, bool c, float[1] p, float[1] q) => (bool cond, float[1] r,
        float[1] s) { cond = Identity(c) r = Add(p, q) s = Identity(p) }>"""
    feeds = {"n": i64(4), "x": f32([1]), "w": f32([1])}
    check_targets(make_onnx_case(tmp_path, body, feeds, {"y": f32([8]), "z": f32([5])}), ["openvino"])


def test_loop_scan_output_is_reset_between_calls(tmp_path):
    body = """last, y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] a) => (bool cond, float[3] t, float[3] u) {
        cond = Identity(c) t = Add(a, a) u = Neg(a) }>"""
    case = make_onnx_case(tmp_path, body, {"n": i64(2), "x": make_random_tensor(3)}, shapes={"y": ["n", 3]})
    run_nnx("convert", case.model, tmp_path / "out.xml")

    def get_shapes():
        call = load_openvino(tmp_path / "out.xml")
        return [call({"n": i64(count), "x": make_random_tensor(3)})["y"].shape for count in (0, 2, 0)]

    assert run_isolated(get_shapes) == [(0, 3), (2, 3), (0, 3)]


def test_loop_whose_condition_is_false_from_start(tmp_path):
    body = """last, s = Loop(n, initial_condition, x) <body = b (int64 i, bool c, float[3] a) => (bool cond, float[3] t, float[3] u) {
        cond = Identity(c) t = Add(a, a) u = Neg(a) }> y = Less(w, s)"""
    feeds, expected = (
        {"n": i64(2), "x": make_random_tensor(3)},
        {"y": np.zeros((0, 3), bool), "last": make_random_tensor(3)},
    )
    weights = {"initial_condition": np.array(False), "w": make_random_tensor(1, 3)}
    check_targets(
        make_onnx_case(tmp_path, body, feeds, expected, weights=weights, shapes={"y": ["n", 3]}), ["openvino"]
    )


def test_loop_carried_value_gains_axes(tmp_path):
    body = """y = Loop(n, "", s) <body = b (int64 i, bool c, float[] a) => (bool cond, float[2,2] t) {
        cond = Identity(c) t = Add(a, x) }>"""
    feeds = {"s": f32([1]), "x": SQUARE[:2, :2]}
    check_targets(make_onnx_case(tmp_path, body, feeds, {"y": 1 + 3 * feeds["x"]}, weights={"n": i64(3)}), ["openvino"])


@pytest.mark.parametrize("row_count", [1, 2])
def test_branches_of_different_ranks(tmp_path, row_count):
    body = """n = Shape<end=1>(x) c = Equal(n, one) r = If(c) <then_branch = a () => (float[3] p) { p = Squeeze(x, zero) },
        else_branch = b () => (float[?,3] q) { q = Identity(x) }> e = Neg(r) y = Reshape(e, flat)"""
    x, weights = make_random_tensor(row_count, 3), {"one": i64([1]), "zero": i64([0]), "flat": i64([-1])}
    case = make_onnx_case(
        tmp_path, body, {"x": x}, {"y": -x.ravel()}, weights=weights, shapes={"x": ["n", 3], "y": ["m"]}
    )
    check_targets(case, ["openvino"])


def check_inferences(directory, body, feed_sets, **model_options):
    """Runs one loaded model on each set of feeds, and compares the results with ONNX Runtime's."""
    case = make_onnx_case(directory, body, feed_sets[0], **model_options)
    run_nnx("convert", case.model, directory / "out.xml")
    results = run_isolated(lambda: list(map(load_openvino(directory / "out.xml"), feed_sets)))
    for feeds, actual in zip(feed_sets, results, strict=True):
        for name, expected in run_onnx_runtime(case.model, feeds).items():
            np.testing.assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "y = Identity(x)",
        "s = Shape(x) e = Expand(two, s) y = Add(e, bias)",
        "y = MaxPool<kernel_shape=[2,2]>(x)",
        "y = AveragePool<kernel_shape=[2,2]>(x)",
        'y = Pad<mode="reflect">(x, pads)',
    ],
)
def test_batch_size_decreases_to_zero(tmp_path, body):
    feed_sets = [{"x": make_random_tensor(batch_size, 2, 4, 4)} for batch_size in (3, 2, 0)]
    weights = {"pads": i64([0, 0, 1, 3, 0, 0, 2, 0]), "two": f32([2]), "bias": make_random_tensor(4)}
    shapes = {"x": ["n", 2, 4, 4], "y": [None] * 4}
    check_inferences(tmp_path, body, feed_sets, weights=weights, shapes=shapes)


def test_dynamic_dimension_with_empty_axis(tmp_path):
    shapes = {"x": [3, "n", 0], "y": [None] * 4}
    body = "u = Unsqueeze(x, axes) y = Add(u, w)"
    weights = {"axes": i64([0]), "w": make_random_tensor(2, 1, 1, 1)}
    check_inferences(tmp_path, body, [{"x": make_random_tensor(3, 4, 0)}], weights=weights, shapes=shapes)


@pytest.mark.parametrize("shape", [[2, 1, 0, 0, 2], ["n", 1, 0, 0, 2]], ids=str)
@pytest.mark.parametrize("use", ["y = Trilu(i, diagonal)", "y = Add(i, i)"])
def test_nonzero_of_empty_tensor(tmp_path, use, shape):
    body = f"v, k = TopK<axis=4>(x, one) i = NonZero(k) {use}"
    weights = {"one": i64([1]), "diagonal": i64(-1)}
    feed_sets = [{"x": make_random_tensor(2, 1, 0, 0, 2)}]
    check_inferences(tmp_path, body, feed_sets, weights=weights, shapes={"x": shape, "y": [None] * 2})


@pytest.mark.parametrize("body", ["y = Add(x, w)", "y = Less(w, x)", "c = Less(z, z) y = Where(c, w, x)"])
def test_empty_constant_broadcasts_to_dynamic_shape(tmp_path, body):
    feed_sets = [
        {"x": make_random_tensor(*x_shape), "z": make_random_tensor(*z_shape)}
        for x_shape, z_shape in (((5, 0), (1, 1)), ((1, 1), (3, 1)), ((0, 1), (1, 1)))
    ]
    shapes = {"x": ["n", "m"], "z": ["k", 1], "y": [None] * 2}
    check_inferences(tmp_path, body, feed_sets, weights={"w": make_random_tensor(1, 0)}, shapes=shapes)


def test_matrix_product_over_empty_axis(tmp_path):
    shapes = {"x": ["n", 3, 0], "y": ["n", 3, 2]}
    check_inferences(
        tmp_path,
        "y = MatMul(x, w)",
        [{"x": make_random_tensor(2, 3, 0)}],
        weights={"w": make_random_tensor(1, 0, 2)},
        shapes=shapes,
    )


def test_tile_repeats_as_input(tmp_path):
    check_inferences(tmp_path, "y = Tile(x, r)", [{"x": make_random_tensor(2, 2, 2, 2), "r": i64([2, 3, 2, 2])}])


def test_select_between_booleans(tmp_path):
    feeds, weights = {"x": SQUARE > 0}, {"w": SQUARE[:1] > 0}
    expected = {"y": feeds["x"] | weights["w"]}
    check_targets(make_onnx_case(tmp_path, "y = Where(x, x, w)", feeds, expected, weights=weights), ["openvino"])


def test_pad_before_automatic_padding(tmp_path):
    body = 'p = Pad(x, pads) y = Conv<auto_pad="SAME_UPPER", strides=[3]>(p, w)'
    weights, shapes = (
        {"pads": i64([0, 0, 1, 0, 0, 1]), "w": make_random_tensor(1, 1, 3)},
        {"x": [1, 1, "n"], "y": [1, 1, "m"]},
    )
    check_inferences(tmp_path, body, [{"x": make_random_tensor(1, 1, 2)}], weights=weights, shapes=shapes)


def test_dynamic_branch_result_outlives_later_tensors(tmp_path):
    body = """y = If(c) <then_branch = a () => (int16[?] p) { p = Identity(x) },
        else_branch = b () => (int16[?] q) { q = Neg(x) }> n = Neg(w) z = Sub(n, v)"""
    feeds = {
        "c": np.array(True),
        "x": np.int16([1, 2, 3]),
        "w": make_random_tensor(500),
        "v": make_random_tensor(2, 500),
    }
    shapes = {"x": ["n"], "y": ["n"], "w": ["m"], "v": [2, "m"], "z": [2, "m"]}
    check_inferences(tmp_path, body, [feeds], expected=["y", "z"], shapes=shapes)


def test_int64_slice_end_as_input(tmp_path):
    feed_sets = [{"x": make_random_tensor(4), "end": i64([end])} for end in (2**63 - 1, 2**32, -1)]
    check_inferences(tmp_path, "y = Slice(x, start, end)", feed_sets, weights={"start": i64([1])}, shapes={"y": ["n"]})


def test_tile_of_dynamic_unit_axes(tmp_path):
    feed_sets = [{"x": make_random_tensor(1, 1, 1, 1, 2)}, {"x": make_random_tensor(3, 1, 2, 2, 4)}]
    shapes = {"x": ["a", 1, "b", "c", "d"], "y": [None] * 5}
    check_inferences(
        tmp_path, "y = Tile(x, repeats)", feed_sets, weights={"repeats": i64([2, 2, 1, 1, 2])}, shapes=shapes
    )


def test_reshape_with_empty_axis(tmp_path):
    body = "s = Shape(x) p = Gather(s, permutation) y = Reshape(x, p)"
    shapes = {"x": ["a", 0, "b", 0, 0], "y": [None] * 5}
    check_inferences(
        tmp_path,
        body,
        [{"x": make_random_tensor(3, 0, 2, 0, 0)}],
        weights={"permutation": i64([0, 1, 3, 2, 4])},
        shapes=shapes,
    )


def test_tiny_scale_before_concatenation(tmp_path):
    body = """q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)
        r = QuantizeLinear(d, tiny, zero) e = DequantizeLinear(r, tiny, zero) c = Concat<axis=0>(e, e)
        y = QuantizeLinear(c, tiny, zero)"""
    weights = {"scale": f32(0.02), "tiny": f32(1e-9), "zero": np.array(147, np.uint8)}
    expected = {"y": np.uint8([[0], [255], [147]] * 2)}
    check_targets(
        make_onnx_case(tmp_path, body, {"x": f32([[-0.4], [0.8], [0]])}, expected, weights=weights), ["openvino"]
    )


def test_dynamic_broadcast_above_rank_6(tmp_path):
    feeds = {
        "x": i64(make_random_tensor(2, 1, 1, 2, 2, 2, 2) * 9),
        "z": i64([-2, 3, -8, -3, -2, 7, 8, -7]).reshape(2, 2, 2),
    }
    shapes = {"x": [2, "a", "b", 2, "c", "d", 2], "z": ["c", "d", 2], "y": [None] * 7}
    check_inferences(tmp_path, "y = Mod(x, z)", [feeds], shapes=shapes)


@pytest.mark.parametrize("rank", [7, 8])
def test_quantization_of_dynamic_shape_above_rank_6(tmp_path, rank):
    feed_sets = [
        {"x": make_random_tensor(*shape[:rank])} for shape in ((2, 1, 2, 3, 1, 2, 2, 2), (1, 1, 3, 3, 2, 2, 1, 2))
    ]
    shapes = {"x": ["a", 1, "b", 3, "c", 2, "d", 2][:rank], "y": [None] * rank}
    weights = {"s": f32(0.03), "z": np.array(100, np.uint8)}
    check_inferences(tmp_path, "y = QuantizeLinear(x, s, z)", feed_sets, weights=weights, shapes=shapes)


def test_widened_u32_is_not_assumed_to_fit_i32(tmp_path):
    body = "w = Cast<to=7>(x) y = ScatterElements(w, index, index)"
    case = make_onnx_case(tmp_path, body, {"x": np.uint32([1, 2**32 - 2])}, weights={"index": i64([0])})
    assert "--profile int32" in run_nnx("convert", case.model, tmp_path / "out.xml", status=1)


def test_dynamic_broadcast_of_rank_8_needs_shape(tmp_path):
    feeds = {"x": make_random_tensor(2, 1, 2, 2, 1, 2, 2, 2), "z": make_random_tensor(2, 2, 1)}
    case = make_onnx_case(tmp_path, "y = Mul(x, z)", feeds, shapes={"x": ["n", 1, 2, 2, 1, 2, 2, 2], "y": [None] * 8})
    assert "dynamic shape of rank 8" in run_nnx("convert", case.model, tmp_path / "out.xml", status=1)
    check_targets(case, ["openvino"], ["--shape", "x=2,1,2,2,1,2,2,2"])


def test_kernel_table_matches_runtime():
    command = [sys.executable, "-m", "tools.openvino_kernels"]
    generated_header = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert generated_header == (ROOT / "include/nnx/formats/openvino/kernels.hpp").read_text()
