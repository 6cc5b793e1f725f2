"""Compares a quantized ONNX model with a TFLite one layer by layer, so that accumulated rounding hides no bug."""

from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper, numpy_helper

from .cases import Arrays
from .onnx_runtime import run_onnx_runtime


def get_quantized_tensors(model: Path, feeds: Arrays) -> Arrays:
    """Every 8-bit tensor of a TFLite model, as its reference kernels compute it."""
    interpreter = Interpreter(
        str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    for port, array in zip(interpreter.get_input_details(), feeds.values(), strict=True):
        interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), feeds.values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return {
        item["name"]: interpreter.get_tensor(item["index"])
        for item in interpreter.get_tensor_details()
        if item["name"] and item["dtype"] in (np.int8, np.uint8)
    }


def compute_layer_step_errors(
    qdq: Path,
    tflite: Path,
    feeds: Arrays,
    permutations: dict[str, list[int]],
    temporary_directory: Path,
    optimize: bool = False,
) -> dict[str, int]:
    """For each quantized tensor of both, the maximum error in steps when its ONNX layer gets TFLite's inputs.

    `permutations` transposes a TFLite tensor into ONNX's layout. The tensors enter and leave as floats, so that each
    layer keeps the QuantizeLinear and DequantizeLinear nodes that ONNX Runtime fuses into an integer kernel.
    """
    tflite_tensors = get_quantized_tensors(tflite, feeds)
    model = onnx.load(qdq)
    constants = {item.name: item for item in model.graph.initializer}
    injected_feeds, scales = {}, {}
    del model.graph.output[:], model.graph.value_info[:]
    for node in list(model.graph.node):
        name = node.output[0]
        if node.op_type != "QuantizeLinear" or name not in tflite_tensors:
            continue
        parameters = node.input[1:]
        scale, zero_point = (numpy_helper.to_array(constants[parameter]) for parameter in parameters)
        array = tflite_tensors[name].transpose(permutations.get(name, range(tflite_tensors[name].ndim)))
        offset = np.iinfo(zero_point.dtype).min - np.iinfo(array.dtype).min
        injected_feeds[f"{name} injected"] = ((array.astype(np.float32) + offset - zero_point) * scale).copy()
        scales[name] = scale
        node.output[0] = f"{name} quantized"
        model.graph.node.append(helper.make_node("DequantizeLinear", [node.output[0], *parameters], [f"{name} output"]))
        model.graph.node.append(helper.make_node("QuantizeLinear", [f"{name} injected", *parameters], [name]))
        model.graph.output.append(onnx.ValueInfoProto(name=f"{name} output"))
        model.graph.input.append(helper.make_tensor_value_info(f"{name} injected", onnx.TensorProto.FLOAT, array.shape))
    onnx.save(model, temporary_directory / "layers.onnx")
    layer_outputs = run_onnx_runtime(temporary_directory / "layers.onnx", feeds | injected_feeds, optimize)
    return {
        name: round(float(np.abs(layer_outputs[f"{name} output"] - injected_feeds[f"{name} injected"]).max() / scale))
        for name, scale in scales.items()
    }
