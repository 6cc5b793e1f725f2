"""Exports the zoo's torchvision networks at batch 1, makes the batch dynamic, and checks batches of 3 and 1."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from .conformance.cases import Case
from .conformance.runner import check_conformance

TARGETS = ["onnx", "tflite"]
FULL_SIZE_NETWORKS = ["vit_b_16", "swin_t"]
"""Their position embeddings and windows are made for 224 pixels. The others run on smaller images."""


def export_networks(directory, dynamo):
    """Saves each network that is missing, with PyTorch's own result for a batch of 3."""
    import torch

    from benchmarks.zoo import VISION_NETWORKS, make_random_network

    warnings.simplefilter("ignore")
    for name in VISION_NETWORKS:
        if (directory / f"{name}.npz").exists():
            continue
        size = 224 if name in FULL_SIZE_NETWORKS else 64
        network, images = make_random_network(name), torch.randn(3, 3, size, size)
        torch.onnx.export(
            network,
            (images[:1],),
            directory / f"{name}.onnx",
            input_names=["input"],
            output_names=["output"],
            opset_version=18 if dynamo else 17,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
        )
        with torch.no_grad():
            np.savez(directory / f"{name}.npz", input=images.numpy(), output=network(images).numpy())


def check_network(model, target):
    with np.load(model.with_suffix(".npz")) as arrays:
        images, logits = arrays["input"], arrays["output"]
    case = Case(model.stem, model, [({"input": images[:count]}, {"output": logits[:count]}) for count in (3, 1)])
    shape = ",".join(map(str, images.shape[1:]))
    with tempfile.TemporaryDirectory() as temporary_directory:
        return check_conformance(case, target, Path(temporary_directory), [f"--shape=input=N,{shape}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the exported networks are cached")
    parser.add_argument("--dynamo", action="store_true", help="export through torch.export, not TorchScript")
    parser.add_argument("--only", default="", help="check only the networks whose name contains this text")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    export_networks(arguments.directory, arguments.dynamo)
    failure_count = 0
    for model in sorted(arguments.directory.glob(f"*{arguments.only}*.onnx".replace("**", "*"))):
        for target in TARGETS:
            outcome = check_network(model, target)
            print(model.stem, target, outcome.kind, outcome.detail, flush=True)
            failure_count += outcome.kind != "right"
    sys.exit(1 if failure_count else 0)


if __name__ == "__main__":
    main()
