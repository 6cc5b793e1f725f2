"""Exports PyTorch modules as conformance cases, whose expected outputs come from running the module itself."""

import copy
from collections.abc import Mapping

import torch
from torch.utils import _pytree

from ..conformance.cases import Case


class Function(torch.nn.Module):
    """A module whose inputs are the keyword arguments of `function`."""

    def __init__(self, function, **submodules):
        super().__init__()
        self.function = function
        for name, submodule in submodules.items():
            setattr(self, name, submodule)

    def forward(self, **inputs):
        return self.function(**inputs, **self._modules)


def to_array(value):
    tensor = (
        value
        if isinstance(value, torch.Tensor)
        else torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    )
    return tensor.detach().resolve_neg().numpy().copy()


def name_outputs(result):
    """Names the outputs as nnx does, for a flat mapping, or for a tensor or nested sequences of tensors."""
    if isinstance(result, Mapping):
        return {name: to_array(value) for name, value in result.items()}
    leaves = [to_array(leaf) for leaf in _pytree.tree_leaves(result) if leaf is not None]
    return {"output": leaves[0]} if len(leaves) == 1 else {f"output_{index}": leaf for index, leaf in enumerate(leaves)}


def export_program(module, inputs, dynamic_axes=None):
    """`dynamic_axes` maps input names to the axes that stay dynamic if the module allows it."""
    dynamic_shapes = torch.export.ShapesCollection()
    inputs = copy.deepcopy(inputs)
    for name, axes in (dynamic_axes or {}).items():
        dynamic_shapes[inputs[name]] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    return torch.export.export(module, (), inputs, dynamic_shapes=dynamic_shapes if dynamic_axes else None)


def accepts_inputs(program_module, inputs):
    """Whether `inputs` satisfy the constraints that the export derived."""
    try:
        program_module(**copy.deepcopy(inputs))
    except (AssertionError, RuntimeError):
        return False
    return True


def save_case(program, module, samples, path):
    torch.export.save(program, path)
    with torch.no_grad():
        pairs = [
            ({name: to_array(value) for name, value in inputs.items()}, name_outputs(module(**copy.deepcopy(inputs))))
            for inputs in samples
        ]
    return Case(path.stem, path, pairs)


def capture_case(module, samples, path, dynamic_axes=None, decompose=False):
    """Exports `module` on the first of `samples`, which are dictionaries of keyword arguments."""
    program = export_program(module, samples[0], dynamic_axes)
    return save_case(program.run_decompositions() if decompose else program, module, samples, path)
