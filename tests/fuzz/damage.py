"""Converts truncated and bit-flipped copies of real models: `python -m tests.fuzz.damage CORPUS [COPIES]`.

Each conversion must exit with status 0 or 1, within 10 s and 4 GiB.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from ..conformance.cases import list_case_directories, load_case
from ..conformance.runner import NNX, make_shape_options
from ..conformance.tensorflow_runtime import make_port_options

OUTPUT_EXTENSIONS = ["onnx", "nnef", "tflite", "pb", "saved_model", "xml", "prototxt", "caffe2"]
MAX_SECONDS = 10
MAX_MEMORY_MIB = 4096


@dataclass
class RunResult:
    copy: str
    status: int
    seconds: float
    peak_memory_mib: float
    message: str

    @property
    def is_acceptable(self) -> bool:
        within_limits = self.seconds <= MAX_SECONDS and self.peak_memory_mib <= MAX_MEMORY_MIB
        return self.status in (0, 1) and within_limits and "not enough memory" not in self.message


@cache
def get_model_and_options(directory: Path) -> tuple[Path, list[str]]:
    case = load_case(directory)
    shapes = make_shape_options(case.samples[0][0]) if directory.parent.name in ("caffe", "caffe2") else []
    return case.model.relative_to(directory), [*shapes, *make_port_options(case.model, case.samples)]


def corrupt_bytes(data: bytes, generator: random.Random) -> bytes:
    if generator.random() < 0.25:
        return data[: generator.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 4, 16])):
        # Any bytes are valid weights, so prefer offsets near the file's ends or a name, where the structure is.
        offset = generator.randrange(len(data))
        near_name = data.find(b"onv", offset) + generator.randrange(-20, 100)
        offset = generator.choice(
            [offset, offset % 4096, -1 - offset % 4096, offset % 65536, -1 - offset % 65536, near_name]
        )
        changed[offset % len(data)] ^= generator.choice([1 << generator.randrange(8), generator.randrange(1, 256)])
    return bytes(changed)


def convert_corrupted_copy(directories: list[Path], seed: int) -> RunResult:
    generator, directory = random.Random(seed), directories[seed % len(directories)]
    model, options = get_model_and_options(directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = Path(temporary_directory, "case")
        shutil.copytree(
            directory, copy, ignore=shutil.ignore_patterns("*.npz", "case.json"), copy_function=shutil.copyfile
        )
        files = sorted(path for path in copy.rglob("*") if path.is_file() and path.stat().st_size > 0)
        weights = [1 if path.suffix in (".dat", ".bin", ".data") else 20 for path in files]
        corrupted_file = generator.choices(files, weights)[0]
        corrupted_file.write_bytes(corrupt_bytes(corrupted_file.read_bytes(), generator))
        output = Path(temporary_directory, f"out.{generator.choice(OUTPUT_EXTENSIONS)}")
        command = [NNX, "convert", str(copy / model), str(output), *options]
        started = time.monotonic()
        process = subprocess.run(
            ["/usr/bin/time", "-qf", "\n%M", "timeout", "-sKILL", str(2 * MAX_SECONDS), *command],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        message, peak = process.stderr.rstrip().rsplit("\n", 1)
        name = f"{seed}: {directory.name}/{corrupted_file.relative_to(copy)} to {output.name}"
        return RunResult(name, process.returncode, time.monotonic() - started, int(peak) / 1024, message)


def main(corpus: Path, copy_count: int) -> int:
    directories = list_case_directories(corpus)
    if not directories:
        print(f"there is no corpus at {corpus}, so the test is skipped")
        return 0
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(convert_corrupted_copy, directories), range(copy_count), chunksize=20))
    for result in results:
        if not result.is_acceptable:
            print(result)
    status_counts = dict(Counter(result.status for result in results))
    print(f"{copy_count} copies of {len(directories)} models exited with statuses {status_counts}")
    print(f"at most {max(result.seconds for result in results):.1f} s", end=" ")
    print(f"and {max(result.peak_memory_mib for result in results):.0f} MiB")
    return 0 if all(result.is_acceptable for result in results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 5000))
