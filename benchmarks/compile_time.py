"""Measures the time to compile a host source file that includes nnx."""

import os

from .config import ROOT, BenchmarkConfig
from .table import Table
from .timing import Command, measure_interleaved

SOURCES = {
    "dependencies": "the dependencies alone",
    "pipeline": "`<nnx/nnx.hpp>` with every format, and the README's pipeline",
    "compiled": "a call of `nnx::convert`, with `nnx::compiled`",
}


def benchmark_compile_time(config: BenchmarkConfig) -> Table:
    flags = ["-std=c++23", "-O0", "-DNNX_WITH_ARCHIVES", "-I/usr/include/eigen3", f"-I{ROOT / 'include'}", "-c"]
    compiler: Command = [os.environ.get("CXX", "g++"), *flags, "-o", config.temporary_directory / "out.o"]
    measurements = measure_interleaved(
        [[*compiler, ROOT / "benchmarks" / f"compile_time_{name}.cpp"] for name in SOURCES],
        config.temporary_directory,
        1,
    )
    assert measurements
    table = Table("Compile time at `-O0`", ["File", "Seconds", "Against the first"])
    for label, measurement in zip(SOURCES.values(), measurements, strict=True):
        table.rows.append(
            [label, f"{measurement.seconds:.1f}", f"{measurement.seconds / measurements[0].seconds:.2f}x"]
        )
    return table
