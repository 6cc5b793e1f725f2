"""Writes a probe as a model of one op, and checks its results in a runtime."""

from collections.abc import Callable
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime as micro

from .probes import SCALE, Array, Call, Data

Runner = Callable[[bytes, list[Array]], list[Array]]


@dataclass
class Tensor:
    array: Array
    is_constant: bool = False
    scale: float = 0
    """Zero if the tensor is not quantized."""
    zero_point: int = 0


def quantize(array: Array, dtype: str, scale: float, zero_point: int, is_constant: bool = False) -> Tensor:
    quantized = np.clip(np.round(array / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Tensor(np.asarray(quantized, dtype), is_constant, scale, zero_point)


def make_tensor(operand: Data | Array, dtype: str, is_quantized: bool, bounds: tuple[int, int] | None = None) -> Tensor:
    if not isinstance(operand, Data):
        return Tensor(operand, True)
    if not is_quantized:
        return Tensor(np.asarray(operand.array).astype(dtype), operand.is_constant)
    if operand.is_bias:
        return quantize(operand.array, "int64" if dtype == "int16" else "int32", SCALE * SCALE, 0, True)
    if bounds and dtype == "int16":
        return quantize(operand.array, dtype, 1 / 32768, 0)
    if bounds:
        scale = (bounds[1] - bounds[0]) / 256
        return quantize(operand.array, dtype, scale, np.iinfo(dtype).min - round(bounds[0] / scale))
    is_weights = operand.is_constant and operand.array.ndim > 0
    storage_type = "int8" if is_weights and dtype == "int16" else dtype
    return quantize(operand.array, storage_type, SCALE, 128 if dtype == "uint8" else 0, operand.is_constant)


def serialize_model(name: str, version: int, call: Call, inputs: list[Tensor], outputs: list[Tensor]) -> bytes:
    model, graph, code, operator = schema.ModelT(), schema.SubGraphT(), schema.OperatorCodeT(), schema.OperatorT()
    model.version, model.subgraphs, model.operatorCodes, model.buffers = 3, [graph], [code], [schema.BufferT()]
    code.builtinCode, code.version = getattr(schema.BuiltinOperator, name), version
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    graph.tensors, graph.operators = [], [operator]
    for index, tensor in enumerate([*inputs, *outputs]):
        table = schema.TensorT()
        table.type, table.shape = getattr(schema.TensorType, tensor.array.dtype.name.upper()), [*tensor.array.shape]
        if tensor.scale:
            table.quantization = schema.QuantizationParametersT()
            table.quantization.scale, table.quantization.zeroPoint = [tensor.scale], [tensor.zero_point]
        if tensor.is_constant and index < len(inputs):
            table.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = list(tensor.array.tobytes())
        graph.tensors.append(table)
    operator.inputs = list(range(len(inputs)))
    operator.outputs = graph.outputs = list(range(len(inputs), len(graph.tensors)))
    graph.inputs = [index for index, tensor in enumerate(inputs) if not tensor.is_constant]
    if call.options_name:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{call.options_name}Options")
        operator.builtinOptions = getattr(schema, f"{call.options_name}OptionsT")()
        vars(operator.builtinOptions).update(call.options)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(resolver: OpResolverType, model: bytes, feeds: list[Array]) -> list[Array]:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver, num_threads=1)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), feeds, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def run_micro(model: bytes, feeds: list[Array]) -> list[Array]:
    interpreter = micro.Interpreter.from_bytes(model, arena_size=1 << 18)
    for index, array in enumerate(feeds):
        interpreter.set_input(array, index)
    interpreter.invoke()
    output_count = schema.Model.GetRootAs(model).Subgraphs(0).OutputsLength()
    return [np.asarray(interpreter.get_output(index)) for index in range(output_count)]


def is_close(actual: Array, expected: Tensor) -> bool:
    if actual.shape != expected.array.shape or actual.dtype != expected.array.dtype:
        return False
    if expected.scale:
        return bool(np.abs(actual.astype(np.int64) - expected.array).max() <= max(1, 1 / 256 / expected.scale))
    if actual.dtype.kind == "f":
        return np.allclose(actual, expected.array, rtol=1e-12 if actual.dtype == np.float64 else 1e-4, atol=0)
    return np.array_equal(actual, expected.array)


def is_within_tolerance(
    runners: list[Runner], name: str, call: Call, inputs: list[Tensor], outputs: list[Tensor]
) -> bool:
    model = serialize_model(name, 2 if name == "BROADCAST_TO" else 1, call, inputs, outputs)
    feeds = [tensor.array.copy() for tensor in inputs if not tensor.is_constant]
    try:
        return all(all(map(is_close, run(model, feeds), outputs)) for run in runners)
    except (RuntimeError, ValueError):
        return False


def find_max_version(name: str) -> int:
    """Returns the highest version of the op that LiteRT's resolver registers."""
    version = 2
    while True:
        try:
            Interpreter(model_content=serialize_model(name, version, Call([], []), [], [Tensor(np.zeros(1))]))
        except (RuntimeError, ValueError):
            return version - 1
        version += 1
