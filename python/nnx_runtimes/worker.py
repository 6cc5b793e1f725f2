"""A child process that calls functions, so that a native runtime's abort is an exception in its parent."""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from typing import Any

from . import disable_telemetry

MAX_LOG_BYTE_COUNT = 1000


class WorkerError(RuntimeError):
    """The function raised an exception, or the process ended."""

    def __init__(self, message: str, missing_module: str | None = None) -> None:
        super().__init__(message)
        self.missing_module = missing_module
        """The name of the module that is not installed, if that was the cause."""


class Worker:
    """The process starts at the first call, and again after it has ended. It exits when its parent does."""

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, module: str, function: str, *arguments: object) -> Any:
        """Returns `module.function(*arguments)`, or raises `WorkerError`."""
        process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((module, function, arguments), process.stdin)
            process.stdin.flush()
            result, error_arguments = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            message = self._describe_exit(process.wait())
            self.close()
            raise WorkerError(message) from None
        if error_arguments:
            raise WorkerError(*error_arguments)
        return result

    def kill(self) -> None:
        """Makes a running call fail. Another thread may call this."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()
            self._log.close()

    def _start(self) -> subprocess.Popen[bytes]:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # The child imports what the parent would. In its own session it gets no Ctrl-C, which the parent handles.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | self._environment | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        return self._process

    def _describe_exit(self, status: int) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - MAX_LOG_BYTE_COUNT, 0))
        log = self._log.read().decode(errors="replace").strip()
        cause = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        return f"the process ended with {cause}" + (f", after this output:\n{log}" if log else "")


def serve_requests() -> None:
    disable_telemetry()
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests = os.fdopen(0, "rb")
    while requests.peek():
        module, function, arguments = pickle.load(requests)
        try:
            response = pickle.dumps((getattr(importlib.import_module(module), function)(*arguments), None))
        except Exception as error:
            missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
            response = pickle.dumps((None, ("".join(traceback.format_exception_only(error)).strip(), missing_module)))
        responses.write(response)
        responses.flush()


if __name__ == "__main__":
    serve_requests()
