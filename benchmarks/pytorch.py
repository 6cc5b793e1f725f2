"""Conversion of `.pt2` archives, relative to `cp` and to the converters that start from the captured program."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.conformance.cases import Case

from .baselines import Baseline, format_inference_ratio, parse_reported_seconds
from .checks import is_within_tolerance
from .config import ROOT, SUFFIXES, BenchmarkConfig
from .conversion import TARGETS, make_copy_ratio_table
from .table import Table
from .timing import Command, run_once

NETWORKS = ["resnet50", "gpt2", "five_gigabytes"]
PEERS = {"ONNX": ("torch.onnx.export", Path(sys.prefix)), "TFLite": ("litert-torch", ROOT / "build" / "litert_torch")}
"""For each target, the peer and its environment. litert-torch pins another version of PyTorch."""
SCRIPT = Path(__file__).with_name("pytorch_programs.py")


def get_case(config: BenchmarkConfig, name: str) -> Case:
    """Exports the network if the zoo does not have it yet."""
    directory = config.zoo / "pytorch" / name
    if not (directory / "expected.npz").exists():
        subprocess.run([sys.executable, SCRIPT, "save", name, directory], check=True)
    sample = dict(np.load(directory / "inputs.npz")), dict(np.load(directory / "expected.npz"))
    return Case(name, directory / "model.pt2", [sample])


def benchmark_pytorch(config: BenchmarkConfig) -> Table:
    cases = [get_case(config, name) for name in NETWORKS[:2] if config.only in name]
    return make_copy_ratio_table(config, "From PyTorch, relative to `cp`", cases, TARGETS)


def benchmark_large_pytorch_model(config: BenchmarkConfig) -> Table:
    return make_copy_ratio_table(
        config, "5 GB from PyTorch, relative to `cp`", [get_case(config, NETWORKS[2])], ["ONNX", "OpenVINO"], runs=3
    )


def benchmark_pytorch_peers(config: BenchmarkConfig) -> Table:
    table = Table(
        "From a captured PyTorch program",
        ["Network", "To", "Peer", "Peer, s", "nnx, s", "Speedup", "Result's running time"],
    )
    for case in (get_case(config, name) for name in NETWORKS[:2] if config.only in name):
        for target, (peer, environment) in PEERS.items():
            if not environment.exists() or not (measurements := config.measure_against_copy(case, target)):
                continue
            nnx_model = config.get_output_path(target).rename(config.temporary_directory / f"nnx{SUFFIXES[target]}")
            peer_model = config.get_output_path(target)
            command: Command = [environment / "bin" / "python", SCRIPT, peer, case.name, peer_model]
            if peer_run := run_once(command, config.temporary_directory):
                baseline = Baseline(
                    peer, parse_reported_seconds(peer_run.output), peer_model, is_within_tolerance(peer_model, case)
                )
                seconds = measurements[1].seconds
                times = [f"{baseline.seconds:.1f}", f"{seconds:.3f}", f"{baseline.seconds / seconds:.0f}x"]
                peer_label = peer + ("" if baseline.is_within_tolerance else "†")
                table.rows.append(
                    [case.name, target, peer_label, *times, format_inference_ratio(nnx_model, [baseline], case)]
                )
    return table
