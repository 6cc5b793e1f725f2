"""Generates the zoo: real network architectures as conformance cases (model, inputs, expected outputs)."""

import argparse
import json
import shutil
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision
from numpy.typing import NDArray

Feeds = dict[str, NDArray[np.generic]]

VISION_NETWORKS = [
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "shufflenet_v2_x1_0",
    "convnext_tiny",
    "vit_b_16",
    "swin_t",
]
HELD_OUT_NETWORKS = ["regnet_y_8gf", "squeezenet1_1"]
"""One large and one small network that are only measured: nnx is not tuned for them."""
IMAGE_SHAPE = (3, 224, 224)
TEXT_SHAPES = [(1, 128), (3, 7)]


def make_random_network(name: str) -> torch.nn.Module:
    """A torchvision network in which every parameter matters to the output."""
    torch.manual_seed(0)
    network: torch.nn.Module = torchvision.models.get_model(name, weights=None)
    with torch.no_grad():
        for key, parameter in network.named_parameters():
            # Default initializers leave biases, heads and layer scales near zero, which would hide bugs.
            if "layer_scale" in key:
                parameter.uniform_(0.05, 0.2)
            elif parameter.min() == parameter.max():
                parameter.add_(torch.randn_like(parameter) * 0.05)
        network.eval()
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.train()
                module.momentum = 1.0
        network(torch.randn(8, *IMAGE_SHAPE))
    return network.eval()


def export_vision_network(name: str, dynamo: bool, model: Path) -> list[Feeds]:
    torch.onnx.export(
        make_random_network(name),
        (torch.randn(1, *IMAGE_SHAPE),),
        model,
        input_names=["input"],
        output_names=["output"],
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )
    return [{"input": torch.randn(1, *IMAGE_SHAPE).numpy()} for _ in range(2)]


def make_text_feeds(with_token_types: bool, shapes: Sequence[tuple[int, int]] = TEXT_SHAPES) -> list[Feeds]:
    random = np.random.default_rng(0)
    samples = []
    for shape in shapes:
        mask = np.ones(shape, np.int64)
        mask[-1, -2:] = 0
        feeds: Feeds = {"input_ids": random.integers(1000, 20000, shape), "attention_mask": mask}
        if with_token_types:
            feeds["token_type_ids"] = random.integers(0, 2, shape)
        samples.append(feeds)
    return samples


def download_minilm(model: Path) -> list[Feeds]:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), model)
    return make_text_feeds(with_token_types=True)


class FirstOutput(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.network(input_ids, attention_mask=attention_mask, use_cache=False)[0]
        return output


def export_text_network(network: torch.nn.Module, samples: list[Feeds], dynamo: bool, model: Path) -> list[Feeds]:
    names = list(samples[-1])
    torch.onnx.export(
        FirstOutput(network).eval(),
        tuple(torch.from_numpy(array) for array in samples[-1].values()),
        model,
        input_names=names,
        output_names=["output"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in [*names, "output"]},
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )
    return samples


def export_distilgpt2(dynamo: bool, model: Path) -> list[Feeds]:
    from transformers import AutoModelForCausalLM

    network = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")
    return export_text_network(network, make_text_feeds(with_token_types=False), dynamo, model)


def export_long_encoder(model: Path) -> list[Feeds]:
    """MiniLM as PyTorch's default exporter writes it, on 512 tokens."""
    from transformers import AutoModel

    network = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    return export_text_network(network, make_text_feeds(False, [(1, 512), (3, 7)]), True, model)


def write_case(directory: Path, export: Callable[[Path], list[Feeds]]) -> None:
    """Writes a case in the corpus layout. Further samples are `inputs.1.npz`, `expected.1.npz` and so on."""
    directory.mkdir(parents=True, exist_ok=True)
    samples = export(directory / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(directory / "model.onnx", options)
    outputs = [port.name for port in session.get_outputs()]
    expected_outputs = [session.run(None, feeds) for feeds in samples]
    first, second = (sample_outputs[0].ravel()[:1000] for sample_outputs in expected_outputs)
    if np.abs(first - second).max() < 0.01 * np.abs(first).max():
        raise SystemExit(f"{directory.name}: the output hardly depends on the input")
    for index, (feeds, sample_outputs) in enumerate(zip(samples, expected_outputs, strict=True)):
        suffix = f".{index}.npz" if index else ".npz"
        np.savez(directory / f"inputs{suffix}", allow_pickle=False, **feeds)
        np.savez(directory / f"expected{suffix}", allow_pickle=False, **dict(zip(outputs, sample_outputs, strict=True)))
    (directory / "case.json").write_text(json.dumps({"inputs": list(samples[0]), "outputs": outputs, "tags": []}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", help="the networks to make (default: all that are missing)")
    parser.add_argument("--dynamo", action="store_true", help="export through torch.export, not TorchScript")
    arguments = parser.parse_args()
    exports: dict[str, Callable[[Path], list[Feeds]]] = {
        **{
            name: partial(export_vision_network, name, arguments.dynamo) for name in VISION_NETWORKS + HELD_OUT_NETWORKS
        },
        "minilm": download_minilm,
        "minilm_512": export_long_encoder,
        "distilgpt2": partial(export_distilgpt2, arguments.dynamo),
    }
    warnings.simplefilter("ignore")
    for name in arguments.names or exports:
        directory = arguments.directory / "onnx" / name
        if arguments.names or not (directory / "case.json").exists():
            print("making", name, flush=True)
            write_case(directory, exports[name])


if __name__ == "__main__":
    main()
