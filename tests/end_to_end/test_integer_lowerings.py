"""Integer ops that a runtime has no kernel for, on the extreme values of each type."""

import itertools

import numpy as np
import onnx
import pytest

from .support import check_targets, make_onnx_case


def make_operands(dtype):
    """A column and a row of edge values and random ones, which broadcast to every pair."""
    limits = np.iinfo(dtype)
    edges = [0, 1, 2, 7, limits.max, limits.max - 1, limits.max // 2, limits.max // 2 + 1]
    edges += [-1, -2, -7, limits.min, limits.min + 1] * (limits.min < 0)
    generator = np.random.default_rng(0)
    numbers = generator.integers(limits.min, limits.max, 24, dtype) >> generator.integers(0, limits.bits, 24, dtype)
    operands = np.concatenate([np.array(edges, dtype), numbers])
    return operands[:, None], operands[::-1].copy()


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_bitwise_ops_in_tflite(tmp_path, dtype):
    a, b = make_operands(dtype)
    weights = {"mask": np.array(15, dtype), "pattern": np.array([90], dtype)}
    body = """y = BitwiseAnd(a, b) o = BitwiseOr(a, b) x = BitwiseXor(a, b)
        m = BitwiseAnd(mask, a) p = BitwiseOr(a, pattern)"""
    expected = {"y": a & b, "o": a | b, "x": a ^ b, "m": a & dtype(15), "p": a | dtype(90)}
    case = make_onnx_case(tmp_path, body, {"a": a, "b": b}, expected, opset=18, weights=weights, shapes={"a": ["N", 1]})
    check_targets(case, ("tflite",))


def test_bitwise_ops_broadcast_at_high_rank(tmp_path):
    a = np.arange(-24, 24, dtype=np.int64).reshape(2, 1, 3, 2, 4) << 30
    b = np.arange(-12, 12, dtype=np.int64).reshape(2, 3, 1, 4) * 0x123456789
    case = make_onnx_case(tmp_path, "y = BitwiseAnd(a, b)", {"a": a, "b": b}, {"y": a & b}, opset=18)
    check_targets(case, ("tflite",))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64, np.int8, np.int32, np.int64])
def test_shifts(tmp_path, dtype):
    """Signed operands are from opset 28. NumPy treats counts that are out of range as ONNX does."""
    x = make_operands(dtype)[0]
    counts = np.array([*range(67), *make_operands(dtype)[1]], dtype)
    body = 'y = BitShift<direction="LEFT">(x, n) r = BitShift<direction="RIGHT">(x, n)'
    case = make_onnx_case(tmp_path, body, {"x": x, "n": counts}, {"y": x << counts, "r": x >> counts}, opset=28)
    check_targets(case, ("run", "tflite", "saved_model", *["openvino"] * (x.itemsize < 8)))


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_wide_division_in_tflite(tmp_path, dtype):
    a, b = make_operands(dtype)
    # The lowest integer divided by -1 overflows.
    b = b[(b != 0) & (b.astype(np.int64) != -1)]
    quotients = [
        abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in itertools.product(a[:, 0].tolist(), b.tolist())
    ]
    expected = {"y": np.array(quotients, dtype).reshape(len(a), len(b))}
    check_targets(make_onnx_case(tmp_path, "y = Div(a, b)", {"a": a, "b": b}, expected), ("tflite",))


def test_uint64_in_tflite(tmp_path):
    a, b = make_operands(np.uint64)
    body = "y = Add(a, b) p = Mul(a, b) l = Less(a, b) e = Equal(a, b) m = Max(a, b) c = Cast<to=6>(a)"
    expected = {"y": a + b, "p": a * b, "l": a < b, "e": a == b, "m": np.maximum(a, b), "c": a.astype(np.int32)}
    check_targets(make_onnx_case(tmp_path, body, {"a": a, "b": b}, expected), ("tflite",))


@pytest.mark.parametrize(
    ("source", "target"), [("int8", "uint8"), ("uint8", "int8"), ("uint16", "int16"), ("int32", "uint32")]
)
def test_bit_cast_in_openvino(tmp_path, source, target):
    x = make_operands(np.dtype(source).type)[1]
    body = f"y = BitCast<to={onnx.helper.np_dtype_to_tensor_dtype(np.dtype(target))}>(x)"
    check_targets(make_onnx_case(tmp_path, body, {"x": x}, {"y": x.view(target)}, opset=26), ("openvino",))
