"""Builds small QDQ models, and inspects their TFLite conversions."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .support import f32, make_onnx_case
from .tflite_models import list_op_names, load_tflite_model


class QdqModel:
    """Its ports are integers: an input `NAME` is fed as `NAME_q`, and the output is `y`."""

    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.lines, self.feeds, self.constants = [], {}, {}

    def add(self, line, **constants):
        self.lines.append(line)
        self.constants |= constants

    def add_quantization_parameters(self, name, max_magnitude):
        """Covers about ±`max_magnitude`, with an off-center zero point where TFLite supports one."""
        limits = np.iinfo(self.dtype)
        zero_point = 0 if self.dtype == np.int16 else (limits.min + limits.max) // 2 - 7
        self.constants |= {
            f"{name}_s": f32(2 * max_magnitude / (limits.max - limits.min)),
            f"{name}_z": np.array(zero_point, self.dtype),
        }
        return self.constants[f"{name}_s"], zero_point

    def add_input(self, name, array, max_magnitude):
        scale, zero_point = self.add_quantization_parameters(name, max_magnitude)
        limits = np.iinfo(self.dtype)
        self.feeds[f"{name}_q"] = np.clip(np.round(array / scale) + zero_point, limits.min, limits.max).astype(
            self.dtype
        )
        self.add(f"{name} = DequantizeLinear({name}_q, {name}_s, {name}_z)")
        return scale

    def add_quantized_constant(self, name, quantized, scale, zero_point, axis):
        constants = {
            f"{name}_q": quantized,
            f"{name}_s": f32(scale),
            f"{name}_z": np.full(np.shape(scale), zero_point, quantized.dtype),
        }
        self.add(f"{name} = DequantizeLinear<axis={axis}>({name}_q, {name}_s, {name}_z)", **constants)

    def add_weights(self, name, array, axis, unsigned=False):
        reduced_axes = tuple(item for item in range(array.ndim) if item != axis)
        scale = np.abs(array).max(reduced_axes, keepdims=True) / 127
        quantized = (np.round(array / scale) + 128 * unsigned).astype(np.uint8 if unsigned else np.int8)
        self.add_quantized_constant(name, quantized, scale.squeeze(reduced_axes), 128 * unsigned, axis or 0)
        return scale.squeeze(reduced_axes)

    def add_bias(self, name, array, scale):
        self.add_quantized_constant(name, np.round(array / scale).astype(np.int32), scale, 0, 0)

    def make_case(self, directory, result, max_magnitude):
        self.add_quantization_parameters("y", max_magnitude)
        body = " ".join([*self.lines, f"y = QuantizeLinear({result}, y_s, y_z)"])
        case = make_onnx_case(directory, body, self.feeds, weights=self.constants, opset=21)
        case.tags = {"quantized"}
        return case


def list_float_ops(path):
    """The ops that touch a float tensor, but for those that clamp or convert a port."""
    graph = load_tflite_model(path).subgraphs[0]
    is_float = {index for index, table in enumerate(graph.tensors) if table.type == schema.TensorType.FLOAT32}
    ports = {*graph.inputs, *graph.outputs}
    operators = []
    for name, table in zip(list_op_names(path), graph.operators, strict=True):
        if name in ("MINIMUM", "MAXIMUM") and table.inputs[0] in ports & is_float:
            ports.update(table.outputs)
        else:
            operators.append((name, table))
    return [
        name
        for name, table in operators
        if is_float & {*table.inputs, *table.outputs} - (ports if name.endswith("QUANTIZE") else set())
    ]


def list_layer_weights(path):
    """Each layer's weight tensor, with its bytes and its bias's."""
    model = load_tflite_model(path)
    graph = model.subgraphs[0]
    layers = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
    return [
        (
            graph.tensors[table.inputs[1]],
            *(
                model.buffers[graph.tensors[index].buffer].data.tobytes()
                for index in (table.inputs[1], table.inputs[-1])
            ),
        )
        for name, table in zip(list_op_names(path), graph.operators, strict=True)
        if name in layers
    ]
