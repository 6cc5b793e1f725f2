"""Queries TensorFlow's op registry. Tests call these functions through `call_in_tensorflow`."""

from typing import Any

from tensorflow.python.framework import op_def_registry


def format_default(attribute: Any) -> str | None:
    """The default of a boolean, integer or integer-list attribute as nnx formats it. None for any other attribute."""
    if not attribute.HasField("default_value"):
        return None
    default = attribute.default_value
    formatted_defaults = {
        "bool": str(default.b).lower(),
        "int": str(default.i),
        "list(int)": f"[{','.join(map(str, default.list.i))}]",
    }
    return formatted_defaults.get(attribute.type)


def get_attribute_defaults(op_names: list[str]) -> dict[str, dict[str, str | None]]:
    """Maps each of `op_names` that is a registered op to its attributes and their formatted defaults."""
    definitions = filter(None, map(op_def_registry.get, op_names))
    return {
        definition.name: {attribute.name: format_default(attribute) for attribute in definition.attr}
        for definition in definitions
    }
