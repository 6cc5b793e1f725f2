"""The child processes in which runtime verification runs models."""

from pathlib import Path
from typing import Any

from nnx_runtimes import dispatch
from nnx_runtimes.worker import Worker, WorkerError

from ._errors import MissingRuntimeError, OptionError, VerificationError


def is_empty_directory(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


class RuntimePool:
    """One process for each runtime, since some runtimes cannot share one. The compiled module calls `call`."""

    def __init__(self, reproducer_directory: Path | None) -> None:
        if reproducer_directory and reproducer_directory.exists() and not is_empty_directory(reproducer_directory):
            raise OptionError(f"--reproducer is {str(reproducer_directory)!r}; expected a new or empty directory")
        self.reproducer_directory = reproducer_directory
        self._workers: dict[dispatch.Runtime, Worker] = {}

    def call(self, function: str, description: str, format_name: str, path: Path, *fields: Any) -> tuple[str, Any]:
        """Calls `function` of `dispatch`, and returns the runtime's name and the result.

        `description` names the model in errors. `fields` are the remaining members of `dispatch.Request`.
        """
        request = dispatch.Request(format_name, path.absolute(), *fields)
        runtime = request.find_runtime()
        if runtime is None:
            raise MissingRuntimeError(
                f"nnx has no runtime for {description}, whose format is {format_name}; runtime verification supports "
                f"{', '.join(dispatch.RUNTIME_BY_FORMAT)}. Verify in nnx's own evaluator instead."
            )
        try:
            result = self._workers.setdefault(runtime, Worker()).call(dispatch.__name__, function, request)
        except WorkerError as error:
            if error.missing_module:
                raise MissingRuntimeError(
                    f"running {description} needs {runtime.name}, whose module {error.missing_module!r} is not "
                    f"installed; install it with: pip install {runtime.distribution}"
                ) from None
            # A runtime's message may quote the model.
            cause = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(error))
            raise VerificationError(f"{runtime.name} fails on {description}: {cause}") from None
        return runtime.name, result

    def kill(self) -> None:
        """Makes a running call fail. Another thread may call this."""
        for worker in list(self._workers.values()):
            worker.kill()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
