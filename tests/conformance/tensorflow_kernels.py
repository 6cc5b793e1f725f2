"""Prints include/nnx/formats/tensorflow/kernels.hpp from what the installed TensorFlow has for the CPU."""

import re
from pathlib import Path

from .tensorflow_runtime import call_in_tensorflow

FORMAT_DIRECTORY = Path(__file__).parents[2] / "include" / "nnx" / "formats" / "tensorflow"
PROBE_MODULE = "tests.conformance.tensorflow_kernel_probe"
TEMPLATE = """#pragma once

#include <nnx/legalize/kernel_table.hpp>

/// The output of `python -m tests.conformance.tensorflow_kernels`.
namespace nnx::formats::tensorflow {{
namespace kernel_rows {{

using enum element_type;

// clang-format off
{type_sets}

inline constexpr auto all = std::to_array<kernel_constraint>({{
{rows}
}});
// clang-format on

}}  // namespace kernel_rows

/// What TensorFlow has on the CPU both with and without oneDNN, for the ops that nnx writes.
inline constexpr kernel_table cpu_kernels{{"TensorFlow", kernel_rows::all}};

}}  // namespace nnx::formats::tensorflow
"""


def list_string_literals(paths: list[Path]) -> set[str]:
    """The words in the string literals of C++ files."""
    literals = (literal for path in paths for literal in re.findall(r'"([^"\n]*)"', path.read_text()))
    return {word for literal in literals for word in literal.split()}


def generate_header() -> str:
    names = sorted(list_string_literals(sorted((FORMAT_DIRECTORY / "export").glob("*.hpp"))))
    type_rows = call_in_tensorflow(PROBE_MODULE, "list_kernel_types", names)
    op_names = sorted({name for name, _, _ in type_rows})
    max_ranks = [
        call_in_tensorflow(PROBE_MODULE, "find_max_ranks", op_names, onednn=onednn) for onednn in (True, False)
    ]
    type_sets: dict[str, int] = {}
    rows = []
    for name, operand, types in type_rows:
        index = type_sets.setdefault(", ".join(types), len(type_sets))
        limits = [ranks[name] for ranks in max_ranks if name in ranks and operand == 0]
        arguments = [f'"{name}"', f"types_{index}"]
        arguments += [str(operand) if operand >= 0 else "kernel_constraint::first_output"] * bool(operand or limits)
        arguments += [str(min(limits))] if limits else []
        rows.append(f"    {{{', '.join(arguments)}}},")
    definitions = (f"inline constexpr type_set types_{index}{{{types}}};" for types, index in type_sets.items())
    return TEMPLATE.format(type_sets="\n".join(definitions), rows="\n".join(rows))


if __name__ == "__main__":
    print(generate_header(), end="")
