"""The package's functions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from . import _core
from ._conversion import VerifyMode, convert_source, run_with_runtimes
from ._errors import OptionError
from ._model import Model
from ._options import Assignment, describe_options, make_assignments
from ._results import Report, Verification
from ._sources import Source, TemporaryDirectory, make_path, make_source
from ._tasks import Progress, run_task


def resolve_source(
    source: Any, assignments: list[Assignment], example_inputs: Any = None, dynamic_shapes: Any = None
) -> Source:
    if not isinstance(source, Model):
        return make_source(source, assignments, example_inputs, dynamic_shapes)
    if example_inputs is not None or dynamic_shapes is not None:
        raise OptionError("example_inputs and dynamic_shapes do not apply to an nnx.Model")
    return source._extend_source(assignments)


def resolve_unedited_source(source: Any, description: str) -> tuple[Source, str | None]:
    """Returns the name of the format too, if the source states it."""
    stored = resolve_source(source, [])
    options = {assignment.name: assignment.text for assignment in stored.assignments}
    if isinstance(source, Model) and options.keys() - {"from"}:
        raise OptionError(f"{description} was loaded or edited with {', '.join(options)}; save it, and pass its path")
    return stored, options.get("from")


def convert(
    source: Any,
    destination: str | os.PathLike[str],
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    verify: VerifyMode = False,
    reproducer: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> Report:
    """Converts and optimizes a model. If it fails, `destination` is unchanged.

    Args:
        source: A path, bytes, an `nnx.Model`, an `onnx.ModelProto`, a `torch.nn.Module`, an `ExportedProgram`, a
            Keras model or a `tf.Module`.
        destination: The path to write. Its name determines the format, unless `to` does.
        example_inputs: The arguments with which to trace a live model: a tuple, or a dict of keyword arguments.
        dynamic_shapes: Passed to `torch.export.export`.
        verify: True compares the result with the source in nnx's own evaluator, and "runtime" in their own runtimes.
        reproducer: A new or empty directory, for the subgraph that differs in the runtimes.
        threads: The number of threads. The default is one for each core, up to 4.
        progress: A function of a step's name, the work done and its total. True or False shows or hides a line on
            standard error, which by default appears in a terminal or a notebook.
        options: The command's options, with underscores for hyphens. A dict stands for repeated `NAME=VALUE`.

    Raises:
        RefusalError: The target cannot hold the model. `blockers` lists every node at fault.
        VerificationError: The result differs from the source.
        Error: Any other failure.
    """
    path = make_path(destination, "destination")
    stored = resolve_source(source, make_assignments(options), example_inputs, dynamic_shapes)
    return convert_source(stored, path, verify, reproducer, threads, progress)[0]


def load(
    source: Any,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> Model:
    """Reads a model, and infers and checks its types. The parameters are those of `convert`."""
    assignments = make_assignments(options, lambda option: option.applies_to_loading)
    return Model(resolve_source(source, assignments, example_inputs, dynamic_shapes), threads, progress)


def compose(
    first: Any,
    second: Any,
    destination: str | os.PathLike[str],
    *,
    connect: Mapping[str, str | list[str]] | None = None,
    threads: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> Report:
    """Joins two models into one, and converts that with the options of `convert`.

    `connect` maps a port of `first` to the input of `second` that it feeds, or to a list of them.
    """
    path = make_path(destination, "destination")
    first_source, first_format = resolve_unedited_source(first, "first")
    second_source, second_format = resolve_unedited_source(second, "second")
    assignments = make_assignments({"from_": first_format, **options})
    if isinstance(second_path := second_source.location, bytes):
        # The library tells the second format from the file's name.
        directory, content = TemporaryDirectory(), second_path
        second_path = directory.path / f"second.{'pt2' if second_format == 'pytorch' else second_format}"
        second_path.write_bytes(content)
    output_by_input = {
        name: output
        for output, names in (connect or {}).items()
        for name in ([names] if isinstance(names, str) else names)
    }
    return Report(
        run_task(
            lambda task: _core.compose(task, first_source.location, second_path, path, output_by_input, assignments),
            threads,
            progress,
        )
    )


def verify(
    source: Any,
    target: Any,
    *,
    runtime: bool = False,
    report: Mapping[str, Any] | None = None,
    reproducer: str | os.PathLike[str] | None = None,
    example_inputs: Any = None,
    threads: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> Verification:
    """Runs two models on the same inputs, and raises `VerificationError` if their outputs differ.

    Args:
        source: The reference, of any kind that `convert` takes.
        target: The model to compare with it.
        runtime: Whether to run each model in its own runtime, and not in nnx's evaluator.
        report: The report of the conversion, if that changed the layout of a port.
        options: `feed` gives the inputs, and `to` the format of `target`. The keywords of `load` apply to `source`.
    """
    second, format_name = resolve_unedited_source(target, "target")
    assignments = make_assignments(
        {"to": format_name, **options}, lambda option: option.applies_to_reading or option.name in ("feed", "to")
    )
    first = resolve_source(source, assignments, example_inputs)
    permutations = dict(report["permutations"]) if report else {}
    return Verification.from_fields(
        run_with_runtimes(
            lambda task, pool: _core.verify(
                task, first.location, second.location, first.list_verification_options(), permutations, pool
            ),
            runtime,
            reproducer,
            threads,
            progress,
        )
    )


for function, only_loading in ((convert, False), (load, True)):
    function.__doc__ = f"{function.__doc__}\n{describe_options(only_loading)}"
