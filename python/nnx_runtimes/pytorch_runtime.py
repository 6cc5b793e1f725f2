"""PyTorch, on the archives that `torch.export.save` writes."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from .program import Array, Arrays, Program


def register_unknown_containers(model: Path) -> None:
    """An archive names the container types of its ports, such as a Hugging Face `ModelOutput`, and loads only if they
    are registered. The ports are flat here, so an empty type stands in for each."""
    with zipfile.ZipFile(model) as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist() if re.search(r"models/.*json$", name))
    for name in set(re.findall(r'\\"type\\": \\"([\w.]+)\\"', text)) - pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.keys():
        pytree.register_pytree_node(
            type(name, (), {}),
            lambda _: ([], None),
            lambda items, _: items,
            serialized_type_name=name,
            to_dumpable_context=str,
            from_dumpable_context=str,
        )


def convert_to_array(result: Any) -> Array:
    """Copies the result, since a later in-place op may change it."""
    tensor = torch.as_tensor(result).detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def convert_to_argument(array: Array, node: torch.fx.Node) -> Any:
    example = node.meta["val"]
    if not isinstance(example, torch.Tensor):
        return array.item()
    return torch.from_numpy(np.array(array)).to(example.device, example.dtype)


def compute_nodes(module: torch.fx.GraphModule, known: dict[str, Any], names: list[str]) -> Arrays:
    """Runs the nodes that `known` suffices for, in order, until it has the values of `names`."""
    interpreter = torch.fx.Interpreter(module)
    results = {}
    for node in module.graph.nodes:
        if node.name in known:
            interpreter.env[node] = known[node.name]
        elif node.op != "placeholder" and all(operand in interpreter.env for operand in node.all_input_nodes):
            interpreter.env[node] = interpreter.run_node(node)
        if node.name in names and node in interpreter.env:
            results[node.name] = convert_to_array(interpreter.env[node])
        if results.keys() == set(names):
            return {name: results[name] for name in names}
    raise ValueError(f"the program has no nodes named {sorted(set(names) - results.keys())} that the inputs determine")


def load_model(model: Path, node_names: list[str] | None = None) -> Program:
    """With `node_names`, the program returns the values of those nodes instead of its outputs. Any node may be fed."""
    register_unknown_containers(model)
    program = torch.export.load(model)
    nodes = {node.name: node for node in program.graph.nodes}
    signature = program.graph_signature
    stored = program.state_dict | program.constants
    constants: dict[str, Any] = {}
    input_names = []
    for spec in signature.input_specs:
        if isinstance(spec.arg, ConstantArgument):
            constants[spec.arg.name] = spec.arg.value
        elif spec.kind == InputKind.USER_INPUT:
            input_names.append(spec.arg.name)
        else:
            constants[spec.arg.name] = stored[str(spec.target)]
    output_indices = [
        index
        for index, spec in enumerate(signature.output_specs)
        if spec.kind == OutputKind.USER_OUTPUT and not isinstance(spec.arg, ConstantArgument)
    ]

    @torch.no_grad()
    def run(feeds: Arrays) -> Arrays:
        known = constants | {name: convert_to_argument(array, nodes[name]) for name, array in feeds.items()}
        if node_names or feeds.keys() != set(input_names):
            names = node_names or [signature.output_specs[index].arg.name for index in output_indices]
            return compute_nodes(program.graph_module, known, names)
        results = program.graph_module(*(known[spec.arg.name] for spec in signature.input_specs))
        return {f"#{index}": convert_to_array(results[index]) for index in output_indices}

    return Program(input_names, run)
