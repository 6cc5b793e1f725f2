"""A model in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._arrays import convert_feeds
from ._conversion import VerifyMode, convert_source
from ._edits import merge_assignments
from ._errors import Error
from ._options import Assignment, make_assignments
from ._results import Report
from ._sources import Source, make_path
from ._tasks import Progress, run_task

if TYPE_CHECKING:
    import numpy as np

    from ._arrays import Array

MAX_DISPLAYED_NODE_COUNT = 500


class Port(NamedTuple):
    """An input or an output."""

    name: str
    dtype: np.dtype[Any]
    """A type that NumPy lacks, such as bfloat16, has the wider type in which `Model.run` returns it."""
    shape: tuple[int | str | None, ...] | None
    """A dynamic dimension is its name, or None if it has none. The shape is None if the rank is unknown."""


class Node(NamedTuple):
    """An op in nnx's core dialect. One node of the file can become several."""

    name: str
    """The name of the file's node, which may be empty."""
    op_type: str
    """The core op, such as `conv`."""
    source_op_type: str
    """The file's op, such as `Conv` or `CONV_2D`."""
    inputs: tuple[str | None, ...]
    """The names of tensors. An omitted input is None."""
    outputs: tuple[str, ...]
    attributes: dict[str, str]
    """Those that differ from their defaults, as the text form formats them."""


class Weights(Mapping[str, "Array"]):
    """Makes each array when it is looked up."""

    def __init__(self, graph: _core.Graph) -> None:
        self._graph = graph
        self._node_indices = graph.index_weights()

    def __getitem__(self, name: str) -> Array:
        return self._graph.get_weight(self._node_indices[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._node_indices)

    def __len__(self) -> int:
        return len(self._node_indices)

    def __repr__(self) -> str:
        return f"<weights {list(self)}>"


def get_file_version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Model:
    """An immutable model, which `nnx.load` returns. Several threads may use it at once.

    Its weights stay in its files, which must not change while it is in use.
    """

    def __init__(self, source: Source, threads: int | None = None, progress: Progress = None) -> None:
        if isinstance(source.location, Path):
            source = source._replace(location=source.location.absolute())
        self._source = source
        self._graph, format_name, files = run_task(
            lambda task: _core.load(task, source.location, source.assignments), threads, progress
        )
        self._file_versions = {path: get_file_version(path) for path in files if not path.is_dir()}
        self.format: str = format_name
        """The name of the format that was read."""
        self.name: str = self._graph.get_name()
        self.metadata: Mapping[str, str] = MappingProxyType(self._graph.get_metadata())
        """To change it, use `edit`."""

    @cached_property
    def inputs(self) -> list[Port]:
        """The inputs, in order."""
        return [Port(*fields[:3]) for fields in self._graph.list_inputs()]

    @cached_property
    def outputs(self) -> list[Port]:
        """The outputs in order, with inferred types."""
        return [Port(*fields[:3]) for fields in self._graph.list_outputs()]

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes in the order of evaluation, without those in the bodies of loops and branches."""
        return list(map(Node._make, self._graph.list_nodes()))

    @cached_property
    def weights(self) -> Mapping[str, Array]:
        """The named constants as read-only arrays. They are views of the file where it stores them in a NumPy type."""
        return Weights(self._graph)

    def run(
        self, feeds: Any = None, *, all: bool = False, threads: int | None = None, progress: Progress = None
    ) -> dict[str, Array]:
        """Evaluates the model in nnx's own evaluator, and returns its outputs by name.

        `feeds` is a dict of arrays by input name, or the array of the only input. `all` adds every named tensor.
        """
        arrays = convert_feeds({} if feeds is None else feeds)
        results = run_task(lambda task: self._graph.evaluate(task, list(arrays.items()), bool(all)), threads, progress)
        return {name: result.copy() for name, result in results.items()}

    def edit(self, **options: Any) -> Model:
        """Returns a model with these edits, which refer to this model's names. They are the keywords of `load`."""
        return Model(self._extend_source(make_assignments(options, lambda option: option.applies_to_loading)))

    def save(
        self,
        destination: str | os.PathLike[str],
        *,
        verify: VerifyMode = False,
        reproducer: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        progress: Progress = None,
        **options: Any,
    ) -> Report:
        """Converts the model and writes it. The keywords are those of `convert`."""
        source = self._extend_source(make_assignments(options))
        return convert_source(source, make_path(destination, "destination"), verify, reproducer, threads, progress)[0]

    def to_bytes(
        self,
        format: str,
        *,
        verify: VerifyMode = False,
        reproducer: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        progress: Progress = None,
        **options: Any,
    ) -> bytes:
        """As `save`, for a format that is a single file, such as "onnx" or "tflite"."""
        source = self._extend_source(make_assignments({"to": format, **options}))
        return convert_source(source, None, verify, reproducer, threads, progress)[1]

    def to_text(self) -> str:
        """Returns the whole graph in nnx's text form."""
        return self._graph.format_text()

    def to_svg(self) -> str:
        """Draws the graph with Graphviz."""
        if (svg := self._graph.draw_svg()) is None:
            raise Error("drawing a model needs Graphviz, whose program 'dot' is not on the PATH")
        return svg

    def _repr_svg_(self) -> str | None:
        """A notebook shows the text of `__repr__` where this returns None."""
        return self._graph.draw_svg() if len(self.nodes) <= MAX_DISPLAYED_NODE_COUNT else None

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{fields[0]!r}: {fields[3]}" for fields in ports)
            for ports in (self._graph.list_inputs(), self._graph.list_outputs())
        )
        return f"<nnx.Model from {self.format}: ({inputs}) -> ({outputs})>"

    def _extend_source(self, assignments: list[Assignment]) -> Source:
        """Each conversion reads the files again, in the way that its target needs."""
        for path, version in self._file_versions.items():
            if get_file_version(path) != version:
                raise Error(f"{str(path)!r} was changed or removed after the model was loaded; load it again")
        output_names = [port.name for port in self.outputs]
        return self._source._replace(assignments=merge_assignments(self._source.assignments, assignments, output_names))
