"""Brings a user's arrays into the form that the compiled module reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._errors import OptionError

# Importing NumPy takes longer than most conversions, so each function that needs it imports it.
if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
    NamedArrays = list[tuple[str, Array | list[Array]]]
    """A list in place of an array is a sequence of tensors."""

UNNAMED_KEY = "arr_0"
"""NumPy's key for the first unnamed array of a file, which nnx gives to a model's only input."""


def convert_to_array(name: str, value: Any) -> Array:
    """Returns a C-contiguous array of numbers in the machine's byte order."""
    import numpy as np

    if hasattr(value, "detach"):
        value = value.detach().cpu()
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":
        value = value.float()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as cause:
        raise OptionError(f"the value of {name!r} is not an array: {cause}") from None
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise OptionError(f"the value of {name!r} has the dtype {array.dtype}; expected booleans, integers or floats")
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def convert_feeds(feeds: Any) -> dict[str, Array]:
    """Takes arrays by input name, or the array of the only input. A framework's tensor is an array too."""
    named_values = feeds if isinstance(feeds, Mapping) else {UNNAMED_KEY: feeds}
    return {str(name): convert_to_array(name, value) for name, value in named_values.items()}


def stack_samples(samples: Iterable[Any]) -> NamedArrays:
    """Gives each input its samples along a new first axis or, if their shapes differ, as a sequence."""
    import numpy as np

    arrays_by_name: dict[str, list[Array]] = {}
    for index, sample in enumerate(samples):
        feeds = convert_feeds(sample)
        if index > 0 and feeds.keys() != arrays_by_name.keys():
            raise OptionError(f"sample {index} has the keys {list(feeds)}, but sample 0 has {list(arrays_by_name)}")
        for name, array in feeds.items():
            # A generator may fill the same buffer again.
            arrays_by_name.setdefault(name, []).append(array.copy())
    if not arrays_by_name:
        raise OptionError("there are no samples; expected an iterable of at least one dict of arrays")
    return [
        (name, np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays)
        for name, arrays in arrays_by_name.items()
    ]
