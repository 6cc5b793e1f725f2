"""Prints the tables of docs/benchmarks.md, and draws its chart."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import chart
from .baselines import benchmark_peers
from .commands import benchmark_commands, benchmark_evaluation
from .compile_time import benchmark_compile_time
from .config import ROOT, BenchmarkConfig
from .conversion import (
    benchmark_format_pairs,
    benchmark_large_networks,
    benchmark_scaling,
    benchmark_small_model,
    benchmark_three_gigabytes,
)
from .pytorch import benchmark_large_pytorch_model, benchmark_pytorch, benchmark_pytorch_peers
from .results import benchmark_results
from .table import Table

SECTIONS: dict[str, Callable[[BenchmarkConfig], Table]] = {
    "pairs": benchmark_format_pairs,
    "large_networks": benchmark_large_networks,
    "three_gigabytes": benchmark_three_gigabytes,
    "peers": benchmark_peers,
    "pytorch": benchmark_pytorch,
    "large_pytorch_model": benchmark_large_pytorch_model,
    "pytorch_peers": benchmark_pytorch_peers,
    "results": benchmark_results,
    "small_model": benchmark_small_model,
    "scaling": benchmark_scaling,
    "commands": benchmark_commands,
    "evaluation": benchmark_evaluation,
    "compile_time": benchmark_compile_time,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--zoo", type=Path, default=ROOT / "build" / "zoo")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="take only the networks with this in their name")
    parser.add_argument("--chart", type=Path, default=ROOT / "build" / "benchmarks.svg")
    arguments = parser.parse_args()
    chart_tables = []
    for name in arguments.sections or SECTIONS:
        with tempfile.TemporaryDirectory(dir=arguments.zoo) as temporary_directory:
            table = SECTIONS[name](
                BenchmarkConfig(arguments.zoo, Path(temporary_directory), arguments.runs, arguments.only)
            )
        print(table, flush=True)
        if table.ratios:
            chart_tables.append(table)
            chart.draw_chart(chart_tables, arguments.chart)


if __name__ == "__main__":
    main()
