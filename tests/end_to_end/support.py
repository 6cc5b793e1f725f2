"""Builds small models from text, and checks their conversions in the target runtimes."""

import subprocess

import nnef
import numpy as np
import onnx
from onnx import numpy_helper

from ..conformance.cases import Case
from ..conformance.nnef_runtime import NNEF_EXECUTORS, run_nnef
from ..conformance.onnx_runtime import run_onnx_runtime
from ..conformance.runner import NNX, check_conformance


def f32(values, *shape):
    array = np.array(values, np.float32)
    return array.reshape(shape) if shape else array


def i64(values):
    return np.array(values, np.int64)


def make_random_tensor(*shape, seed=0):
    return np.array(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def run_nnx(*arguments, status=0, **options):
    """Checks that the exit status is `status`, and returns stdout followed by stderr."""
    process = subprocess.run(
        [NNX, *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False, **options
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def make_value_info(name, array, shape=None):
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), shape or array.shape
    )


def make_onnx_model(body, feeds, outputs, opset=17, weights=None, shapes=None, functions=""):
    """`body` is in ONNX's text syntax. The ports take their types from the arrays, and may take other `shapes`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} g () => () {{ {body} }} {functions}")
    model.graph.input.extend(make_value_info(name, array, (shapes or {}).get(name)) for name, array in feeds.items())
    model.graph.output.extend(make_value_info(name, array, (shapes or {}).get(name)) for name, array in outputs.items())
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
    return model


def make_onnx_case(directory, body, feeds, expected=None, **model_options):
    """`expected` maps output names to arrays, or lists names (default `y`) for ONNX Runtime to compute."""
    path = directory / "source.onnx"
    if not isinstance(expected, dict):
        probe = make_onnx_model(body, feeds, {}, **model_options)
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in expected or ["y"])
        onnx.save(probe, path)
        expected = run_onnx_runtime(path, feeds)
    onnx.save(make_onnx_model(body, feeds, expected, **model_options), path)
    return Case("source", path, [(feeds, expected)])


def write_nnef(directory, body, feeds, outputs, weights=None):
    path = directory / "source.nnef"
    path.mkdir()
    kinds = {"f": "scalar", "i": "integer", "b": "logical"}
    lines = [
        f"{name} = external<{kinds[array.dtype.kind]}>(shape = {list(array.shape)});" for name, array in feeds.items()
    ]
    for name, array in (weights or {}).items():
        lines.append(f"{name} = variable<{kinds[array.dtype.kind]}>(shape = {list(array.shape)}, label = '{name}');")
        with (path / f"{name}.dat").open("wb") as file:
            nnef.write_tensor(file, array)
    header = "version 1.0;\nextension KHR_enable_operator_expressions;\n"
    header += f"graph g({', '.join(feeds)}) -> ({', '.join(outputs)})"
    (path / "graph.nnef").write_text("\n".join([header, "{", *lines, body, "}\n"]))
    return path


def make_nnef_case(directory, body, feeds, expected=None, weights=None, executors=NNEF_EXECUTORS):
    """Without `expected`, an NNEF executor computes the expected output `y`."""
    path = write_nnef(directory, body, feeds, expected or ["y"], weights)
    if expected is None:
        expected = run_nnef(path, feeds, executors)
        expected = {
            name: array.astype(np.int32) if array.dtype.kind == "i" else array for name, array in expected.items()
        }
    return Case("source", path, [(feeds, expected)])


def check_targets(case, targets=("run", "onnx", "nnef", "tflite"), options=(), allow_unsupported=()):
    for target in targets:
        outcome = check_conformance(case, target, case.model.parent, [str(option) for option in options])
        assert outcome.kind == "right" or (outcome.kind == "refused" and target in allow_unsupported), (
            f"{target} {options}: {outcome}"
        )


def list_op_types(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]
