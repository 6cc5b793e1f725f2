"""LiteRT's interpreter, with the builtin ops only."""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .program import Arrays, Program


def load_model(model: Path, xnnpack: bool = True, thread_count: int | None = None) -> Program:
    """Loads the first subgraph. The default arguments are the runtime's default settings."""
    resolver = OpResolverType.BUILTIN if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(model), experimental_op_resolver_type=resolver, num_threads=thread_count)

    def run(feeds: Arrays) -> Arrays:
        ports = interpreter.get_input_details()
        for port in ports:
            if tuple(port["shape"]) != (shape := feeds[port["name"]].shape):
                interpreter.resize_tensor_input(port["index"], shape, strict=len(port["shape"]) > 0)
        interpreter.allocate_tensors()
        for port in ports:
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        # get_tensor fails for a tensor without elements.
        return {
            port["name"]: np.asarray(interpreter.get_tensor(port["index"]))
            if all(port["shape"])
            else np.zeros(port["shape"], port["dtype"])
            for port in interpreter.get_output_details()
        }

    return Program([port["name"] for port in interpreter.get_input_details()], run)


def load_signature(model: Path, key: str) -> Program:
    """The ports have the names of their tensors, as in `load_model`, and not the signature's names for them."""
    runner = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN).get_signature_runner(key)
    input_names = {alias: port["name"] for alias, port in runner.get_input_details().items()}
    output_names = {alias: port["name"] for alias, port in runner.get_output_details().items()}

    def run(feeds: Arrays) -> Arrays:
        results = runner(**{alias: feeds[name] for alias, name in input_names.items()})
        return {name: results[alias] for alias, name in output_names.items()}

    return Program(list(input_names.values()), run)
