"""Conversion time relative to `cp`, and its scaling with the node count."""

import dataclasses
import subprocess
from collections.abc import Sequence

from tests.conformance.caffe_runtimes import BUILD, is_runtime_missing
from tests.conformance.cases import Case

from . import synthetic
from .checks import is_within_tolerance
from .config import SUFFIXES, BenchmarkConfig, list_model_files
from .table import Table
from .timing import Command, measure_interleaved, remove_path, run_once

TARGETS = [name for name in SUFFIXES if not is_runtime_missing(name.lower())]
RESERIALIZE_SCRIPT = (
    "import pathlib, sys; from caffe2.proto.caffe2_pb2 import NetDef; path = pathlib.Path(sys.argv[1]);"
    "path.write_bytes(NetDef.FromString(path.read_bytes()).SerializeToString())"
)


def convert_case(config: BenchmarkConfig, case: Case, target: str) -> Case:
    """Converts `case` to `target`. Caffe2 weights are reserialized, since Caffe2 itself writes them unpacked."""
    directory = config.temporary_directory / f"{case.model.parent.name} as {target}"
    model = directory / f"model{SUFFIXES[target]}"
    if not directory.exists():
        directory.mkdir()
        subprocess.run([*config.make_convert_command(case, target)[:3], model], capture_output=True, check=True)
        if target == "Caffe2":
            subprocess.run(
                [BUILD / "caffe2" / "bin" / "python", "-c", RESERIALIZE_SCRIPT, model / "init_net.pb"], check=True
            )
    return dataclasses.replace(case, name=target, model=model)


def make_copy_ratio_table(
    config: BenchmarkConfig, title: str, cases: list[Case], targets: list[str], runs: int = 0
) -> Table:
    table = Table(title, ["From", *targets, "`cp`, ms", "Peak MiB"])
    for case in cases:
        by_target = {
            target: measurements
            for target in targets
            if (measurements := config.measure_against_copy(case, target, runs))
        }
        ratios = {target: nnx_result.seconds / copy.seconds for target, (copy, nnx_result) in by_target.items()}
        table.ratios |= {(case.name, target): ratio for target, ratio in ratios.items()}
        cells = [f"{ratios[target]:.1f}" if target in ratios else "refused" for target in targets]
        copy_seconds = sorted(copy.seconds for copy, _ in by_target.values())[len(by_target) // 2]
        table.rows.append(
            [
                case.name,
                *cells,
                f"{1000 * copy_seconds:.0f}",
                f"{max(nnx_result.peak_memory_mib for _, nnx_result in by_target.values()):.0f}",
            ]
        )
    return table


def benchmark_format_pairs(config: BenchmarkConfig) -> Table:
    cases = [convert_case(config, config.load_case("onnx/resnet50"), source) for source in TARGETS]
    return make_copy_ratio_table(config, "ResNet-50 between every two formats, against `cp`", cases, TARGETS)


def benchmark_large_networks(config: BenchmarkConfig) -> Table:
    def get_model_size(case: Case) -> int:
        return sum(path.stat().st_size for path in [case.model, *case.model.rglob("*")])

    cases = [case for case in config.load_cases() if get_model_size(case) >= 100e6 and case.name != "onnx/resnet50"]
    return make_copy_ratio_table(config, "Networks of 100 MB or more, against `cp`", cases, TARGETS)


def benchmark_three_gigabytes(config: BenchmarkConfig) -> Table:
    case = synthetic.make_large_weight_case(3, config.temporary_directory / "dense layers.onnx")
    targets = ["ONNX", "TFLite", "NNEF", "SavedModel", "OpenVINO"]
    table = make_copy_ratio_table(config, "3 GB with every weight rescaled, against `cp`", [case], targets, runs=3)
    for path in list_model_files(case.model):
        remove_path(path)
    return table


def benchmark_small_model(config: BenchmarkConfig) -> Table:
    case = synthetic.make_many_node_case("chain", 999, config.temporary_directory / "small.onnx")
    conversion_times, copy_times = [], []
    for target in TARGETS:
        measurements = config.measure_against_copy(case, target, 4 * config.runs)
        assert measurements, target
        copy: Command = [
            "cp",
            "-r",
            *list_model_files(convert_case(config, case, target).model),
            config.temporary_directory / "copies",
        ]
        copy_measurements = measure_interleaved([copy], config.temporary_directory, 4 * config.runs)
        assert copy_measurements
        conversion_times.append(f"{1000 * measurements[1].seconds:.0f}")
        copy_times.append(f"{1000 * copy_measurements[0].seconds:.0f}")
    rows: list[Sequence[object]] = [["nnx, from ONNX", *conversion_times], ["`cp` of the result", *copy_times]]
    return Table("999 nodes and 500 constants, in ms", ["To", *TARGETS], rows)


def benchmark_scaling(config: BenchmarkConfig) -> Table:
    """The runtimes take minutes to load large graphs, so correctness is checked with 2,000 nodes."""
    targets = ["ONNX", "TFLite", "NNEF", "GraphDef"]
    table = Table("200,000 nodes: seconds and MiB, each against 20,000 nodes", ["Graph", *targets])
    for topology in synthetic.TOPOLOGIES:
        validation_case, *timed_cases = (
            synthetic.make_many_node_case(topology, count, config.temporary_directory / f"{count}.onnx")
            for count in (2000, 20_000, 200_000)
        )
        cells = []
        for target in targets:
            if not run_once(
                config.make_convert_command(validation_case, target), config.temporary_directory
            ) or not is_within_tolerance(config.get_output_path(target), validation_case):
                raise SystemExit(f"the {topology} graph is incorrect after conversion to {target}")
            measurements = measure_interleaved(
                [config.make_convert_command(case, target) for case in timed_cases],
                config.temporary_directory,
                min(config.runs, 3),
            )
            assert measurements
            small, large = measurements
            seconds = f"{large.seconds:.1f} ({large.seconds / small.seconds:.0f}x)"
            cells.append(
                f"{seconds}, {large.peak_memory_mib:.0f} ({large.peak_memory_mib / small.peak_memory_mib:.0f}x)"
            )
        table.rows.append([topology, *cells])
    return table
