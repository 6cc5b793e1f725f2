"""Times the installed Python package against the command: `python benchmarks/python_package.py NNX MODEL...`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nnx

PAIR_COUNT = 21


def measure_seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure_import_seconds() -> float:
    script = "import numpy, time; start = time.perf_counter(); import nnx; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def compare_conversions(command: str, model: str, extension: str) -> None:
    pairs = []
    for _ in range(PAIR_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            arguments = [command, "convert", model, f"{directory}/command{extension}"]
            in_command = measure_seconds(partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL))
            pairs.append((in_command, measure_seconds(partial(nnx.convert, model, f"{directory}/python{extension}"))))
    command_seconds = statistics.median(seconds for seconds, _ in pairs)
    ratio = statistics.median(in_python / in_command for in_command, in_python in pairs)
    print(f"{Path(model).name} to {extension}: the command takes {command_seconds * 1000:.0f} ms, Python {ratio:.2f}x")


def main() -> None:
    command, *models = sys.argv[1:]
    import_seconds = statistics.median(measure_import_seconds() for _ in range(PAIR_COUNT))
    print(f"import nnx: {import_seconds * 1000:.1f} ms after NumPy")
    for model in models:
        for extension in (".onnx", ".tflite"):
            compare_conversions(command, model, extension)


if __name__ == "__main__":
    main()
