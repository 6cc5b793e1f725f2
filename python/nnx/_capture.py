"""Saves a framework's live model in a format that nnx reads. Each function imports only its own framework."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._arrays import convert_to_array
from ._errors import OptionError


def split_arguments(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A dict holds keyword arguments, a tuple or a list positional ones, and anything else is the only argument."""
    if isinstance(example_inputs, Mapping):
        return (), dict(example_inputs)
    return tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,), {}


def export_torch_module(module: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    """Exports `module` in evaluation mode, and leaves its mode as it was."""
    import numpy as np
    import torch
    from torch.utils import _pytree as pytree

    if example_inputs is None:
        raise OptionError("a torch.nn.Module needs example_inputs, such as example_inputs=(torch.randn(1, 3, 8, 8),)")
    arguments, keywords = pytree.tree_map_only(np.ndarray, torch.tensor, split_arguments(example_inputs))
    modes = [(submodule, submodule.training) for submodule in module.modules()]
    try:
        return torch.export.export(module.eval(), arguments, keywords, dynamic_shapes=dynamic_shapes)
    finally:
        for submodule, is_training in modes:
            submodule.training = is_training


def save_exported_program(program: Any, path: Path) -> dict[str, Any]:
    """Returns the example inputs by name, unless the program has dynamic dimensions, which they would not test."""
    import copy

    import torch
    from torch.utils import _pytree as pytree

    # The examples would be pickled, and a process without their classes could not load the archive.
    without_examples = copy.copy(program)
    without_examples.example_inputs = None
    torch.export.save(without_examples, path)
    if program.range_constraints:
        return {}
    specs = [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    return {
        spec.arg.name: convert_to_array(spec.arg.name, example)
        for spec, example in zip(specs, pytree.tree_leaves(program.example_inputs or ()), strict=False)
        if isinstance(example, torch.Tensor) and not example.is_complex()
    }


def make_tensor_specs(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    import tensorflow as tf

    def make_spec(example: Any) -> Any:
        return example if isinstance(example, tf.TensorSpec) else tf.TensorSpec.from_tensor(tf.constant(example))

    specs: tuple[tuple[Any, ...], dict[str, Any]] = tf.nest.map_structure(make_spec, split_arguments(example_inputs))
    return specs


def save_keras_model(model: Any, example_inputs: Any, path: Path) -> None:
    """A Keras model takes one argument, which is a list or a dict if it has several inputs."""
    input_signature = None
    if example_inputs is not None:
        arguments, keywords = make_tensor_specs(example_inputs)
        input_signature = [keywords or (arguments[0] if len(arguments) == 1 else list(arguments))]
    model.export(str(path), format="tf_saved_model", verbose=False, input_signature=input_signature)


def save_tensorflow_module(module: Any, example_inputs: Any, path: Path) -> None:
    """Without `example_inputs`, TensorFlow saves the module's signatures, or its only function that has one."""
    import tensorflow as tf

    signatures = getattr(module, "signatures", None)
    if example_inputs is not None:
        arguments, keywords = make_tensor_specs(example_inputs)
        signatures = tf.function(module.__call__).get_concrete_function(*arguments, **keywords)
    tf.saved_model.save(module, str(path), signatures=signatures)
