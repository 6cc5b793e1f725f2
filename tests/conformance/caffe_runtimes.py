"""The real Caffe and Caffe2, which `tools/setup_caffe` installs."""

import json
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from .cases import Arrays

BUILD = Path(__file__).parents[2] / "build"


def is_runtime_missing(target: str) -> bool:
    framework = target.removeprefix("onnx+")
    return framework in ("caffe", "caffe2") and not (BUILD / framework / "ready").exists()


@cache
def get_worker(framework: str, _process_id: int) -> subprocess.Popen[str]:
    """One worker per process, because startup takes a second. It exits when its stdin closes."""
    command = [BUILD / framework / "bin" / "python", "-I", Path(__file__).with_name("caffe_worker.py"), framework]
    environment = {"GLOG_minloglevel": "2", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environment,
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def run_in_caffe_framework(
    framework: str, model: Path, feeds: Arrays, train: bool = False, call_count: int = 1
) -> Arrays:
    process = get_worker(framework, os.getpid())
    assert process.stdin and process.stdout
    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        np.savez(temporary_directory / "feeds.npz", *feeds.values(), names=np.array(list(feeds), str))
        request = {"model": str(model), "temporary_directory": directory_name, "train": train, "call_count": call_count}
        print(json.dumps(request), file=process.stdin, flush=True)
        status = process.stdout.readline().strip()
        if status != "0":
            log = (temporary_directory / "log").read_text(errors="replace") if status else "the worker did not start"
            raise RuntimeError(f"{framework} exited with status {status}: {log[:1000]}")
        with np.load(temporary_directory / "results.npz") as archive:
            return {str(name): archive[f"arr_{index}"] for index, name in enumerate(archive["names"])}
