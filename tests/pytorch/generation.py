"""Compares greedy generation with a KV cache in PyTorch and in each runtime: `generation.py [MODEL]`."""

import gc
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from ..conformance.litert_runtime import load_tflite
from ..conformance.onnx_runtime import load_onnx
from ..conformance.openvino_runtime import load_openvino
from ..conformance.runner import run_nnx

TOKEN_COUNT = 32
PROMPT = "The three most important things to know about compilers are"
RUNTIMES = {
    "out.onnx": lambda model: load_onnx(model, optimize=True),
    "out.tflite": load_tflite,
    "out.xml": load_openvino,
}


class Decoder(torch.nn.Module):
    """One step of generation. `past` has the keys and the values of each layer in turn."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, past):
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.network(input_ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        return {
            "logits": logits,
            "present": [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)],
        }


def make_cache(config, length):
    return [
        torch.zeros(1, config.num_key_value_heads, length, config.head_dim) for _ in range(2 * config.num_hidden_layers)
    ]


def export_decoder(network, path):
    past = make_cache(network.config, 3)
    dynamic_shapes = ({1: torch.export.Dim.DYNAMIC}, [{2: torch.export.Dim.DYNAMIC}] * len(past))
    program = torch.export.export(
        Decoder(network), (torch.ones(1, 5, dtype=torch.int64), past), dynamic_shapes=dynamic_shapes
    )
    torch.export.save(program, path)


def generate_tokens(program, input_ids, config):
    past = [tensor.numpy() for tensor in make_cache(config, 0)]
    tokens = []
    for _ in range(TOKEN_COUNT):
        logits, *past = program(
            {"input_ids": input_ids} | {f"past_{index}": array for index, array in enumerate(past)}
        ).values()
        tokens.append(int(logits[0, -1].argmax()))
        input_ids = np.array([tokens[-1:]])
    return tokens


def main(name="HuggingFaceTB/SmolLM2-135M-Instruct", cache_directory=Path("build/pytorch")):
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    input_ids = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    expected = network.generate(input_ids, do_sample=False, max_new_tokens=TOKEN_COUNT, eos_token_id=None)[
        0, -TOKEN_COUNT:
    ].tolist()
    gc.set_threshold(200_000)
    model = cache_directory / f"{Path(name).name}.pt2"
    if not model.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        export_decoder(network, model)
    mismatch_count = 0
    for output_name, load_model in RUNTIMES.items():
        with tempfile.TemporaryDirectory() as directory:
            run_nnx("convert", model, Path(directory, output_name))
            actual = generate_tokens(load_model(Path(directory, output_name)), input_ids.numpy(), network.config)
        print(
            f"{output_name}: {'the same tokens' if actual == expected else f'{actual} instead of {expected}'}",
            flush=True,
        )
        mismatch_count += actual != expected
    return mismatch_count


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
