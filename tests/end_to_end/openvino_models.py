"""Builds small IR files with OpenVINO, which also computes their expected outputs."""

import numpy as np

from ..conformance.cases import Case
from ..conformance.openvino_runtime import openvino, run_openvino

ops = openvino.opset13


class ModelInput:
    """A model input; a bare array is a constant. In `shape`, -1 is a dynamic dimension."""

    def __init__(self, array, shape=None):
        self.array, self.shape = array, array.shape if shape is None else shape


def make_layer(layer_type, opset, inputs, **attributes):
    sources = [ops.constant(item).output(0) if isinstance(item, np.ndarray) else item.output(0) for item in inputs]
    return openvino.utils.node_factory.NodeFactory(f"opset{opset}").create(layer_type, sources, attributes)


def write_openvino(directory, build_model, inputs, compress_to_fp16=False):
    """`build_model` maps the inputs to a layer or a list of outputs. The ports are x0, x1, ... and y0, y1, ..."""
    operands = [
        ops.parameter(list(item.shape), item.array.dtype) if isinstance(item, ModelInput) else item for item in inputs
    ]
    parameters = [item for item in operands if not isinstance(item, np.ndarray)]
    result = build_model(*operands)
    outputs = result if isinstance(result, list) else result.outputs()
    for prefix, ports in (("x", [item.output(0) for item in parameters]), ("y", outputs)):
        for index, port in enumerate(ports):
            port.set_names({f"{prefix}{index}"})
    openvino.save_model(
        openvino.Model(outputs, parameters), directory / "source.xml", compress_to_fp16=compress_to_fp16
    )
    input_arrays = [item.array for item in inputs if isinstance(item, ModelInput)]
    return directory / "source.xml", {f"x{index}": array for index, array in enumerate(input_arrays)}


def make_openvino_case(directory, build_model, *inputs, expected=None, tags=(), compress_to_fp16=False):
    """OpenVINO computes the expected outputs. They must match `expected` if it is provided."""
    path, feeds = write_openvino(directory, build_model, inputs, compress_to_fp16)
    actual = run_openvino(path, feeds)
    if expected is not None:
        np.testing.assert_allclose(actual["y0"], expected, rtol=1e-3)
    return Case("source", path, [(feeds, actual)], set(tags))
