"""Times whole processes in interleaved runs."""

import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass
class Measurement:
    seconds: float
    output: str
    peak_memory_mib: float = 0


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def run_once(command: Command, temporary_directory: Path) -> Measurement | None:
    """Deletes `out*` and `copies/*` in `temporary_directory`, then times `command`. Returns None if it fails."""
    for stale_path in [*temporary_directory.glob("out*"), *temporary_directory.glob("copies/*")]:
        remove_path(stale_path)
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return Measurement(time.perf_counter() - start, process.stdout) if process.returncode == 0 else None


def measure_peak_memory_mib(command: Command, temporary_directory: Path) -> float | None:
    """Uses a separate run: `time` adds milliseconds, and without it the child's peak includes Python's memory."""
    process = run_once(
        ["/usr/bin/time", "-f", "%M", "-o", temporary_directory / "memory", *command], temporary_directory
    )
    return int((temporary_directory / "memory").read_text()) / 1024 if process else None


def measure_interleaved(commands: Sequence[Command], temporary_directory: Path, runs: int) -> list[Measurement] | None:
    """Returns each command's median time over interleaved runs and its peak memory, or None if one fails."""
    peaks = [peak for command in commands if (peak := measure_peak_memory_mib(command, temporary_directory))]
    if len(peaks) < len(commands):
        return None
    rounds = [[run_once(command, temporary_directory) for command in commands] for _ in range(runs)]
    medians = []
    for peak, command_runs in zip(peaks, zip(*rounds, strict=True), strict=True):
        if not all(command_runs):
            return None
        medians.append(
            Measurement(statistics.median(run.seconds for run in command_runs), command_runs[-1].output, peak)
        )
    return medians
