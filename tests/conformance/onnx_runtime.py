"""ONNX Runtime, and ONNX's reference evaluator."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from nnx_runtimes.onnx_runtime import create_session, load_model
from nnx_runtimes.program import Program

from .cases import Arrays
from .isolation import run_isolated

onnxruntime.set_default_logger_severity(4)


def create_onnx_session(model: Path | bytes, optimize: bool = False) -> onnxruntime.InferenceSession:
    """With `optimize`, the graph optimizations are at their default level."""
    return create_session(model, optimize, thread_count=1)


def load_onnx(model: Path, optimize: bool = False) -> Program:
    return load_model(model, optimize, thread_count=1)


def run_onnx_runtime(model: Path, feeds: Arrays, optimize: bool = False) -> Arrays:
    # The optimizer aborts on some models.
    return run_isolated(lambda: load_onnx(model, True)(feeds)) if optimize else load_onnx(model)(feeds)


def run_onnx_reference(model: Path, feeds: Arrays) -> Arrays:
    evaluator = ReferenceEvaluator(onnx.load(model))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = evaluator.run(None, feeds)
    return {name: np.asarray(array) for name, array in zip(evaluator.output_names, results, strict=True)}
