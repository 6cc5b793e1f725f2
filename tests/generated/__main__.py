"""Converts seeded random graphs, runs them in the real runtimes, and shrinks each one that is wrong or invalid."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from ..conformance.runner import needs_static_shapes
from .check import FILE_NAMES, TARGETS, check_case, is_failure, shrink_case
from .generate import generate_case
from .worker import AbortError, Worker

generator = Worker()


def parse_seeds(text):
    """`100:200` is a range, and `3,17` a list."""
    return range(*map(int, text.split(":"))) if ":" in text else [int(seed) for seed in text.split(",")]


def describe_case(case):
    model = case.make_model()
    lines = [f"opset {case.opset}", *(onnx.printer.to_text(node).strip() for node in model.graph.node)]
    for x in case.list_tensors():
        if x in case.list_inputs() or x.is_constant:
            arrays = [x.values[call] for call in case.calls[: 1 if x.is_constant else None]]
            shape = list(arrays[0].shape) if case.is_static else x.shape
            content = " ".join(np.array2string(a.ravel(), precision=4) if a.size <= 8 else str(a.shape) for a in arrays)
            lines.append(f"{x.name}: {x.dtype}{shape} = {content}")
    return "\n".join("    " + line for line in "\n".join(lines).splitlines())


def generate_in_worker(seed, attempt=0):
    """Where ONNX Runtime aborts on a new node, another graph is drawn."""
    try:
        return generator.call(generate_case, [seed, attempt])
    except AbortError:
        return generate_in_worker(seed, attempt + 1)


def check_seed(arguments, seed):
    """The outcome for each target, with a description of each failure."""
    case = generate_in_worker(seed)
    if needs_static_shapes(arguments.options.split()):
        case = replace(case, calls=(0,), is_static=True)
    results = []
    for target in arguments.targets:
        outcome = check_case(case, target, arguments.options.split())
        description = ""
        if is_failure(outcome):
            smallest, smallest_outcome = shrink_case(case, target, arguments.options.split())
            smallest.save(arguments.output_directory / f"{seed}-{target}", target)
            detail = smallest_outcome.detail if is_failure(smallest_outcome) else f"not repeatable: {outcome.detail}"
            op_types = " ".join(x.node.op_type for x in smallest.list_computed())
            description = f"seed {seed} to {target}: {outcome.kind} [{op_types}] {' '.join(detail.split())[:400]}"
            description += "" if arguments.brief else "\n" + describe_case(smallest)
        elif arguments.verbose and outcome.kind != "right":
            description = f"seed {seed} to {target}: {outcome.kind} {' '.join(outcome.detail.split())[:300]}"
        results.append((target, outcome.kind, description))
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.generated", description=__doc__)
    parser.add_argument("seeds", type=parse_seeds, help="a range such as 0:20000, or a list such as 3,17")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default the first four")
    parser.add_argument("--options", default="", help="more options for nnx, as in --options=--no-optimize")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--output-directory", type=Path, default=Path(__file__).parents[2] / "build" / "generated")
    parser.add_argument("--brief", action="store_true", help="print one line for each failure")
    parser.add_argument("--verbose", action="store_true", help="print the refusals too")
    arguments = parser.parse_args()
    arguments.targets = arguments.targets or list(FILE_NAMES)
    counts = {target: Counter() for target in arguments.targets}
    with multiprocessing.Pool(arguments.jobs) as pool:
        for results in pool.imap(partial(check_seed, arguments), arguments.seeds, chunksize=4):
            for target, kind, description in results:
                counts[target][kind] += 1
                if description:
                    print(description, flush=True)
    for target, kinds in counts.items():
        print(f"generated to {target}: " + ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    return int(any(kinds[kind] for kinds in counts.values() for kind in ("wrong", "invalid", "crash")))


if __name__ == "__main__":
    sys.exit(main())
