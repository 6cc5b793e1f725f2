"""Times each operation through the CLI and the library, and `nnx run` against ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np

from tests.conformance.cases import Case
from tests.conformance.runner import find_mismatch
from tests.conformance.tolerance import compute_relative_error

from .baselines import make_peer_command, parse_reported_seconds
from .checks import is_within_tolerance, run_model
from .config import NNX, BenchmarkConfig
from .conversion import TARGETS, convert_case
from .table import Table
from .timing import Command, measure_interleaved

HELD_OUT_NETWORKS = ["onnx/squeezenet1_1", "onnx/regnet_y_8gf"]
EVALUATED_NETWORKS = ["onnx/resnet50", "onnx/mobilenet_v2", "onnx/vit_b_16", "onnx/minilm", *HELD_OUT_NETWORKS]
LOSSY_OPTIONS = ("--fp16", "--dynamic-range", "--int8")


def make_run_command(config: BenchmarkConfig, case: Case) -> Command:
    return [
        NNX,
        "run",
        case.model,
        "--feed",
        case.model.with_name("inputs.npz"),
        "--save",
        config.temporary_directory / "out.npz",
    ]


def check_run_outputs(config: BenchmarkConfig, case: Case) -> None:
    with np.load(config.temporary_directory / "out.npz") as results:
        if mismatch_message := find_mismatch(dict(results), case.samples[0][1], case.tags):
            raise SystemExit(f"nnx run has incorrect outputs for {case.name}: {mismatch_message}")


def make_commands(config: BenchmarkConfig, case: Case) -> dict[str, Command]:
    """Returns the command line of each operation. The library benchmark accepts the same arguments."""
    feeds = case.model.with_name("inputs.npz")
    commands = {f"write {target}": config.make_convert_command(case, target)[:4] for target in TARGETS}
    commands |= {
        f"read {source}": config.make_convert_command(convert_case(config, case, source), "ONNX")[:4]
        for source in TARGETS[1:]
    }
    commands["without `optimize`"] = config.make_convert_command(case, "ONNX", "--no-optimize")
    for option in LOSSY_OPTIONS:
        commands[f"`{option}`"] = config.make_convert_command(
            case, "ONNX", option, *(["--calibrate", str(feeds), "--min-sqnr=-100"] if option == "--int8" else [])
        )
    commands["`run`"] = make_run_command(config, case)
    commands["`verify`"] = [NNX, "verify", case.model, convert_case(config, case, "NNEF").model]
    commands["`inspect`"] = [NNX, "inspect", case.model]
    return commands


def check_command_output(config: BenchmarkConfig, case: Case, command: Command) -> str:
    """Exits on an incorrect result. For a lossy option, returns the relative error as text."""
    if command[1] == "run":
        check_run_outputs(config, case)
    elif any(argument in LOSSY_OPTIONS for argument in command):
        (actual,), (expected,) = run_model(Path(command[3]), case), case.samples[0][1].values()
        return f" ({compute_relative_error(actual, expected):.1%} off)"
    elif command[1] == "convert" and not is_within_tolerance(Path(command[3]), case):
        raise SystemExit(f"incorrect output from: {' '.join(map(str, command))}")
    return ""


def time_library_call(command: Command) -> float:
    program = Path(NNX).with_name("nnx_benchmarks")
    options = ["--benchmark_format=json", "--benchmark_min_time=0.1"]
    process = subprocess.run([program, *options, *command[1:]], capture_output=True, check=True)
    return float(json.loads(process.stdout)["benchmarks"][0]["real_time"])


def benchmark_commands(config: BenchmarkConfig) -> Table:
    cells: dict[str, list[str]] = {}
    for case in map(config.load_case, HELD_OUT_NETWORKS):
        for name, command in make_commands(config, case).items():
            measurements = measure_interleaved([command], config.temporary_directory, min(config.runs, 3))
            assert measurements, name
            error_annotation = check_command_output(config, case, command)
            cells.setdefault(name, []).extend(
                [f"{1000 * measurements[0].seconds:.0f}{error_annotation}", f"{time_library_call(command):.0f}"]
            )
    header = [
        "Job",
        *(
            f"{name.removeprefix('onnx/')}, {interface}"
            for name in HELD_OUT_NETWORKS
            for interface in ("command", "library")
        ),
    ]
    return Table("Each job, in ms", header, [[name, *measurements] for name, measurements in cells.items()])


def benchmark_evaluation(config: BenchmarkConfig) -> Table:
    table = Table("`nnx run`: ms, and against ONNX Runtime's load and run", ["Network", "One thread", "Two threads"])
    for case in map(config.load_case, EVALUATED_NETWORKS):
        cells = []
        for threads in ("1", "2"):
            baseline_command = make_peer_command(
                "ONNX Runtime's run", case.model, case.model.with_name("inputs.npz"), threads
            )
            measurements = measure_interleaved(
                [baseline_command, [*make_run_command(config, case), "--threads", threads]],
                config.temporary_directory,
                min(config.runs, 3),
            )
            assert measurements
            check_run_outputs(config, case)
            baseline_seconds, seconds = parse_reported_seconds(measurements[0].output), measurements[1].seconds
            cells.append(f"{1000 * seconds:.0f}, {seconds / baseline_seconds:.1f}x")
        table.rows.append([case.name, *cells])
    return table
