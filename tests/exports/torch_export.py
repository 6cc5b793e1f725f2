"""Exports a PyTorch network with `torch.onnx.export`, and computes its expected outputs in ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..conformance.cases import Arrays
from ..conformance.onnx_runtime import load_onnx
from .ports import Port, Sizes, generate_feeds

Tensors = dict[str, torch.Tensor]


class NamedPorts(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, run: Callable[[Tensors], Tensors]) -> None:
        super().__init__()
        self.network = network
        self.run = run

    def forward(self, inputs: Tensors) -> Tensors:
        return self.run(inputs)


def randomize_parameters(module: torch.nn.Module, inputs: Tensors) -> None:
    """The default initializers leave attention almost uniform and biases at zero, which would hide faults."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        if parameter.ndim > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        elif parameter.min() == parameter.max():
            parameter.add_(torch.randn_like(parameter) * 0.1)
        else:
            parameter.normal_(std=0.1)
    for layer in module.modules():
        if isinstance(layer, (torch.nn.BatchNorm1d, torch.nn.BatchNorm2d)):
            layer.train()
            layer.momentum = 1.0
    module(inputs)
    module.eval()


def run_onnx_source(directory: Path, samples: list[Arrays]) -> list[tuple[Arrays, Arrays]]:
    """Pairs each sample with its expected outputs."""
    run = load_onnx(directory / "model.onnx")
    return [(feeds, run(feeds)) for feeds in samples]


@dataclass
class TorchModel:
    network: Any
    run: Callable[[Tensors], Tensors]
    """Calls `network`. The keys name the ports."""
    ports: dict[str, Port]
    sample_sizes: list[Sizes]
    """The model is traced at the first sizes. They exceed 1, since the tracer makes a dimension of size 1 static."""
    is_trained: bool = False
    uses_dynamo: bool = True
    """False selects the TorchScript exporter, for a network that the default exporter cannot trace."""

    def export(self, directory: Path) -> list[tuple[Arrays, Arrays]]:
        samples = generate_feeds(self.ports, self.sample_sizes)
        inputs = {name: torch.from_numpy(array) for name, array in samples[0].items()}
        module = NamedPorts(self.network, self.run).eval()
        dynamic_axes = {
            name: {axis: size for axis, size in enumerate(port.dimensions) if isinstance(size, str)}
            for name, port in self.ports.items()
        }
        with torch.no_grad():
            if not self.is_trained:
                randomize_parameters(module, inputs)
            torch.onnx.export(
                module,
                (),
                directory / "model.onnx",
                kwargs={"inputs": inputs},
                input_names=list(inputs),
                output_names=list(module(inputs)),
                dynamo=self.uses_dynamo,
                dynamic_shapes={"inputs": dynamic_axes} if self.uses_dynamo else None,
                dynamic_axes=None if self.uses_dynamo else dynamic_axes,
                verbose=False,
            )
        return run_onnx_source(directory, samples)
