"""Prints a kernel table: python -m tools.tflite_kernels litert > include/nnx/formats/tflite/kernels/litert.hpp"""

import argparse
from functools import partial

import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from tests.conformance.isolation import run_isolated

from .execution import Runner, Tensor, find_max_version, is_within_tolerance, make_tensor, run_litert, run_micro
from .probes import FIXED_RANK_PROBES, RANKED_PROBES, Call, Data, Operands

RUNNERS: dict[str, list[Runner]] = {
    "litert": [
        partial(run_litert, OpResolverType.BUILTIN),
        partial(run_litert, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
    ],
    "micro": [run_micro],
}
TITLES = {"litert": "LiteRT, both with and without XNNPACK", "micro": "TFLite Micro"}
# The runtimes treat 8-bit and 16-bit integers as quantized, so only CAST is probed with unquantized ones.
UNQUANTIZED_TYPES = ["bool", "int32", "int64", "float32"]
QUANTIZED_TYPES = ["int8", "int16", "uint8"]
CAST_TYPES = ["bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]
PROBES = RANKED_PROBES | FIXED_RANK_PROBES
MIN_RANK = 2
# TFLite Micro stores a shape in six integers, and a release build writes past them without a check.
MAX_RANKS = {"litert": 8, "micro": 6}


def has_kernel(runtime: str, name: str, call: Call, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
    try:
        return run_isolated(partial(is_within_tolerance, RUNNERS[runtime], name, call, inputs, outputs))
    except RuntimeError:
        return False  # the runtime aborted


def make_call(name: str, dtype: str, rank: int) -> Call:
    return PROBES[name](Operands(np.dtype("float32" if dtype in QUANTIZED_TYPES else dtype), rank))


def probe_op(runtime: str, name: str, dtype: str, rank: int) -> bool:
    if name.startswith("LOGICAL") and dtype != "bool":
        return False  # TFLite Micro does not check the type, and can pass by chance
    try:
        call = make_call(name, dtype, rank)
    except TypeError:
        return False  # the op has no meaning for this type
    inputs = [make_tensor(operand, dtype, dtype in QUANTIZED_TYPES) for operand in call.inputs]
    outputs = [make_tensor(operand, dtype, dtype in QUANTIZED_TYPES, call.output_range) for operand in call.outputs]
    return has_kernel(runtime, name, call, inputs, outputs)


def format_types(dtypes: list[str]) -> str:
    names = ("boolean" if name == "bool" else f"{name[0]}{np.dtype(name).itemsize * 8}" for name in dtypes)
    return "{" + ", ".join(names) + "}"


def format_op_row(runtime: str, name: str, candidates: list[str]) -> list[str]:
    """Returns the op's row, or no row if it has no kernel for any of `candidates`.

    The maximum rank is the highest that all the row's types support.
    """
    dtypes = [dtype for dtype in candidates if probe_op(runtime, name, dtype, MIN_RANK)]
    if not dtypes:
        return []
    rank = MAX_RANKS[runtime]
    for dtype in dtypes if name in RANKED_PROBES else []:
        while not probe_op(runtime, name, dtype, rank):
            rank -= 1
    inputs = make_call(name, dtypes[0], MIN_RANK).inputs
    operand = next(index for index, data in enumerate(inputs) if isinstance(data, Data) and not data.is_constant)
    return [format_row(runtime, name, dtypes, operand, rank)]


def format_row(runtime: str, name: str, dtypes: list[str], operand: int, rank: int) -> str:
    versions = f", 0, {run_isolated(partial(find_max_version, name))}" if runtime == "litert" else ""
    return f'{{"{name}", {format_types(dtypes)}, {operand}, {rank}{versions}}},'


def format_conversion_rows(runtime: str, name: str, sources: list[str], targets: list[str]) -> list[str]:
    """Returns two rows: the input types that convert to `targets[0]`, and the output types for `sources[0]`."""

    def can_convert(source: str, target: str, rank: int = 1) -> bool:
        data = Data(np.arange(2).reshape([1] * (rank - 1) + [2]))
        x, y = (make_tensor(data, dtype, name != "CAST" and dtype != "float32") for dtype in (source, target))
        return has_kernel(runtime, name, Call([], []), [x], [y])

    rank = next(rank for rank in range(MAX_RANKS[runtime], 0, -1) if can_convert(sources[0], targets[0], rank))
    return [
        format_row(runtime, name, sorted(dtype for dtype in sources if can_convert(dtype, targets[0])), 0, rank),
        format_row(runtime, name, sorted(dtype for dtype in targets if can_convert(sources[0], dtype)), -1, rank),
    ]


def format_table(name: str, rows: list[str]) -> str:
    lines = "".join(f"      {row}\n" for row in sorted(rows, key=lambda row: row.split('"')[1]))
    return (
        f"inline constexpr auto {name} = [] {{\n  using enum element_type;\n"
        f"  return std::to_array<kernel_constraint>({{\n{lines}  }});\n}}();\n"
    )


def format_header(runtime: str) -> str:
    unquantized, quantized = (
        [row for name in PROBES for row in format_op_row(runtime, name, candidates)]
        for candidates in (UNQUANTIZED_TYPES, QUANTIZED_TYPES)
    )
    cast_types = sorted(CAST_TYPES, key=lambda dtype: dtype != "float32")
    unquantized += format_conversion_rows(runtime, "CAST", cast_types, cast_types)
    quantized += format_conversion_rows(runtime, "QUANTIZE", ["float32", *QUANTIZED_TYPES], QUANTIZED_TYPES)
    quantized += format_conversion_rows(runtime, "DEQUANTIZE", QUANTIZED_TYPES, ["float32"])
    columns = ", the registered versions" if runtime == "litert" else ""
    return (
        "#pragma once\n\n#include <nnx/legalize/kernel_table.hpp>\n\n"
        f"/// The kernels of {TITLES[runtime]}.\n"
        f"/// Each row has the op, its element types, the operand that has them, the maximum rank{columns}.\n"
        f"/// Generated by `python -m tools.tflite_kernels {runtime}`.\n"
        "namespace nnx::formats::tflite {\n\n// clang-format off\n"
        f"{format_table(f'{runtime}_kernels', unquantized)}\n{format_table(f'{runtime}_quantized_kernels', quantized)}"
        "// clang-format on\n\n}  // namespace nnx::formats::tflite\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.tflite_kernels", description=__doc__)
    parser.add_argument("runtime", choices=RUNNERS)
    np.seterr(all="ignore")
    print(format_header(parser.parse_args().runtime), end="")


if __name__ == "__main__":
    main()
