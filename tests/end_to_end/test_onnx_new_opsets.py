"""Opsets 28 and later. The pinned onnx package predates them, so the expected values are from their specification."""

import numpy as np
import onnx
import pytest

from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.runner import find_mismatch
from .support import check_targets, f32, i64, make_onnx_case, make_random_tensor, run_nnx

X = make_random_tensor(2, 3, 4)
Z = make_random_tensor(2, 3, 4, seed=1)
W = make_random_tensor(3, 5, 4)
TINY = f32([1e-8, -1e-8, 3e-9])
EXTREME = f32([[-np.inf, -np.inf, -200, 0, 200], [1, 2, 3, -np.inf, 4]])
GROUPS = i64([[0, 2], [1, 1], [2, 0]])
IMAGE = make_random_tensor(1, 2, 4, 6)
PADDED = np.pad(X, [(0, 0), (0, 0), (2, 0)])


def u8(values):
    return np.array(values, np.uint8)


# fmt: off
CASES = {
    "SwiGLU": ("SwiGLU<alpha=2.0>(x, z)", {"x": X, "z": Z}, X / (1 + np.exp(-2 * X)) * Z),
    "GeGLU": ('GeGLU<approximate="tanh">(x, z)', {"x": X, "z": Z}, X / 2 * (1 + np.tanh(0.7978846 * (X + 0.044715 * X**3))) * Z),
    "Expm1": ("Expm1(x)", {"x": TINY}, np.expm1(TINY)),
    "Log1p": ("Log1p(x)", {"x": TINY}, np.log1p(TINY)),
    "LogCumSumExp": ("LogCumSumExp<axis=-1>(x)", {"x": EXTREME}, np.logaddexp.accumulate(EXTREME, 1)),
    "GroupedMatMul": ("GroupedMatMul<transB=1>(x, w, g, b)", {"x": X[0], "w": W, "g": GROUPS, "b": W[..., 0]}, np.einsum("mk,msnk->msn", X[0], W[GROUPS]) + W[GROUPS][..., 0]),
    "Gemm of rank 3": ("Gemm<alpha=2.0, transB=1>(x, w, b)", {"x": X, "w": W[0], "b": W[1, :, 0]}, 2 * X @ W[0].T + W[1, :, 0]),
    "Gemm of a vector": ("Gemm<transA=1, transB=1>(x, w)", {"x": X[0, 0], "w": W[0]}, W[0] @ X[0, 0]),
    "Mod": ("Mod(x, z)", {"x": f32([-5.5, 5.5, 1]), "z": f32([2, -2, 4])}, f32([0.5, -0.5, 1])),
    "SpaceToDepth": ('SpaceToDepth<blocksize=2, mode="CRD">(x)', {"x": IMAGE}, IMAGE.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 8, 2, 3)),
    "ScatterElements": ('ScatterElements<reduction="mean">(x, i, u)', {"x": f32([1, 2, 3, 4]), "i": i64([0, 1, 0, 1, 2, 1]), "u": f32([1, 2, 3, 4, 5, 6])}, f32([5 / 3, 3.5, 4, 4])),
    "ScatterND": ('ScatterND<reduction="mean">(x, i, u)', {"x": np.int8([[-100, 2], [3, 4]]), "i": np.int32([[0], [0]]), "u": np.int8([[-100, 4], [-101, 7]])}, np.int8([[-101, 4], [3, 4]])),
    "MeanVarianceNormalization": ("MeanVarianceNormalization<axes=[2], epsilon=0.5>(x)", {"x": X}, (X - X.mean(2, keepdims=True)) / (X.std(2, keepdims=True) + 0.5)),
    "CausalConvWithState": ("CausalConvWithState<dilation=2>(x, w)", {"x": X, "w": W[:, :1, :2]}, PADDED[..., :4] * W[:, :1, 0] + PADDED[..., 2:] * W[:, :1, 1]),
    "HammingWindow": ("HammingWindow<periodic=0>(n)", {"n": i64(6)}, f32(np.hamming(6))),
    "Pack bits": ("Pack<bits=5, axis=0>(x)", {"x": u8([[1, 31], [2, 0], [3, 16]])}, u8([[65, 31], [12, 64]])),
    "Pack radix": ("Pack<radix=3, group_size=5>(x)", {"x": u8([0, 1, 2, 0, 1, 1, 2])}, u8([102, 7])),
    "Unpack": ("Unpack<bits=3>(x, n)", {"x": u8([136, 198, 250]), "n": i64(7)}, u8(range(7))),
}
# fmt: on


def get_opset(path):
    return next(entry.version for entry in onnx.load(path).opset_import if not entry.domain)


def check_default_onnx_output(case):
    """The pinned onnx.checker rejects IR version 14, so only ONNX Runtime checks the output."""
    path = case.model.parent / "out.onnx"
    run_nnx("convert", case.model, path)
    for feeds, expected in case.samples:
        assert find_mismatch(run_onnx_runtime(path, feeds), expected, set()) is None
    return path


@pytest.mark.parametrize("name", CASES)
def test_new_op(tmp_path, name):
    expression, feeds, expected = CASES[name]
    feeds = {key: array.copy() for key, array in feeds.items()}
    case = make_onnx_case(tmp_path, f"y = {expression}", feeds, {"y": expected}, opset=29)
    check_targets(case, ("run", "tflite", "openvino"))
    assert get_opset(check_default_onnx_output(case)) == 28


def test_quantized_model_gets_an_opset_with_its_kernels(tmp_path):
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    weights = {"s": f32(0.5), "z": u8(10)}
    case = make_onnx_case(tmp_path, body, {"x": f32([0.6, -1.1])}, {"y": f32([0.5, -1])}, opset=28, weights=weights)
    assert get_opset(check_default_onnx_output(case)) == 27


def test_requested_opset_keeps_its_ops(tmp_path):
    case = make_onnx_case(tmp_path, "y = Expm1(x)", {"x": X}, {"y": X}, opset=29)
    run_nnx("convert", case.model, tmp_path / "out.onnx", "--opset", 29)
    model = onnx.load(tmp_path / "out.onnx")
    assert (model.ir_version, [node.op_type for node in model.graph.node]) == (14, ["Expm1"])


def test_unknown_opset(tmp_path):
    case = make_onnx_case(tmp_path, "y = Relu(x)", {"x": X}, {"y": np.maximum(X, 0)}, opset=35)
    check_targets(case, ("run", "tflite"))
    check_default_onnx_output(case)
    assert "opset 35 is newer than nnx" in run_nnx("convert", case.model, tmp_path / "out.tflite")


@pytest.mark.parametrize(
    ("body", "cause"), [("y = Softmax(x, x)", "2 inputs in opset 35"), ("y = Relu<cap=1>(x)", "cap=1")]
)
def test_changed_op_of_an_unknown_opset(tmp_path, body, cause):
    case = make_onnx_case(tmp_path, body, {"x": X}, {"y": X}, opset=35)
    assert cause in run_nnx("convert", case.model, tmp_path / "out.tflite", status=1)
    run_nnx("convert", case.model, tmp_path / "out.onnx")
    assert get_opset(tmp_path / "out.onnx") == 35


@pytest.mark.parametrize(
    ("data_type", "expected"), [(27, [0.125, 1, 7.5, -7.5, -0.875]), (28, [0.0625, 0.5, 28, -28, -0.4375])]
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_float6_weights(tmp_path, data_type, expected, is_packed):
    codes = [1, 8, 31, 63, 39]
    case = make_onnx_case(
        tmp_path, "c = Cast<to=1>(w) y = Mul(x, c)", {"x": f32([1] * 5)}, {"y": f32(expected)}, opset=28
    )
    model = onnx.load(case.model)
    weights = model.graph.initializer.add(name="w", data_type=data_type, dims=[5])
    if is_packed:
        weights.raw_data = sum(code << (6 * index) for index, code in enumerate(codes)).to_bytes(4, "little")
    else:
        weights.int32_data.extend(codes)
    onnx.save(model, case.model)
    check_targets(case, ("run", "tflite", "openvino"))
    check_default_onnx_output(case)
