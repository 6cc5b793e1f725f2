"""Checks converted models in their runtimes. Ports are matched by position, because tools rename them."""

import json
import os
from pathlib import Path

import nnef
import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter

from tests.conformance.caffe_runtimes import run_in_caffe_framework
from tests.conformance.cases import Array, Arrays, Case
from tests.conformance.isolation import run_isolated
from tests.conformance.litert_runtime import run_tflite
from tests.conformance.nnef_runtime import run_nnef, run_nnef_in_tract
from tests.conformance.onnx_runtime import run_onnx_runtime
from tests.conformance.openvino_runtime import CORE, run_openvino
from tests.conformance.runner import run_nnx
from tests.conformance.tensorflow_runtime import run_graph, run_saved_model
from tests.conformance.tolerance import describe_mismatch


def make_onnx_feeds(model: Path, arrays: list[Array]) -> Arrays:
    ports = onnx.load(model, load_external_data=False).graph.input
    return {port.name: array for port, array in zip(ports, arrays, strict=False)}


def make_tflite_feeds(model: Path, arrays: list[Array]) -> Arrays:
    """Transposes NCHW images to NHWC where the model's input shape requires it."""
    return {
        port["name"]: (
            array.transpose(0, 2, 3, 1) if array.ndim == 4 and port["shape"][1] != array.shape[1] else array
        ).astype(port["dtype"], order="C")
        for port, array in zip(Interpreter(str(model)).get_input_details(), arrays, strict=True)
    }


def make_openvino_feeds(model: Path, arrays: list[Array]) -> Arrays:
    return {port.any_name: array for port, array in zip(CORE.read_model(model).inputs, arrays, strict=True)}


def make_tensorflow_feeds(model: Path, arrays: list[Array]) -> Arrays:
    ports = json.loads(run_nnx("inspect", model, "--json"))["inputs"]
    return {port["name"]: array for port, array in zip(ports, arrays, strict=True)}


def run_nnef_model(model: Path, arrays: list[Array]) -> list[Array]:
    if "tract_" in (model / "graph.nnef").read_text():
        return run_nnef_in_tract(model, arrays)
    names = nnef.parse_file(str(model / "graph.nnef")).inputs
    return list(run_nnef(model, dict(zip(names, arrays, strict=True))).values())


def run_mnn_model(model: Path, feeds: Arrays, output_names: list[str]) -> list[Array]:
    """Call this in a child process: it redirects stdout, so that MNN's log stays out of the tables."""
    os.dup2(2, 1)
    from MNN import expr, nn

    network = nn.load_module_from_file(str(model), list(feeds), output_names)
    input_tensors = [
        expr.const(
            array.astype(np.float32 if is_float else np.int32),
            array.shape,
            expr.NCHW,
            expr.float if is_float else expr.int,
        )
        for array in feeds.values()
        for is_float in [array.dtype.kind == "f"]
    ]
    return [np.array(expr.convert(result, expr.NCHW).read()) for result in network.forward(input_tensors)]


def run_model(model: Path, case: Case) -> list[Array]:
    feeds, expected = case.samples[0]
    arrays = list(feeds.values())
    match model.suffix:
        case ".nnef":
            return run_nnef_model(model, arrays)
        case ".mnn":
            return run_isolated(lambda: run_mnn_model(model, feeds, list(expected)))
        case ".onnx":
            results = run_onnx_runtime(model, make_onnx_feeds(model, arrays))
        case ".tflite":
            results = run_tflite(model, make_tflite_feeds(model, arrays))
        case ".xml":
            results = run_openvino(model, make_openvino_feeds(model, arrays))
        case ".pb":
            results = run_graph(model, make_tensorflow_feeds(model, arrays))
        case ".saved_model":
            results = run_saved_model(model, feeds, list(expected))
        case ".caffe2":
            names = json.loads((model / "value_info.json").read_text())
            results = run_in_caffe_framework("caffe2", model, dict(zip(names, arrays, strict=True)))
        case _:
            results = run_in_caffe_framework("caffe", model, feeds)
    return list(results.values())


def is_within_tolerance(model: Path, case: Case, tags: frozenset[str] = frozenset()) -> bool:
    try:
        pairs = list(zip(run_model(model, case), case.samples[0][1].values(), strict=True))
    except Exception:
        return False
    return not any(describe_mismatch(actual, expected, set(tags), check_bit_width=False) for actual, expected in pairs)
