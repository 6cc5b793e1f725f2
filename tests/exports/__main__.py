"""Converts small models from today's exporters, and checks each result at several sizes in the target's runtime."""

import argparse
import multiprocessing
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx

from ..conformance.cases import load_case, walk_nodes
from ..conformance.runner import TARGETS, check_conformance
from .catalog import MODELS, Model

ROOT = Path(__file__).parents[2]
DEFAULT_TARGETS = ["onnx", "tflite", "openvino", "saved_model"]
FIRST_ATTENTION_OPSET = 23


@dataclass
class Result:
    model: Model
    kind: str
    detail: str
    fused_attention_count: int | None
    """None if the converted model's format or opset has no attention op."""


def export_missing_models(models: list[Model], directory: Path) -> None:
    missing = [model for model in models if not (directory / model.name / "case.json").exists()]
    for uses_keras in (False, True):
        if names := [model.name for model in missing if (model.module == "keras_models") == uses_keras]:
            subprocess.run([sys.executable, "-m", "tests.exports.export", directory, *names], cwd=ROOT, check=True)


def count_fused_attention_ops(target: str, output_directory: Path) -> int | None:
    if target == "openvino":
        return (output_directory / "out.xml").read_text().count('type="ScaledDotProductAttention"')
    if target == "onnx":
        model = onnx.load(output_directory / "out.onnx", load_external_data=False)
        if any(opset.domain == "" and opset.version >= FIRST_ATTENTION_OPSET for opset in model.opset_import):
            return sum(node.op_type == "Attention" for node in walk_nodes(model.graph))
    return None


def check_model(directory: Path, target: str, options: list[str], model: Model) -> Result:
    with tempfile.TemporaryDirectory() as output_directory:
        outcome = check_conformance(load_case(directory / model.name), target, Path(output_directory), options)
        count = count_fused_attention_ops(target, Path(output_directory)) if outcome.kind == "right" else None
    return Result(model, outcome.kind, " ".join(outcome.detail.split()), count)


def report_results(title: str, results: list[Result]) -> bool:
    """Returns whether every model is right."""
    fused_count = layer_count = 0
    for result in results:
        if result.kind != "right":
            print(f"  {result.model.name}: {result.kind} {result.detail[:600]}")
        if result.fused_attention_count is not None:
            fused_count += result.fused_attention_count
            layer_count += result.model.attention_count
        if result.fused_attention_count not in (None, result.model.attention_count):
            print(
                f"  {result.model.name}: {result.fused_attention_count} attention ops"
                f" for {result.model.attention_count} layers"
            )
    right_count = sum(result.kind == "right" for result in results)
    attention_summary = f"; {fused_count} attention ops for {layer_count} layers" if layer_count else ""
    print(f"{title}: {right_count} right of {len(results)}{attention_summary}")
    return right_count == len(results)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.exports", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"conformance targets (default: {' '.join(DEFAULT_TARGETS)})")
    parser.add_argument(
        "--directory", type=Path, default=ROOT / "build" / "exports", help="the cache of the exported models"
    )
    parser.add_argument("--only", default="", help="check the models whose GROUP/NAME matches this regular expression")
    parser.add_argument("--quick", action="store_true", help="check a representative subset, which needs no download")
    parser.add_argument("--options", default="", help="more options for nnx, as in --options='--opset 23'")
    parser.add_argument("--jobs", type=int, help="the number of processes (default: one for each CPU)")
    arguments = parser.parse_args()
    if unknown_targets := [target for target in arguments.targets if target not in TARGETS]:
        parser.error(f"unknown targets {unknown_targets}; choose from {TARGETS}")
    models = [
        model
        for model in MODELS
        if re.search(arguments.only, f"{model.module}/{model.name}")
        and (model.is_representative or not arguments.quick)
    ]
    if not models:
        parser.error(f"no model matches --only '{arguments.only}'")
    directory, options = arguments.directory.resolve(), arguments.options.split()
    export_missing_models(models, directory)
    all_right = True
    for target in arguments.targets or DEFAULT_TARGETS:
        with multiprocessing.Pool(arguments.jobs) as pool:
            results = pool.map(partial(check_model, directory, target, options), models, chunksize=1)
        all_right &= report_results(" ".join(["exports to", target, *options]), results)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
