"""What runtime verification asks of a worker process. Each request imports only the runtime that it needs."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .program import Array, Arrays, Program

MAX_TIMED_CALL_COUNT = 20
MAX_TIMED_SECONDS = 0.5


class Runtime(NamedTuple):
    name: str
    distribution: str
    """What pip installs."""


TFLITE_MICRO = Runtime("TFLite Micro", "tflite-micro ai-edge-litert")
TENSORFLOW = Runtime("TensorFlow", "tensorflow")
RUNTIME_BY_FORMAT = {
    "onnx": Runtime("ONNX Runtime", "onnxruntime"),
    "tflite": Runtime("LiteRT", "ai-edge-litert"),
    "openvino": Runtime("OpenVINO", "openvino"),
    "pytorch": Runtime("PyTorch", "torch"),
    "tensorflow": TENSORFLOW,
    "saved_model": TENSORFLOW,
}


@dataclass(frozen=True)
class Request:
    format: str
    path: Path
    options: dict[str, str]
    """The options with which nnx has read or written the file, such as `signature`."""
    feeds: Arrays
    output_names: list[str]
    has_cut_inputs: bool
    """Whether `feeds` names intermediate tensors, which only PyTorch and a GraphDef allow."""
    has_cut_outputs: bool
    """The same for `output_names`."""

    def find_runtime(self) -> Runtime | None:
        is_micro = self.format == "tflite" and self.options.get("profile") == "micro"
        return TFLITE_MICRO if is_micro else RUNTIME_BY_FORMAT.get(self.format)


def load_program(request: Request) -> Program:
    path, signature = request.path, request.options.get("signature", "")
    if request.format == "onnx":
        from . import onnx_runtime

        return onnx_runtime.load_model(path)
    if request.find_runtime() == TFLITE_MICRO:
        from . import micro_runtime

        return micro_runtime.load_model(path)
    if request.format == "tflite":
        from . import litert_runtime

        return litert_runtime.load_signature(path, signature) if signature else litert_runtime.load_model(path)
    if request.format == "openvino":
        from . import openvino_runtime

        return openvino_runtime.load_model(path, request.options.get("weights", ""))
    if request.format == "pytorch":
        from . import pytorch_runtime

        return pytorch_runtime.load_model(path, request.output_names if request.has_cut_outputs else None)
    from . import tensorflow_runtime

    if request.format == "saved_model":
        return tensorflow_runtime.load_saved_model(path, signature)
    return tensorflow_runtime.load_graph(path, request.output_names)


def match_names(arrays: Arrays, names: list[str]) -> list[Array]:
    """Selects by name or, where nnx and the runtime name the ports differently, by position."""
    if all(name in arrays for name in names):
        return [arrays[name] for name in names]
    if len(arrays) != len(names):
        raise ValueError(f"the ports {list(arrays)} do not match the ports {names}")
    return list(arrays.values())


def bind_feeds(program: Program, request: Request) -> Arrays:
    if request.has_cut_inputs or request.has_cut_outputs or request.format == "tensorflow":
        return request.feeds
    return dict(zip(program.input_names, match_names(request.feeds, program.input_names), strict=True))


def run_model(request: Request) -> list[Array]:
    """Loads the model for each request, so that its state is the initial one."""
    program = load_program(request)
    return match_names(program.run(bind_feeds(program, request)), request.output_names)


def measure_latency(request: Request) -> float:
    """The median duration in seconds of the calls after the first."""
    program = load_program(request)
    feeds = bind_feeds(program, request)
    program.run(feeds)
    durations: list[float] = []
    while len(durations) < MAX_TIMED_CALL_COUNT and sum(durations) < MAX_TIMED_SECONDS:
        start = time.perf_counter()
        program.run(feeds)
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)
