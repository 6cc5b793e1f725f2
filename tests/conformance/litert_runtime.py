"""LiteRT's interpreter, and TFLite Micro's."""

from functools import partial
from pathlib import Path

from nnx_runtimes import litert_runtime, micro_runtime
from nnx_runtimes.program import Program

from .cases import Arrays, Runtime
from .isolation import run_isolated
from .profiles import get_profile

load_tflite_micro = micro_runtime.load_model


def load_tflite(model: Path, xnnpack: bool = True) -> Program:
    return litert_runtime.load_model(model, xnnpack, thread_count=1)


def run_tflite(model: Path, feeds: Arrays, xnnpack: bool = True) -> Arrays:
    return run_isolated(lambda: load_tflite(model, xnnpack)(feeds))


def run_tflite_micro(model: Path, feeds: Arrays) -> Arrays:
    return run_isolated(lambda: load_tflite_micro(model)(feeds))


def get_tflite_runtimes(options: list[str]) -> list[Runtime]:
    """The runtime configurations in which a model converted with `options` must pass."""
    if get_profile(options) == "micro":
        return [run_tflite_micro]
    return [run_tflite, partial(run_tflite, xnnpack=False)]
