"""Inputs on which a direct translation fails in LiteRT, with or without XNNPACK."""

import numpy as np
import onnx
import pytest

from ..conformance.litert_runtime import load_tflite
from ..conformance.onnx_runtime import run_onnx_runtime
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import i32, list_op_names


def check_calls(directory, body, calls, shapes=None, **model_options):
    """Converts once, and checks each call against ONNX Runtime. Returns the names of the TFLite ops."""
    case = make_onnx_case(directory, body, calls[0], shapes=shapes, **model_options)
    model = onnx.load(case.model)
    for dimension in model.graph.output[0].type.tensor_type.shape.dim:
        dimension.Clear()
    onnx.save(model, case.model)
    case.samples += [(feeds, run_onnx_runtime(case.model, feeds)) for feeds in calls[1:]]
    check_targets(case, ["tflite"])
    return list_op_names(directory / "out.tflite")


def test_untaken_branch_with_invalid_shape_is_not_prepared(tmp_path):
    body = """n = Shape<end=1>(x) c = Equal(n, one)
        r = If(c) <then_branch = a () => (float[3] p) { p = Squeeze(x, zero) },
                   else_branch = b () => (float[?,3] q) { q = Neg(x) }>
        y = Reshape(r, flat)"""
    weights = {"one": i64([1]), "zero": i64([0]), "flat": i64([-1])}
    check_calls(
        tmp_path,
        body,
        [{"x": make_random_tensor(2, 3)}, {"x": make_random_tensor(1, 3)}],
        {"x": ["n", 3]},
        weights=weights,
    )


def test_branch_with_constant_result(tmp_path):
    body = """y = If(c) <then_branch = a () => (float[3] p) { p = Abs(w) },
                         else_branch = b () => (float[3] q) { q = Neg(x) }>"""
    check_calls(
        tmp_path,
        body,
        [{"c": np.array(c), "x": make_random_tensor(3)} for c in (True, False)],
        weights={"w": make_random_tensor(3)},
    )


def test_loop_without_iterations_preserves_scan_output_shape(tmp_path):
    body = """last, y = Loop(n, , x) <body = b (int64 i, bool c, float[2,3] a) => (bool d, float[2,3] o, float[2,3] p) {
        d = Identity(c) o = Add(a, a) p = Neg(a) }>"""
    check_calls(tmp_path, body, [{"n": i64(count), "x": make_random_tensor(2, 3)} for count in (0, 2)])


def test_computed_zero_in_reshape_copies_dimension(tmp_path):
    body = "n = Shape(z) s = Concat<axis=0>(n, minus_one) y = Reshape(x, s)"
    calls = [{"x": make_random_tensor(4, 3), "z": make_random_tensor(length)} for length in (0, 2)]
    check_calls(tmp_path, body, calls, {"x": ["a", "b"], "z": ["c"]}, weights={"minus_one": i64([-1])})


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("step", [2, -2, None])
def test_range_with_opposite_step_is_empty(tmp_path, dtype, step):
    steps = {"d": np.array(step or 3, dtype)}
    calls = [{"a": np.array(a, dtype), "b": np.array(b, dtype)} | ({} if step else steps) for a, b in [(5, 1), (1, 5)]]
    check_calls(tmp_path, "y = Range(a, b, d)", calls, weights=steps if step else {})


def test_shape_input_changes_between_calls(tmp_path):
    body = "a = Sin(x) r = Reshape(a, s) y = Softmax(r)"
    calls = [{"x": make_random_tensor(6), "s": i64(shape)} for shape in ([2, 3], [3, 2], [-1, 1])]
    case = make_onnx_case(tmp_path, body, calls[0], shapes={"y": ["a", "b"]})
    run_nnx("convert", case.model, tmp_path / "out.tflite")
    for xnnpack in (True, False):
        call = load_tflite(tmp_path / "out.tflite", xnnpack)
        for feeds in calls:
            np.testing.assert_allclose(call(feeds)["y"], run_onnx_runtime(case.model, feeds)["y"], rtol=1e-5)


def test_slice_that_ends_at_zero_is_empty(tmp_path):
    weights = {"zero": i64([0]), "one": i64([1])}
    check_calls(
        tmp_path, "y = Slice(x, zero, zero, one)", [{"x": make_random_tensor(2, 3)}], {"x": ["n", 3]}, weights=weights
    )


def test_integer_power_with_negative_exponent(tmp_path):
    feeds = {"a": i32([1, -1, -1, 2, -3, 3]), "b": i32([-1, -2, -3, -1, -2, 2])}
    check_targets(make_onnx_case(tmp_path, "y = Pow(a, b)", feeds, {"y": i32([1, 1, -1, 0, 0, 9])}), ["tflite"])


def test_softplus_keeps_its_negative_tail(tmp_path):
    x = np.linspace(-80, 30, 111, dtype=np.float32)
    expected = {"y": np.log(np.logaddexp(0, x.astype(np.float64))).astype(np.float32)}
    check_targets(make_onnx_case(tmp_path, "s = Softplus(x) y = Log(s)", {"x": x}, expected), ["tflite"])


def test_mish_needs_no_logarithm(tmp_path):
    x = np.linspace(-30, 100, 131, dtype=np.float32)
    assert check_calls(tmp_path, "y = Mish(x)", [{"x": x}], opset=18) == [
        "MINIMUM",
        "EXP",
        "ADD",
        "MUL",
        "ADD",
        "DIV",
        "MUL",
    ]


def test_non_max_suppression_without_boxes(tmp_path):
    calls = [{"b": make_random_tensor(1, count, 4), "s": make_random_tensor(1, 1, count)} for count in (3, 0)]
    shapes = {"b": [1, "n", 4], "s": [1, 1, "n"]}
    weights = {"k": i64([2]), "t": f32([0.5])}
    check_calls(tmp_path, "y = NonMaxSuppression(b, s, k, t)", calls, shapes, weights=weights)


def test_transpose_on_both_operands_of_product(tmp_path):
    check_calls(tmp_path, "t = Transpose<perm=[2,0,1]>(x) y = MatMul(t, t)", [{"x": make_random_tensor(3, 3, 2)}])


@pytest.mark.parametrize("zero_point", [np.uint8(200), np.int8(-100)])
def test_quantize_saturates_huge_values(tmp_path, zero_point):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) e = Add(d, d) y = QuantizeLinear(e, s, z)"""
    check_calls(tmp_path, body, [{"x": f32([1e10, -1e10, 3e38, -3e38, 2] * 4)}], weights={"s": f32(1), "z": zero_point})


@pytest.mark.parametrize(
    "body",
    [
        "t = Mul(x, zero) y = Max(t, w)",
        "t = Div(zero, x) y = Min(t, w)",
        "t = Pow(x, zero) y = Max(t, w)",
        "t = Pow(one, x) y = Max(t, w)",
        "y = Sub(zeros, x)",
    ],
)
def test_absorbing_constant_keeps_shape(tmp_path, body):
    weights = {"zero": f32(0), "zeros": f32([0], 1, 1, 1), "one": f32(1), "w": make_random_tensor(2, 1, 1)}
    check_calls(tmp_path, body, [{"x": make_random_tensor(3, 4)}], weights=weights)


MASK = f32([[-np.inf] * 3, [0, -np.inf, 0]])


@pytest.mark.parametrize(
    "scores",
    ["b = Where(m, low, zero) p = MatMul(x, w) a = Add(p, b)", "a = Add(x, f)", "s = Mul(f, two) a = Sub(s, x)"],
)
def test_fully_masked_row_is_nan(tmp_path, scores):
    body = f"{scores} e = Softmax(a) n = IsNaN(e) y = Where(n, zero, e)"
    weights = {"zero": f32(0), "two": f32(2), "low": f32(-np.inf), "w": make_random_tensor(3, 3)}
    check_calls(tmp_path, body, [{"x": make_random_tensor(2, 3), "m": MASK < 0, "f": MASK}], weights=weights)


@pytest.mark.parametrize(
    "body",
    [
        "t = Add(a, b) y = IsInf(t)",
        "t = Mul(a, b) y = IsInf(t)",
        "t = Div(a, b) y = IsInf(t)",
        "t = Mul(a, b) u = Sub(t, t) y = IsNaN(u)",
        "t = Cast<to=11>(a) y = IsInf(t)",
        "t = Cast<to=11>(a) n = Neg(t) y = IsInf<detect_positive=0>(n)",
    ],
)
def test_infinity_reaches_finiteness_test(tmp_path, body):
    max_float = np.finfo(np.float32).max
    check_calls(tmp_path, body, [{"a": f32([1, np.inf, 3e38, -max_float, 2]), "b": f32([0, 0.1, 3e38, 1, 3])}])


def test_logarithm_of_masked_softmax(tmp_path):
    check_calls(tmp_path, "a = Add(x, mask) y = LogSoftmax(a)", [{"x": make_random_tensor(3), "mask": MASK[1]}])


def test_input_that_is_output_keeps_its_name(tmp_path):
    x = make_random_tensor(3)
    check_targets(make_onnx_case(tmp_path, "y = Neg(x)", {"x": x}, {"y": -x, "x": x}), ["tflite", "tflite+onnx"])


def test_maximum_of_masked_row(tmp_path):
    body = "a = Add(x, mask) y = ReduceMax<axes=[1]>(a)"
    check_calls(tmp_path, body, [{"x": make_random_tensor(2, 3)}], weights={"mask": MASK})


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax(x)",
        "y = LogSoftmax(x)",
        "y = Hardmax(x)",
        "y = ReduceMax<axes=[2]>(x)",
        "y = ReduceMin<axes=[2]>(x)",
        "t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)",
        "t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, x)",
    ],
)
def test_empty_axis(tmp_path, body):
    check_calls(tmp_path, body, [{"x": make_random_tensor(2, 3, length)} for length in (0, 4)], {"x": [2, 3, "n"]})


@pytest.mark.parametrize("shape", [(3, 4), (1, 1, 3, 4)])
def test_empty_batch_times_one_matrix(tmp_path, shape):
    calls = [{"x": make_random_tensor(count, 2, 3), "z": make_random_tensor(*shape)} for count in (0, 2)]
    check_calls(tmp_path, "y = MatMul(x, z)", calls, {"x": ["n", 2, 3]})


GROUPED_ATTENTION = """
    batch = Shape<end=1>(k) rest = Shape<start=2>(k) sizes = Concat<axis=0>(batch, heads, rest)
    u = Unsqueeze(k, two) e = Expand(u, repeats) r = Reshape<allowzero=1>(e, sizes)
    t = Transpose<perm=[0,1,3,2]>(r) s = MatMul(q, t) m = Add(s, mask) p = Softmax(m) y = MatMul(p, r)
"""


@pytest.mark.parametrize(
    ("keys", "lengths"),
    [
        ("k = Neg(new)", [(0, 0), (3, 0)]),
        ("k = Concat<axis=2>(past, new)", [(0, 0), (0, 2), (3, 0), (1, 4)]),
        ("k = Neg(past)", [(0, 0), (0, 2), (3, 0), (1, 4)]),
    ],
    ids=["self-attention", "cache", "cross-attention"],
)
def test_attention_over_an_empty_sequence(tmp_path, keys, lengths):
    calls = [
        {
            "q": make_random_tensor(2, 4, length, 3),
            "new": make_random_tensor(2, 2, length, 3),
            "past": make_random_tensor(2, 2, past_length, 3),
            "mask": make_random_tensor(2, 1, length if "past" in keys else 1, ("new" in keys) * length + past_length),
        }
        for length, past_length in lengths
    ]
    shapes = {"q": ["b", 4, "n", 3], "new": ["b", 2, "n", 3], "past": ["b", 2, "p", 3]}
    shapes["mask"] = ["b", 1, "n" if "past" in keys else 1, "t"]
    body = f"{keys} {GROUPED_ATTENTION}"
    weights = {"two": i64([2]), "repeats": i64([1, 1, 2, 1, 1]), "heads": i64([4])}
    op_names = check_calls(tmp_path, body, calls, shapes, weights=weights)
    assert ("PAD" in op_names) == ("past" in keys)


@pytest.mark.parametrize("shape", [["n", 4, 6, 5], ["n", 4, "h", "w"]])
def test_empty_batch_of_an_integer_classifier(tmp_path, shape):
    body = "a = Conv<pads=[1,1,1,1]>(x, w) b = Conv(a, w) y = ReduceMean<axes=[2,3], keepdims=0>(b)"
    feeds = {"x": make_random_tensor(2, 4, 6, 5)}
    weights = {"w": make_random_tensor(4, 4, 3, 3)}
    case = make_onnx_case(tmp_path, body, feeds, weights=weights, shapes={"x": shape, "y": ["n", 4]})
    case.samples.append(({"x": make_random_tensor(0, 4, 6, 5)}, {"y": make_random_tensor(0, 4)}))
    case.tags.add("quantized")
    np.savez(tmp_path / "samples.npz", **feeds)
    check_targets(case, ["tflite"], ["--int8", "--calibrate", tmp_path / "samples.npz"])


def test_scatter_of_empty_rows(tmp_path):
    calls = [{"x": make_random_tensor(3, length), "u": make_random_tensor(2, length)} for length in (0, 2)]
    shapes = {"x": [3, "n"], "u": [2, "n"]}
    check_calls(tmp_path, "y = ScatterND(x, i, u)", calls, shapes, weights={"i": i64([[2], [0]])})


@pytest.mark.parametrize("shape", [["n", 4, 6, 5], ["n", 4, "h", "w"]])
@pytest.mark.parametrize(
    "body",
    [
        "c = Conv<pads=[1,1,1,1]>(x, w) a = Add(c, x) p = MaxPool<kernel_shape=[2,2]>(a) y = Conv(p, w)",
        "c = Conv(x, w) y = Shape(c)",
        "a = Conv<pads=[1,1,1,1]>(x, w) b = Conv<pads=[1,1,1,1]>(a, w) c = Conv<pads=[1,1,1,1]>(b, w) d = Conv<pads=[1,1,1,1]>(c, w) e = Add(d, x) y = GlobalAveragePool(e)",
        "y = DepthToSpace<blocksize=2>(x)",
    ],
)
def test_empty_batch(tmp_path, body, shape):
    calls = [{"x": make_random_tensor(count, 4, 6, 5)} for count in (0, 2)]
    check_calls(tmp_path, body, calls, {"x": shape}, weights={"w": make_random_tensor(4, 4, 3, 3)})


def test_dynamic_batch_adds_one_reshape_per_convolution(tmp_path):
    body = "c = Conv<pads=[1,1,1,1]>(x, w) a = Add(c, x) y = ReduceMean<axes=[2,3], keepdims=0>(a)"
    model_options = {"weights": {"w": make_random_tensor(4, 4, 3, 3)}, "shapes": {"x": ["n", 4, 6, 5], "y": ["n", 4]}}
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(2, 4, 6, 5)}, **model_options)
    run_nnx("convert", case.model, tmp_path / "out.tflite", "--layout", "x=nhwc")
    assert list_op_names(tmp_path / "out.tflite") == ["CONV_2D", "RESHAPE", "ADD", "MEAN"]
