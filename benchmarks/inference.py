"""Measures single-threaded inference time of converted models in their runtimes."""

import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import tract
from ai_edge_litert.interpreter import Interpreter

from tests.conformance.cases import Array
from tests.conformance.isolation import run_isolated
from tests.conformance.openvino_runtime import compile_openvino_model

from .checks import make_onnx_feeds, make_tflite_feeds

MIN_TOTAL_SECONDS = 0.8
MIN_RUN_COUNT = 9


FunctionFactory = Callable[[Path, list[Array]], Callable[[], object]]


def make_openvino_function(model: Path, arrays: list[Array]) -> Callable[[], object]:
    """OpenVINO also reads ONNX files."""
    request = compile_openvino_model(model).create_infer_request()
    return lambda: request.infer(arrays, share_inputs=True, share_outputs=True)


def make_inference_function(model: Path, arrays: list[Array]) -> Callable[[], object]:
    if model.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session, feeds = onnxruntime.InferenceSession(model, options), make_onnx_feeds(model, arrays)
        return lambda: session.run(None, feeds)
    if model.suffix == ".xml":
        return make_openvino_function(model, arrays)
    if model.suffix == ".nnef":
        runnable = tract.nnef().with_onnx().load(model).into_runnable()
        return lambda: runnable.run(arrays)
    interpreter = Interpreter(str(model), num_threads=1)
    indices = [port["index"] for port in interpreter.get_input_details()]
    input_tensors = dict(zip(indices, make_tflite_feeds(model, arrays).values(), strict=True))
    for index, array in input_tensors.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()

    def run() -> None:
        for index, array in input_tensors.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()

    return run


def measure_inference_times(
    models: list[Path], arrays: list[Array], make_function: FunctionFactory
) -> dict[Path, float]:
    functions = {}
    for model in models:
        try:
            function = make_function(model, arrays)
            function()
        except Exception:
            continue
        functions[model] = function
    times: dict[Path, list[float]] = {model: [] for model in functions}
    while any(
        len(durations) < MIN_RUN_COUNT or sum(durations) < MIN_TOTAL_SECONDS for durations in list(times.values())[:1]
    ):
        for model, function in functions.items():
            start = time.perf_counter()
            function()
            times[model].append(time.perf_counter() - start)
    return {model: min(durations) for model, durations in times.items()}


def time_inference(
    models: list[Path], arrays: list[Array], make_function: FunctionFactory = make_inference_function
) -> dict[Path, float]:
    """Returns the minimum time over interleaved runs, for each model that the runtime can load."""
    return run_isolated(lambda: measure_inference_times(models, arrays, make_function))
