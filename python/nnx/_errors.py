"""The exceptions. They survive pickling, so they can cross a process pool."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Blocker(NamedTuple):
    """A node or a port that prevents a conversion."""

    where: str
    """The node or port, by its name in the source."""
    cause: str


class Error(Exception):
    """The base class of every failure. `args[0]` is the message as the command words it."""

    @property
    def blockers(self) -> list[Blocker]:
        """Every node or port at fault. It is empty unless this is a `RefusalError`."""
        return []

    def __str__(self) -> str:
        def spell_as_keyword(flag: re.Match[str]) -> str:
            return f"`{'from_' if flag[1] == 'from' else flag[1].replace('-', '_')}=`"

        return re.sub(r"(?<![^\s(])--([a-z][a-z0-9]*(?:-[a-z0-9]+)*)", spell_as_keyword, self.args[0])


class OptionError(Error, ValueError):
    """A keyword is unknown, its value is malformed, or it does not go with the other keywords."""


class RefusalError(Error):
    """The model is valid, but cannot be converted or evaluated as requested."""

    def __init__(self, message: str, blockers: Sequence[tuple[str, str]]) -> None:
        super().__init__(message, blockers)

    @property
    def blockers(self) -> list[Blocker]:
        return [Blocker(*entry) for entry in self.args[1]]


class MissingRuntimeError(Error):
    """Runtime verification needs a runtime that is not installed, or that the format does not have."""


class VerificationError(Error):
    """Two models differ, or a runtime fails on one of them."""

    def __init__(
        self,
        message: str,
        tensor: str | None = None,
        source_nodes: Sequence[str] = (),
        target_nodes: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.tensor = tensor
        """The source's name for the first tensor that differs, if bisection in the runtimes has found it."""
        self.source_nodes = list(source_nodes)
        """The nodes that compute it from tensors that agree. There are several where the conversion fused them."""
        self.target_nodes = list(target_nodes)
        """The same nodes in the second model."""
