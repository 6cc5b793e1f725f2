"""`--profile micro` runs in TFLite Micro. `--profile gpu` runs in LiteRT, and passes its check for the GPU delegate."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert._pywrap_analyzer_wrapper import ModelAnalyzer

from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx
from .tflite_models import ModelInput, Subgraph, i32, list_op_names, make_tflite_case, make_tflite_graph

CONSTANTS = {
    "w": make_random_tensor(1, 12, 4),
    "r": make_random_tensor(1, 12, 3),
    "filter": make_random_tensor(2, 3, 2, 2, 2),
    "row": make_random_tensor(4),
    "three": i64(3),
    "shape": i64([2, 1, 3, 4]),
    "volume": i64([1, 3, 2, 2, 5]),
    "image": i64([1, 5, 3, 4]),
    "flat": i64([-1]),
    "first": i64([-99]),
    "pads": i64([1, 2]),
    "repeats": i64([2, 1, 12]),
    "indices": i64([[0, 2], [-1, 1]]),
    "exponent": f32(3),
}


def check_profile(case, profile):
    """Converts `case` with `profile`, checks the results, and returns the names of the TFLite ops."""
    check_targets(case, ["tflite"], ["--profile", profile])
    path = case.model.parent / "out.tflite"
    if profile == "gpu":
        assert "Your model looks compatible with GPU delegate" in ModelAnalyzer(str(path), True, True)
    return list_op_names(path)


@pytest.mark.parametrize("profile", ["micro", "gpu"])
@pytest.mark.parametrize(
    "body",
    [
        "y = LSTM<hidden_size=3>(x, w, r)",
        """last, y = Loop(three, , x) <body = b (int64 i, bool c, float[5,3,4] a) => (bool d, float[5,3,4] o, float[5,3,4] p) {
            d = Identity(c) o = Sin(a) p = Neg(a) }>""",
        f"n = Neg(x) y = Concat<axis=1>({', '.join(['x', 'n'] * 60)})",
        "v = Reshape(x, volume) c = Conv<pads=[1,0,1,1,0,0], strides=[2,1,1]>(v, filter) y = Reshape(c, flat)",
        "v = Reshape(x, image) y = LRN<size=3>(v)",
        "e = Expand(row, shape) s = Add(x, row) y = Mul(s, x)",
        "y = Tile(x, repeats)",
        "y = Pow(x, exponent)",
        "a = Abs(x) y = Pow(a, row)",
        "s = Sign(x) r2 = Round(x) c = Ceil(x) y = Sum(s, r2, c)",
        "t = Tanh(x) a = Asin(t) b = Acos(t) c = Atan(x) y = Concat<axis=0>(a, b, c)",
        "y = LogSoftmax(x)",
        "f = Reshape(x, flat) p = Pad(f, pads) y = Slice(p, flat, first, flat, flat)",
        "y = Gather<axis=1>(x, indices)",
        "c = Greater(x, row) n = Not(c) d = Less(x, exponent) o = Or(n, d) y = Where(o, x, row)",
    ],
)
def test_op_is_rewritten(tmp_path, body, profile):
    case = make_onnx_case(tmp_path, body, {"x": make_random_tensor(5, 3, 4)}, weights=CONSTANTS)
    assert "WHILE" not in check_profile(case, profile)


@pytest.mark.parametrize("profile", ["micro", "gpu"])
def test_computed_indices(tmp_path, profile):
    feeds = {"x": make_random_tensor(5, 3), "i": i32([[0, -1], [3, -5]])}
    check_profile(make_onnx_case(tmp_path, "y = Gather(x, i)", feeds), profile)


@pytest.mark.parametrize("profile", ["micro", "gpu"])
@pytest.mark.parametrize("sign", [1, -1])
def test_branch(tmp_path, profile, sign):
    body = """s = ReduceSum<keepdims=0>(x) c = Greater(s, zero)
        y = If(c) <then_branch = a () => (float[3] p) { p = Exp(x) }, else_branch = b () => (float[3] q) { q = Neg(x) }>"""
    case = make_onnx_case(tmp_path, body, {"x": f32([1, 2, 3]) * sign}, weights={"zero": f32(0)})
    assert ("IF" in check_profile(case, profile)) == (profile == "micro")


def test_micro_runs_loop_with_computed_condition(tmp_path):
    body = """y = Loop(limit, keep_going, x) <body = b (int64 i, bool c, float[3] a) => (bool d, float[3] o) {
        o = Add(a, a) s = ReduceSum<keepdims=0>(o) d = Less(s, threshold) }>"""
    weights = {"limit": i64(50), "keep_going": np.array(True), "threshold": f32(100)}
    assert "WHILE" in check_profile(make_onnx_case(tmp_path, body, {"x": f32([1, 2, 3])}, weights=weights), "micro")


def test_micro_uses_int32_indices(tmp_path):
    case = make_onnx_case(
        tmp_path, "i = ArgMax<axis=1, keepdims=0>(x) y = Cast<to=6>(i)", {"x": make_random_tensor(2, 3)}
    )
    assert check_profile(case, "micro") == ["ARG_MAX"]


def test_micro_keeps_only_first_signature(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("NEG", [ModelInput(make_random_tensor(3))])
    Subgraph(graph.model).add_op("EXP", [ModelInput(make_random_tensor(3))])
    ports = [schema.TensorMapT("x", 0)], [schema.TensorMapT("y", 1)]
    graph.model.signatureDefs = [schema.SignatureDefT(*ports, key, index) for index, key in enumerate("ab")]
    case = make_tflite_case(tmp_path, graph)
    assert check_profile(case, "micro") == ["NEG"]
    assert "dropped: the signature 'b'" in run_nnx("convert", case.model, tmp_path / "out.tflite", "--profile", "micro")


def test_source_op_that_micro_lacks_is_expanded(tmp_path):
    graph = make_tflite_graph()
    graph.add_op("RELU_0_TO_1", [ModelInput(make_random_tensor(4))])
    assert "RELU_0_TO_1" not in check_profile(make_tflite_case(tmp_path, graph), "micro")


@pytest.mark.parametrize(
    ("profile", "body", "shape", "expected_message"),
    [
        ("micro", "y = Relu(x)", ["n", 2], "needs static shapes"),
        ("micro", "y = ArgMax(x)", [3, 2], "no CAST kernel for output type i64"),
        ("micro", "y = Relu(x)", [0, 2], "without elements"),
        ("gpu", "y = ArgMax(x)", [3, 2], "the GPU delegate has no ARG_MAX kernel"),
        ("gpu", "y = Relu(x)", [2] * 5, "rank 5; the maximum is 4"),
    ],
)
def test_unsupported_model_error_message(tmp_path, profile, body, shape, expected_message):
    x = make_random_tensor(*(3 if size == "n" else size for size in shape))
    case = make_onnx_case(tmp_path, body, {"x": x}, shapes={"x": shape})
    assert expected_message in run_nnx("convert", case.model, tmp_path / "out.tflite", "--profile", profile, status=1)
