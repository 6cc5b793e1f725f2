"""TFLite Micro's interpreter."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro.runtime import Interpreter

from .program import Array, Arrays, Program

ARENA_SIZE = 1 << 29


def load_model(model: Path) -> Program:
    content = model.read_bytes()
    graph = schema.Model.GetRootAs(content).Subgraphs(0)
    input_names = [graph.Tensors(graph.Inputs(index)).Name().decode() for index in range(graph.InputsLength())]
    output_names = [graph.Tensors(graph.Outputs(index)).Name().decode() for index in range(graph.OutputsLength())]
    interpreter = Interpreter.from_bytes(content, arena_size=ARENA_SIZE)

    def get_output(index: int) -> Array:
        port = interpreter.get_output_details(index)
        if not all(port["shape"]):
            return np.zeros(port["shape"], port["dtype"])
        return np.asarray(interpreter.get_output(index))

    def run(feeds: Arrays) -> Arrays:
        for index, name in enumerate(input_names):
            if feeds[name].size > 0:
                interpreter.set_input(feeds[name], index)
        interpreter.invoke()
        return {name: get_output(index) for index, name in enumerate(output_names)}

    return Program(input_names, run)
