"""The kernel tables match the runtimes, and ops above their maximum rank are reshaped."""

import subprocess
import sys
from pathlib import Path

import pytest

from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("runtime", ["litert", "micro"])
def test_table_agrees_with_runtime(runtime):
    header = subprocess.check_output([sys.executable, "-m", "tools.tflite_kernels", runtime], cwd=ROOT, text=True)
    assert header == (ROOT / "include/nnx/formats/tflite/kernels" / f"{runtime}.hpp").read_text()


CONSTANTS = {
    "w": make_random_tensor(2, 3),
    "axes": i64([1, 2, -2]),
    "axis": i64(2),
    "starts": i64([1, 0, -1]),
    "ends": i64([9, 1, -9]),
    "steps": i64([1, 1, -1]),
    "pads": i64([1, 0, 0, 0, 1, 1]),
    "repeats": i64([1, 2, 1, 1, 1, 1, 1, 2, 1]),
    "indices": i64([[1, 0], [0, -1]]),
    "one": i64([1]),
    "half": f32(0.5),
}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "t = Transpose<perm=[0,1,2,3,4,5,6,8,7]>(x) y = MatMul(x, t)",
        "y = Transpose(x)",
        "y = ReduceSum(x, axes)",
        "y = ReduceMean<keepdims=0>(x, axes)",
        "y = ReduceMax(x, axes)",
        "i = Cast<to=6>(x) y = ReduceMean(i, axes)",
        "y = Softmax<axis=2>(x)",
        "y = CumSum(x, axis)",
        "y = ArgMax<axis=2, keepdims=0>(x)",
        "y, i = TopK<axis=2>(x, one)",
        "y = Slice(x, starts, ends, axes, steps)",
        "y = Pad(x, pads, half, axes)",
        "y = Tile(x, repeats)",
        "y = Gather<axis=2>(x, indices)",
        "n = Neg(x) y = Concat<axis=2>(x, n)",
        "y, z = Split<axis=2, num_outputs=2>(x)",
        "n = Neg(x) c = Greater(x, half) y = Where(c, x, n)",
    ],
)
def test_rank_9(tmp_path, body, is_dynamic):
    x = make_random_tensor(2, 3, 2, 1, 2, 3, 2, 3, 2) * 5
    shapes = {"x": ["n", *x.shape[1:]]} if is_dynamic else {}

    check_targets(make_onnx_case(tmp_path, body, {"x": x}, weights=CONSTANTS, shapes=shapes, opset=18), ["tflite"])


@pytest.mark.parametrize("batch", [2, "n"])
def test_product_that_broadcasts_at_rank_7(tmp_path, batch):
    feeds = {"x": make_random_tensor(2, 1, 2, 1, 2, 3, 2), "z": make_random_tensor(3, 1, 2, 1, 2, 4)}
    check_targets(
        make_onnx_case(tmp_path, "y = MatMul(x, z)", feeds, shapes={"x": [batch, 1, 2, 1, 2, 3, 2]}), ["tflite"]
    )
