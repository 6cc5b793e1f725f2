"""Exports the models of tests/pytorch/models.py, and checks their conversions against PyTorch's outputs."""

import argparse
import gc
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from ..conformance.cases import Case
from ..conformance.runner import TARGETS, check_conformance
from .capture import accepts_inputs, export_program, save_case
from .models import MODELS


def export_model(name, directory):
    torch.manual_seed(0)
    model = MODELS[name]()
    program = export_program(model.module, model.samples[0], model.dynamic_axes)
    program_module = program.module(check_guards=False)
    samples = [model.samples[0], *(inputs for inputs in model.samples[1:] if accepts_inputs(program_module, inputs))]
    directory.mkdir(parents=True, exist_ok=True)
    case = save_case(program, model.module, samples, directory / "model.pt2")
    for index, (feeds, expected) in enumerate(case.samples):
        np.savez(directory / f"inputs{index}.npz", **feeds)
        np.savez(directory / f"expected{index}.npz", **expected)


def get_case(name, cache_directory):
    directory = cache_directory / name
    if not (directory / "expected0.npz").exists():
        export_model(name, directory)
    pairs = zip(sorted(directory.glob("inputs*.npz")), sorted(directory.glob("expected*.npz")), strict=True)
    return Case(
        name, directory / "model.pt2", [(dict(np.load(inputs)), dict(np.load(outputs))) for inputs, outputs in pairs]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=[*TARGETS, []], help="without any, the models are only exported")
    parser.add_argument("--only", default="", metavar="REGEX", help="selects models by name")
    parser.add_argument("--cache", type=Path, default=Path("build/pytorch"), help="holds the exported models")
    arguments = parser.parse_args()
    # Both make torch.export faster.
    gc.set_threshold(200_000)
    torch.fx.config.do_not_emit_stack_traces = True
    counts = {target: Counter() for target in ["export", *arguments.targets]}
    for name in filter(re.compile(arguments.only).search, MODELS):
        try:
            case = get_case(name, arguments.cache)
        except Exception as error:
            counts["export"]["failed"] += 1
            print(f"{name}: the export failed: {error!r:.500}", flush=True)
            continue
        counts["export"]["right"] += 1
        for target in arguments.targets:
            with tempfile.TemporaryDirectory() as directory:
                outcome = check_conformance(case, target, Path(directory), [])
            counts[target][outcome.kind] += 1
            if outcome.kind != "right":
                print(f"{name} to {target}: {outcome.kind}: {outcome.detail:.800}", flush=True)
    for target, count in counts.items():
        print(f"{target}: {', '.join(f'{number} {kind}' for kind, number in count.items())}")
    return any(set(count) - {"right", "refused"} for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
