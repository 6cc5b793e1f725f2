"""Runs models in TensorFlow, through a worker process."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from nnx_runtimes.program import Arrays
from nnx_runtimes.worker import Worker

WORKER_MODULE = "tests.conformance.tensorflow_worker"


@cache
def get_worker(_process_id: int, onednn: bool) -> Worker:
    """One worker per process, because startup takes seconds."""
    return Worker({"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))})


def call_in_tensorflow(module: str, function: str, *arguments: object, onednn: bool = True) -> Any:
    """Calls `module.function` in the worker. `onednn` is explicit, because its default depends on the CPU."""
    return get_worker(os.getpid(), onednn).call(module, function, *arguments)


def run_graph(model: Path, feeds: Arrays, onednn: bool = True, optimize: bool = True) -> Arrays:
    return dict(call_in_tensorflow(WORKER_MODULE, "run_graph", model, feeds, optimize, onednn=onednn))


def run_saved_model(
    model: Path, feeds: Arrays, output_order: list[str], onednn: bool = True, optimize: bool = True
) -> Arrays:
    """A signature's outputs are unordered, so those in `output_order` are returned first, in that order."""
    results: Arrays = call_in_tensorflow(WORKER_MODULE, "run_saved_model", model, feeds, optimize, onednn=onednn)
    return {name: results[name] for name in output_order if name in results} | results


def get_tensorflow_runtimes(run: Callable[..., Arrays]) -> list[Callable[[Path, Arrays], Arrays]]:
    """The configurations of `run_graph` or `run_saved_model` in which a model must pass."""
    return [run, partial(run, onednn=False), partial(run, onednn=False, optimize=False)]


def find_tensorflow_model(directory: Path) -> Path:
    return next(
        path for name in ("saved_model", "model.pb", "model.pbtxt", "model.meta") if (path := directory / name).exists()
    )


def make_port_options(model: Path, samples: list[tuple[Arrays, Arrays]]) -> list[str]:
    """A GraphDef or a checkpoint does not fix its ports."""
    if model.suffix not in (".pb", ".pbtxt", ".meta"):
        return []
    feeds, outputs = samples[0]
    return [
        *(f"--input={name}" for name in feeds),
        *(f"--shape={name}={','.join(map(str, array.shape))}" for name, array in feeds.items()),
        *(f"--output={name}" for name in outputs),
    ]
