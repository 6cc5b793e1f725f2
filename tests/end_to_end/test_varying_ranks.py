"""Branches and loops whose results differ in rank. Most lowerings, and all of OpenVINO, need static ranks."""

import pytest

from .support import check_targets, f32, i64, make_random_tensor
from .test_dynamic_shapes import make_dynamic_case

TARGETS = ("tflite", "openvino", "saved_model")
LOOP = """u, r = Loop(n, , x, zero) <body = b (int64 i, bool c, float[] a, float[] e) => (bool d, float[] o, float[] p) {
    d = Identity(c) o = Add(a, a) p = %s }>"""
SQUEEZE = """n = Shape<end=1>(x) c = Equal(n, one)
    r = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, zero) },
               else_branch = b () => (float[] q) { q = Identity(x) }>"""
UNSQUEEZE_UNLESS_MATRIX = """s = Shape(r) rank = Shape(s) two = Add(one, one) is_matrix = Equal(rank, two)
    b = If(is_matrix) <then_branch = c () => (float[] u) { u = Identity(r) },
                       else_branch = d () => (float[] v) { v = Unsqueeze(r, zero) }>"""


@pytest.mark.parametrize(
    ("next_state", "consumer", "counts"),
    [
        ("Neg(o)", "t = Transpose<perm=[1, 0]>(r) y = MatMul(t, u)", [2, 1]),
        ("Add(e, o)", "s = Relu(r) y = Softmax<axis=1>(s)", [1, 3]),
        ("Add(e, o)", "s = Add(r, u) y = ReduceMax<axes=[1]>(s)", [2, 0, 1]),
        ("Neg(o)", "y = Softmax(u)", [0, 2]),
    ],
)
def test_loop_state_starts_as_a_scalar(tmp_path, next_state, consumer, counts):
    samples = [{"n": i64(count), "x": make_random_tensor(count + 2, 3)} for count in counts]
    body = f"{LOOP % next_state} {consumer}"
    check_targets(make_dynamic_case(tmp_path, body, samples, {"x": ["B", 3]}, 17, {"zero": f32(0)}), TARGETS)


@pytest.mark.parametrize(
    ("consumer", "batch_sizes"),
    [
        ("m = MatMul(r, w) s = Softmax(m) a = Add(s, r) t = Transpose(a) y = Reshape(t, flat)", [1, 3]),
        ("s = Relu(r) y = Transpose<perm=[1, 0]>(s)", [1]),
        ("s = Relu(r) y = Conv(s, k)", [2, 3]),
        (f"{UNSQUEEZE_UNLESS_MATRIX} y = Transpose<perm=[1, 0]>(b)", [1]),
    ],
)
def test_squeeze_as_a_branch(tmp_path, consumer, batch_sizes):
    """PyTorch's TorchScript exporter writes this for `x.squeeze(0)` on a dynamic dimension."""
    samples = [{"x": make_random_tensor(size, 2, 4)} for size in batch_sizes]
    weights = {"one": i64([1]), "zero": i64([0]), "flat": i64([-1])}
    weights |= {"w": make_random_tensor(4, 4), "k": make_random_tensor(3, 2, 2)}
    check_targets(
        make_dynamic_case(tmp_path, f"{SQUEEZE} {consumer}", samples, {"x": ["B", 2, 4]}, 17, weights), TARGETS
    )
