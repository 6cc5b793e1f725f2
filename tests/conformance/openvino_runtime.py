"""OpenVINO on the CPU at f32, with otherwise default settings."""

from pathlib import Path

import openvino

from nnx_runtimes.openvino_runtime import COMPILE_CONFIG, CORE
from nnx_runtimes.openvino_runtime import compile_model as compile_openvino_model
from nnx_runtimes.openvino_runtime import load_model as load_openvino

from .cases import Arrays, Runtime
from .isolation import run_isolated

__all__ = ["COMPILE_CONFIG", "CORE", "compile_openvino_model", "load_openvino", "openvino", "run_openvino"]

# Loads the plugin once, and not in every child process.
CORE.get_versions("CPU")


def run_openvino(model: Path, feeds: Arrays, call_count: int = 1) -> Arrays:
    """The outputs of the last call."""
    return run_isolated(lambda: list(map(load_openvino(model), [feeds] * call_count))[-1])


def get_openvino_runtimes() -> list[Runtime]:
    return [run_openvino]
