"""Exports models as conformance cases: `python -m tests.exports.export DIRECTORY NAME...`.

The models of one run must use one framework, since TensorFlow does not share a process with PyTorch.
"""

import importlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np

from .catalog import MODELS, Model


def export_case(model: Model, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    make_model = getattr(importlib.import_module(f".{model.module}", __package__), f"make_{model.name}")
    samples = make_model().export(directory)
    for index, (feeds, expected) in enumerate(samples):
        for name, array in expected.items():
            if array.size == 0 or not np.isfinite(array).all():
                raise ValueError(f"output '{name}' of {model.name} is empty or not finite in sample {index}")
        suffix = f".{index}.npz" if index else ".npz"
        np.savez(directory / f"inputs{suffix}", allow_pickle=False, **feeds)
        np.savez(directory / f"expected{suffix}", allow_pickle=False, **expected)
    # This file comes last, because it marks the case as complete.
    (directory / "case.json").write_text(json.dumps({"inputs": list(feeds), "outputs": list(expected), "tags": []}))


def main() -> None:
    warnings.simplefilter("ignore")
    for model in MODELS:
        if model.name in sys.argv[2:]:
            print("exporting", model.name, flush=True)
            export_case(model, Path(sys.argv[1]) / model.name)


if __name__ == "__main__":
    main()
