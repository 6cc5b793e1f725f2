"""Runs a call of the compiled module so that Ctrl-C cancels it and its progress is visible."""

import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from . import _core
from ._errors import OptionError

Result = TypeVar("Result")
Progress = Callable[[str, int, int], object] | bool | None
"""A function gets a step's name, the units of work that are done, and their total, which is 0 if it is unknown."""

POLL_INTERVAL_SECONDS = 0.1
MAX_THREAD_COUNT = 256


class ProgressLine:
    """Redraws one line of standard error, once a call has taken a second."""

    DELAY_SECONDS = 1.0
    BAR_LENGTH = 30

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._text = ""
        self._drawn_length = 0

    def __call__(self, step: str, done: int, total: int) -> None:
        bar = ("#" * (done * self.BAR_LENGTH // max(total, 1))).ljust(self.BAR_LENGTH, ".")
        self._text = f"{step} [{bar}] {done * 100 // total}%" if total else step

    def redraw(self) -> None:
        if (seconds := time.monotonic() - self._start_time) >= self.DELAY_SECONDS:
            self._draw(f"nnx: {self._text} ({seconds:.0f} s)")

    def erase(self) -> None:
        if self._drawn_length:
            self._draw("")

    def _draw(self, text: str) -> None:
        # A notebook has no escape sequence that erases a line.
        print(f"\r{text.ljust(self._drawn_length)}\r", end="", file=sys.stderr, flush=True)
        self._drawn_length = len(text)


def is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def run_task(
    job: Callable[[_core.Task], Result],
    threads: int | None = None,
    progress: Progress = None,
    on_cancel: Callable[[], None] = lambda: None,
) -> Result:
    """Runs `job` on another thread, since Python handles signals only while the main thread runs Python code.

    If this thread gets an exception, from a signal or from `progress`, it stops `job` and waits for its cleanup.
    """
    if threads is not None and threads not in range(1, MAX_THREAD_COUNT + 1):
        raise OptionError(f"threads is {threads!r}; expected an integer from 1 to {MAX_THREAD_COUNT}")
    task = _core.Task(int(threads or 0))
    line = ProgressLine() if progress is True or (progress is None and is_interactive()) else None
    callback = progress if callable(progress) else line
    results: list[Result] = []
    errors: list[BaseException] = []
    finished = threading.Event()

    def run_job() -> None:
        try:
            results.append(job(task))
        except BaseException as error:
            errors.append(error)
        finished.set()

    thread = threading.Thread(target=run_job, name="nnx", daemon=False)
    try:
        thread.start()
        is_finished = False
        while not is_finished:
            is_finished = finished.wait(POLL_INTERVAL_SECONDS)
            for event in task.take_progress():
                if callback:
                    callback(*event)
            if line:
                line.redraw()
    except BaseException:
        task.request_stop()
        while thread.is_alive() and not finished.wait(0):
            on_cancel()
            finished.wait(POLL_INTERVAL_SECONDS)
        raise
    finally:
        if line:
            line.erase()
    if errors:
        raise errors.pop()
    return results[0]
