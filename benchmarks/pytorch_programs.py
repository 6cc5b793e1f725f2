"""Captures a seeded network, and saves it or times a peer on it: `pytorch_programs.py save|PEER NETWORK OUTPUT`.

A peer may run in another environment, so this script imports no project module.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Logits(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> Any:
        return self.network(x, use_cache=False).logits


def make_network(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if name == "resnet50":
        import torchvision

        return torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)
    if name == "gpt2":
        import transformers

        network = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model("gpt2"))
        return Logits(network), torch.randint(0, 50000, (1, 64))
    return torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(75))), torch.randn(1, 4096)


def main(action: str, name: str, output: Path) -> None:
    network, x = make_network(name)
    program = torch.export.export(network.eval(), (x,))
    if action == "save":
        output.mkdir(parents=True, exist_ok=True)
        torch.export.save(program, output / "model.pt2")
        np.savez(output / "inputs.npz", allow_pickle=False, **{str(program.graph_signature.user_inputs[0]): x.numpy()})
        np.savez(output / "expected.npz", output=network(x).detach().numpy())
        return
    if action == "litert-torch":
        import litert_torch

        # It takes only a module, so it traces the captured one again.
        start = time.perf_counter()
        litert_torch.convert(program.module(), (x,)).export(str(output))
    else:
        import onnxscript  # noqa: F401

        start = time.perf_counter()
        torch.onnx.export(program, f=output)
    print(f"\nseconds: {time.perf_counter() - start}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
