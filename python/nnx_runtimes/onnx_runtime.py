"""ONNX Runtime on the CPU."""

from pathlib import Path

import onnxruntime

from .program import Program


def create_session(model: Path | bytes, optimize: bool = True, thread_count: int = 0) -> onnxruntime.InferenceSession:
    """The default arguments are the runtime's default settings."""
    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = thread_count
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load_model(model: Path, optimize: bool = True, thread_count: int = 0) -> Program:
    session = create_session(model, optimize, thread_count)
    output_names = [port.name for port in session.get_outputs()]
    return Program(
        [port.name for port in session.get_inputs()],
        lambda feeds: dict(zip(output_names, session.run(None, feeds), strict=True)),
    )
