"""Compares conversion time and the result's inference time with those of the peers."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.conformance.cases import Case

from . import inference
from .checks import is_within_tolerance
from .config import ROOT, SUFFIXES, BenchmarkConfig
from .table import Table
from .timing import Command, measure_interleaved, remove_path, run_once

ONNX_SOURCE_PEERS = {
    "ONNX": ["ONNX Runtime", "onnxslim", "onnxsim", "MNN"],
    "TFLite": ["onnx2tf"],
    "NNEF": ["nnef-tools", "tract"],
    "OpenVINO": ["OpenVINO"],
}
"""MNN writes its own format. It is the only native converter, so it is compared with the ONNX optimizers."""
TENSORFLOW_SOURCE_PEERS = {"ONNX": ["tf2onnx"], "OpenVINO": ["OpenVINO"]}
PEER_ENVIRONMENTS = {"onnx2tf": "onnx2tf", "tf2onnx": "peers"}
TIMEOUT_SECONDS = 120


@dataclass
class Baseline:
    name: str
    seconds: float
    model: Path
    is_within_tolerance: bool


def make_peer_command(name: str, *arguments: str | Path) -> Command:
    directory = ROOT / "build" / PEER_ENVIRONMENTS[name] if name in PEER_ENVIRONMENTS else Path(sys.prefix)
    # onnx2tf looks for onnxsim on PATH, and silently skips it if it is missing.
    environment_prefix = ["env", f"PATH={directory / 'bin'}:{os.environ['PATH']}"]
    return [
        *environment_prefix,
        "timeout",
        str(TIMEOUT_SECONDS),
        "python",
        Path(__file__).with_name("peers.py"),
        name,
        *arguments,
    ]


def parse_reported_seconds(output: str) -> float:
    return float(output.rsplit("seconds: ", 1)[1].split()[0])


def run_baseline(config: BenchmarkConfig, case: Case, name: str, target: str) -> Baseline | None:
    directory = config.temporary_directory / "results" / name
    directory.mkdir(parents=True)
    model = directory / f"model{'.mnn' if name == 'MNN' else SUFFIXES[target]}"
    # onnx2tf modifies its input file.
    source = shutil.copy(case.model, directory / "source.onnx") if name == "onnx2tf" else case.model
    measurement = run_once(
        make_peer_command(name, source, model, *(port for arrays in case.samples[0] for port in arrays)),
        config.temporary_directory,
    )
    # OpenVINO stores float16 weights by default.
    tags = frozenset({"fp16"} if name == "OpenVINO" else ())
    return (
        Baseline(name, parse_reported_seconds(measurement.output), model, is_within_tolerance(model, case, tags))
        if measurement and model.exists()
        else None
    )


def format_inference_ratio(nnx_model: Path, baselines: list[Baseline], case: Case) -> str:
    baseline_models = [baseline.model for baseline in baselines if baseline.model.suffix == nnx_model.suffix]
    times = (
        inference.time_inference([nnx_model, *baseline_models], list(case.samples[0][0].values()))
        if baseline_models
        else {}
    )
    return f"{times.pop(nnx_model) / min(times.values()):.2f}x" if nnx_model in times and len(times) > 1 else ""


def format_node_counts(nnx_model: Path, baselines: list[Baseline]) -> str:
    models = [nnx_model, *(baseline.model for baseline in baselines)]
    counts = [len(onnx.load(model).graph.node) for model in models if model.suffix == ".onnx"]
    return f"{counts[0]}, {min(counts[1:])}" if len(counts) > 1 else ""


def benchmark_peers(config: BenchmarkConfig) -> Table:
    table = Table(
        "The fastest peer's time, against nnx's",
        ["From", "To", "nnx, ms", "Peers", "Result's running time", "Nodes: nnx, fewest"],
    )
    for case in config.load_cases():
        for target, names in (ONNX_SOURCE_PEERS if case.format == "onnx" else TENSORFLOW_SOURCE_PEERS).items():
            baselines = [baseline for name in names if (baseline := run_baseline(config, case, name, target))]
            # onnx2tf converts image ports to NHWC.
            layout = ["--layout=nhwc"] if target == "TFLite" else []
            measurements, nnx_model = (
                measure_interleaved(
                    [config.make_convert_command(case, target, *layout)], config.temporary_directory, config.runs
                ),
                config.get_output_path(target),
            )
            if not measurements or not is_within_tolerance(nnx_model, case):
                raise SystemExit(f"{case.name} is incorrect after conversion to {target}")
            ratios = {
                baseline.name + ("" if baseline.is_within_tolerance else "†"): baseline.seconds
                / measurements[0].seconds
                for baseline in baselines
            }
            if ratios:
                table.ratios[case.name, target] = min(ratios.values())
            ratio_text = ", ".join(f"{name} {ratios[name]:.0f}x" for name in sorted(ratios, key=ratios.__getitem__))
            table.rows.append(
                [
                    case.name,
                    target,
                    f"{1000 * measurements[0].seconds:.0f}",
                    ratio_text or "all fail",
                    format_inference_ratio(nnx_model, baselines, case),
                    format_node_counts(nnx_model, baselines),
                ]
            )
            print(*table.rows[-1], file=sys.stderr)
            remove_path(config.temporary_directory / "results")
    return table
