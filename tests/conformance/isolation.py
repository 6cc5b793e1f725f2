"""Runs a native runtime in a child process, so that its abort is an exception."""

import os
import pickle
import warnings
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def run_isolated(function: Callable[[], Result]) -> Result:
    """Runs `function` in a child process, since native executors abort on some ops that they lack."""
    read_descriptor, write_descriptor = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            try:
                result: Result | str = function()
            except BaseException as error:
                result = repr(error)
            with os.fdopen(write_descriptor, "wb") as pipe:
                pickle.dump(result, pipe)
        finally:
            os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child, 0)
    received: Result | str = pickle.loads(data) if data else "the child process crashed"
    if isinstance(received, str):
        raise RuntimeError(received)
    return received
