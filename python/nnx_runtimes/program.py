"""A model that a runtime has loaded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


@dataclass(frozen=True)
class Program:
    """A loaded model, which can be called repeatedly."""

    input_names: list[str]
    """The required inputs, as the runtime names and orders them."""
    run: Callable[[Arrays], Arrays]
    """Takes the inputs by name, and returns the outputs in port order."""

    def __call__(self, feeds: Arrays) -> Arrays:
        """As `run`, but `feeds` must be exactly the inputs, in their order."""
        if list(feeds) != self.input_names:
            raise ValueError(f"the inputs are {self.input_names}, not {list(feeds)}")
        return self.run(feeds)
