"""Turns keywords into the options of the library's table, which the command's flags derive from too."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._arrays import convert_feeds, stack_samples
from ._errors import OptionError

if TYPE_CHECKING:
    from ._arrays import NamedArrays


class Option(NamedTuple):
    """A row of the table. `option_definition` in the library describes the members."""

    name: str
    value_name: str
    help: str
    applies_to_reading: bool
    is_repeatable: bool

    @property
    def applies_to_loading(self) -> bool:
        return self.applies_to_reading or self.name == "metadata"

    @property
    def keyword(self) -> str:
        return "from_" if self.name == "from" else self.name.replace("-", "_")


class Assignment(NamedTuple):
    """One occurrence of an option."""

    name: str
    text: str = ""
    arrays: NamedArrays | None = None


@cache
def get_options() -> dict[str, Option]:
    """The table by keyword."""
    return {option.keyword: option for option in map(Option._make, _core.list_options())}


def describe_options(only_loading: bool) -> str:
    """The list of keywords for a docstring."""
    entries = (
        f"{option.keyword}={option.value_name or True}\n{textwrap.indent(option.help, '    ')}"
        for option in get_options().values()
        if option.applies_to_loading or not only_loading
    )
    return "\nKeywords:\n" + textwrap.indent("\n".join(entries), "    ")


def is_text(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def format_value(value: Any) -> str:
    """Formats a value as on the command line: a sequence with commas, and None as a dynamic dimension."""
    if is_text(value):
        return os.fsdecode(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, Iterable):
        return ",".join("?" if item is None else format_value(item) for item in value)
    return str(value)


def format_element_type(value: Any) -> str:
    """Formats a NumPy dtype as nnx does. A string is nnx's own name, where `u8` has 8 bits and not 8 bytes."""
    import numpy as np

    if isinstance(value, str):
        return value
    try:
        dtype = np.dtype(value)
    except TypeError:
        raise OptionError(f"type has the value {value!r}; expected a NumPy dtype or a name such as 'u8'") from None
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"


def assign_flag(option: Option, value: Any) -> Iterator[Assignment]:
    if option.is_repeatable and isinstance(value, str | list | tuple):
        yield from (Assignment(option.name, name) for name in ([value] if isinstance(value, str) else value))
    elif isinstance(value, Iterable) or value not in (True, False):
        raise OptionError(f"{option.keyword} is {value!r}; expected True or False")
    elif value:
        yield Assignment(option.name)


def assign_arrays(option: Option, value: Any) -> Assignment:
    """A dict or an array is what the NumPy file would hold. Any other iterable yields one sample at a time."""
    if isinstance(value, Mapping) or hasattr(value, "shape") or option.name != "calibrate":
        return Assignment(option.name, arrays=list(convert_feeds(value).items()))
    if not isinstance(value, Iterable):
        raise OptionError(f"{option.keyword} is {value!r}; expected a path, arrays, or an iterable of samples")
    return Assignment(option.name, arrays=stack_samples(value))


def assign_entry(option: Option, name: str, value: Any) -> Assignment:
    if option.name == "constant" and not is_text(value):
        return Assignment(option.name, name, list(convert_feeds({name: value}).items()))
    return Assignment(
        option.name, f"{name}={format_element_type(value) if option.name == 'type' else format_value(value)}"
    )


def assign_option(option: Option, value: Any) -> Iterator[Assignment]:
    if not option.value_name:
        yield from assign_flag(option, value)
    elif ".np" in option.value_name and not option.is_repeatable and not is_text(value):
        yield assign_arrays(option, value)
    elif option.is_repeatable and isinstance(value, Mapping):
        yield from (assign_entry(option, name, item) for name, item in value.items())
    elif option.is_repeatable and isinstance(value, list | tuple) and all(map(is_text, value)):
        yield from (Assignment(option.name, format_value(item)) for item in value)
    else:
        yield Assignment(option.name, format_value(value))


def make_assignments(
    keywords: Mapping[str, Any], is_allowed: Callable[[Option], bool] = lambda _: True
) -> list[Assignment]:
    """A keyword that is None is left out. `is_allowed` selects the options that the calling function takes."""
    allowed = {keyword: option for keyword, option in get_options().items() if is_allowed(option)}
    assignments: list[Assignment] = []
    for keyword, value in keywords.items():
        if keyword in allowed:
            assignments += () if value is None else assign_option(allowed[keyword], value)
        elif keyword in get_options():
            raise OptionError(f"the keyword {keyword!r} does not apply here; the keywords are {', '.join(allowed)}")
        else:
            import difflib

            suggestions = difflib.get_close_matches(keyword, allowed)
            hint = (
                f"did you mean {' or '.join(suggestions)}?" if suggestions else f"the keywords are {', '.join(allowed)}"
            )
            raise OptionError(f"there is no keyword {keyword!r}; {hint}")
    return assignments
