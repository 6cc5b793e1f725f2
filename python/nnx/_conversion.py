"""What `convert`, `Model.save` and `verify` share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _core
from ._errors import OptionError
from ._results import Report, Verification
from ._sources import Source, make_path
from ._tasks import Progress, run_task

if TYPE_CHECKING:
    from ._runtime_pool import RuntimePool

Result = TypeVar("Result")
VerifyMode = bool | Literal["runtime"]


def run_with_runtimes(
    job: Callable[[_core.Task, RuntimePool | None], Result],
    uses_runtimes: bool,
    reproducer: Any,
    threads: int | None,
    progress: Progress,
) -> Result:
    """Runs `job` as `run_task` does. It gets a pool of runtime processes if `uses_runtimes` is set."""
    if not uses_runtimes:
        if reproducer is not None:
            raise OptionError("--reproducer needs verification in the runtimes")
        return run_task(lambda task: job(task, None), threads, progress)
    from ._runtime_pool import RuntimePool

    pool = RuntimePool(None if reproducer is None else make_path(reproducer, "reproducer"))
    try:
        return run_task(lambda task: job(task, pool), threads, progress, on_cancel=pool.kill)
    finally:
        pool.close()


def convert_source(
    source: Source, path: Path | None, verify: VerifyMode, reproducer: Any, threads: int | None, progress: Progress
) -> tuple[Report, bytes]:
    """Without `path`, the result is returned as bytes."""
    if verify not in (False, True, None, "runtime"):
        raise OptionError(f"verify is {verify!r}; expected False, True or 'runtime'")
    options = source.list_verification_options() if verify else source.assignments
    fields, verification, content = run_with_runtimes(
        lambda task, pool: _core.convert(task, source.location, path, options, pool),
        verify == "runtime",
        reproducer,
        threads,
        progress,
    )
    return Report(fields, Verification.from_fields(verification) if verification else None), content
