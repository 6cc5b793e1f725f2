"""Builds TFLite files with the official schema. LiteRT computes their expected outputs."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..conformance.cases import Case
from ..conformance.litert_runtime import run_tflite


class ModelInput:
    """A model input; a bare array is a constant."""

    def __init__(self, array):
        self.array = array


class StateVariable(ModelInput):
    """A variable tensor."""


def i32(values):
    return np.array(values, np.int32)


class Subgraph:
    def __init__(self, model):
        self.model = model
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.operators, self.table.inputs, self.table.outputs = [], [], [], []
        model.subgraphs.append(self.table)
        self.feeds = {}

    def add_tensor(self, dtype, shape=(), name=None):
        table = schema.TensorT()
        table.name = name or f"t{len(self.table.tensors)}"
        table.type, table.shape = getattr(schema.TensorType, np.dtype(dtype).name.upper()), list(shape)
        self.table.tensors.append(table)
        return len(self.table.tensors) - 1

    def add_operand(self, operand):
        if operand is None or isinstance(operand, int):
            return -1 if operand is None else operand
        array = operand.array if isinstance(operand, ModelInput) else operand
        index = self.add_tensor(array.dtype, array.shape)
        table = self.table.tensors[index]
        if isinstance(operand, StateVariable):
            table.isVariable = True
        elif isinstance(operand, ModelInput):
            self.table.inputs.append(index)
            self.feeds[table.name] = array
        else:
            table.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def add_op(self, name, inputs, options=None, types=(np.float32,), **fields):
        """Returns the output tensors. `options` is the table's name, without `Options`."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode, code.version = min(code.builtinCode, 127), 2 if name == "BROADCAST_TO" else 1
        table = schema.OperatorT()
        table.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        table.inputs = [self.add_operand(item) for item in inputs]
        table.outputs = [self.add_tensor(dtype) for dtype in types]
        if options:
            table.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            table.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert all(hasattr(table.builtinOptions, key) for key in fields)
            vars(table.builtinOptions).update(fields)
        self.table.operators.append(table)
        self.table.outputs = table.outputs
        return table.outputs


def make_tflite_graph():
    model = schema.ModelT()
    model.version, model.subgraphs, model.operatorCodes, model.buffers = 3, [], [], [schema.BufferT()]
    return Subgraph(model)


def save_tflite(model, path):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def load_tflite_model(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def make_tflite_case(directory, graph):
    path = save_tflite(graph.model, directory / "source.tflite")
    tags = {"stateful"} if any(table.isVariable for table in graph.table.tensors) else set()
    return Case("source", path, [(graph.feeds, run_tflite(path, graph.feeds, xnnpack=False))], tags)


def list_op_versions(path):
    """The first subgraph's ops, each with its name and its version."""
    model = load_tflite_model(path)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    codes = [model.operatorCodes[table.opcodeIndex] for table in model.subgraphs[0].operators]
    return [(names[max(code.builtinCode, code.deprecatedBuiltinCode)], code.version) for code in codes]


def list_op_names(path):
    return [name for name, _ in list_op_versions(path)]
