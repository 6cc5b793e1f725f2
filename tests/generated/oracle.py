"""Evaluates one ONNX node, and models how far a correct runtime may be from that result."""

import warnings
from functools import lru_cache

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as MissingKernel

from ..conformance.onnx_runtime import create_onnx_session

EXACT_OPS = set(
    """Abs ArgMax ArgMin Cast Ceil Clip Compress Concat ConstantOfShape DepthToSpace Expand Flatten Floor Gather
    GatherElements GatherND GlobalMaxPool Hardmax Identity Max MaxPool Min Mod Neg OneHot Pad ReduceMax ReduceMin Relu
    Reshape ReverseSequence Round Sign Slice SpaceToDepth Split Squeeze ThresholdedRelu Tile TopK Transpose Trilu
    Unsqueeze Where""".split()  # noqa: SIM905
)
CORRECTLY_ROUNDED_OPS = {"Add", "Sub", "Mul", "Div", "Range", "DequantizeLinear"}
RELATIVELY_ACCURATE_OPS = {"Exp", "Sqrt", "Reciprocal", "Pow", "LeakyRelu", "PRelu", "Softplus", "ReduceProd"}
REFERENCE_OPS = EXACT_OPS | CORRECTLY_ROUNDED_OPS | {"Equal", "Less", "Greater", "ReduceSum", "CumSum", "MatMul", "Exp"}
REFERENCE_OPS -= {"GlobalMaxPool", "MaxPool"}
"""The ops for which the reference evaluator is trusted, where ONNX Runtime has no kernel for a type."""


class RejectedError(Exception):
    """The node is invalid, or has no well-defined result on these inputs."""


@lru_cache(maxsize=4096)
def load_node(serialized_model, op_type):
    try:
        return create_onnx_session(serialized_model)
    except MissingKernel:
        return ReferenceEvaluator(onnx.load_from_string(serialized_model)) if op_type in REFERENCE_OPS else None
    except Exception:
        return None


def evaluate_node(node, opset, feed_sets):
    """The node's outputs for each dictionary of inputs."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feed_sets[0].items()
    ]
    graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    session = load_node(model.SerializeToString(), node.op_type)
    if session is None:
        raise RejectedError
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = [[np.asarray(array) for array in session.run(None, feeds)] for feeds in feed_sets]
    except Exception:
        raise RejectedError from None
    return results, isinstance(session, onnxruntime.InferenceSession)


def get_max_magnitude(array):
    numbers = np.abs(array.astype(np.float64))
    return float(numbers[np.isfinite(numbers)].max(initial=0))


def get_error_bound(op_type, inputs, output):
    """The absolute error that a correct kernel may have in each element of a float output."""
    if op_type in EXACT_OPS:
        return 0
    numbers = np.nan_to_num(np.abs(output.astype(np.float64)), posinf=0)
    is_half = output.dtype == np.float16
    if op_type in CORRECTLY_ROUNDED_OPS:
        # A result with few significant bits is exact, so that ties reach the ops after it.
        return np.where((numbers * 16 % 1 == 0) & (numbers < 64), 0, numbers * (1e-3 if is_half else 3e-7))
    # A runtime may keep a float16 result in float32, where it does not underflow.
    bound = numbers * 1e-3 + np.finfo(np.float16).smallest_subnormal if is_half else numbers * 3e-6
    if op_type in RELATIVELY_ACCURATE_OPS:
        return bound
    scale = max(1, *(get_max_magnitude(array) for array in [output, *inputs] if array.dtype.kind == "f"))
    return bound + scale * (3e-4 if is_half else 5e-7)


def is_stable(nominal, perturbed, tags):
    """Whether permitted errors in the inputs move a result by far less than the tolerance."""
    if nominal.shape != perturbed.shape:
        return False
    if np.array_equal(nominal, perturbed, equal_nan=nominal.dtype.kind == "f"):
        return True
    expected, actual = nominal.astype(np.float64), perturbed.astype(np.float64)
    if nominal.dtype.kind != "f":
        return "quantized" in tags and np.abs(expected - actual).max() <= 1
    if "quantized" in tags:
        return np.linalg.norm(expected - actual) <= 0.015 * np.linalg.norm(expected)
    tolerance = 3e-3 if "fp16" in tags else 2e-4
    return np.allclose(actual, expected, tolerance, tolerance / 10 * get_max_magnitude(nominal), equal_nan=True)
