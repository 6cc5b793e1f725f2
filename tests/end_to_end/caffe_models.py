"""Builds small Caffe and Caffe2 models from text, with expected outputs from the frameworks."""

import json
import re

import numpy as np
import pytest

from ..conformance.caffe_runtimes import is_runtime_missing, run_in_caffe_framework
from ..conformance.cases import Case

needs_caffe = pytest.mark.skipif(is_runtime_missing("caffe"), reason="tools/setup_caffe has not installed Caffe")
needs_caffe2 = pytest.mark.skipif(is_runtime_missing("caffe2"), reason="tools/setup_caffe has not installed Caffe2")
DATA_TYPES = {"float32": 1, "int32": 2, "bool": 5, "uint8": 6, "int64": 10}


def format_caffe_layer(type_name, parameters="", bottoms="x", tops="y", blobs=(), name=None):
    ports = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    fields = [f"blobs {{ shape {{ dim: {list(blob.shape)} }} data: {blob.ravel().tolist()} }}" for blob in blobs]
    body = " ".join([*ports, parameters, *fields])
    return f'layer {{ name: "{name or type_name + tops}" type: "{type_name}" {body} }}\n'


def write_prototxt(directory, body, feeds):
    path = directory / "source.prototxt"
    # With V0 layers, Caffe accepts only input_dim.
    shape_format = "input_dim: {}" if all(array.ndim == 4 for array in feeds.values()) else "input_shape {{ dim: {} }}"
    inputs = [f'input: "{name}" {shape_format.format(list(array.shape))}\n' for name, array in feeds.items()]
    path.write_text("".join(inputs) + body)
    return path


def make_caffe_case(directory, body, feeds, expected=None):
    """Without `expected`, Caffe generates random weights and computes the expected outputs."""
    path = write_prototxt(directory, body, feeds)
    return Case("source", path, [(feeds, expected or run_in_caffe_framework("caffe", path, feeds, train=True))])


def format_caffe2_op(type_name, inputs="x", outputs="y", **arguments):
    def format_argument(value):
        if isinstance(value, str):
            return f"n {{ {value} }}" if value.startswith("op {") else f's: "{value}"'
        if isinstance(value, list):
            return f"{'floats' if value and isinstance(value[0], float) else 'ints'}: {value}"
        return f"{'f' if isinstance(value, float) else 'i'}: {value}"

    ports = [f'input: "{blob}"' for blob in inputs.split()] + [f'output: "{blob}"' for blob in outputs.split()]
    fields = [f'arg {{ name: "{name}" {format_argument(value)} }}' for name, value in arguments.items()]
    return f'op {{ type: "{type_name}" {" ".join(ports + fields)} }}\n'


def format_fill_op(name, array, scale=None, zero_point=0):
    values = array.ravel().tolist()
    if scale is None:
        type_name = {"float32": "", "int32": "Int", "int64": "Int64"}[array.dtype.name]
        return format_caffe2_op(f"GivenTensor{type_name}Fill", "", name, shape=list(array.shape), values=values)
    if array.dtype == np.uint8:
        values = "".join(f"\\{byte:03o}" for byte in values)
    type_name = "Int8GivenTensorFill" if array.dtype == np.uint8 else "Int8GivenIntTensorFill"
    return format_caffe2_op(
        type_name, "", name, shape=list(array.shape), values=values, Y_scale=scale, Y_zero_point=zero_point
    )


def write_caffe2(directory, body, feeds, init=""):
    """The outputs are the blobs whose names start with y."""
    path = directory / "source.caffe2"
    path.mkdir()
    outputs = dict.fromkeys(re.findall(r'output: "(y\w*)"', body))
    (path / "predict_net.pbtxt").write_text(body + "".join(f'external_output: "{name}"\n' for name in outputs))
    (path / "init_net.pbtxt").write_text(init)
    description = {name: [DATA_TYPES[array.dtype.name], array.shape] for name, array in feeds.items()}
    (path / "value_info.json").write_text(json.dumps(description))
    return path


def make_caffe2_case(directory, body, feeds, init=""):
    path = write_caffe2(directory, body, feeds, init)
    return Case("source", path, [(feeds, run_in_caffe_framework("caffe2", path, feeds))])


def list_layer_types(path):
    return [type_name for type_name in re.findall(r'\n  type: "(\w+)"', path.read_text()) if type_name != "Input"]
