"""Trained networks for speech, from huggingface.co."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download

from ..conformance.cases import Arrays
from .ports import Port, make_float_port, make_token_port
from .torch_export import Tensors, TorchModel, run_onnx_source


@dataclass
class PublishedModel:
    repository: str
    file_name: str
    samples: list[Arrays]

    def export(self, directory: Path) -> list[tuple[Arrays, Arrays]]:
        shutil.copyfile(hf_hub_download(self.repository, self.file_name), directory / "model.onnx")
        return run_onnx_source(directory, self.samples)


def make_piper() -> PublishedModel:
    """Both noise scales are 0, so that the random ops do not affect the waveform."""
    random = np.random.default_rng(0)
    samples: list[Arrays] = [
        {
            "input": random.integers(14, 60, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.array([0, 1, 0], np.float32),
        }
        for lengths in ([11], [7, 4])
    ]
    return PublishedModel("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", samples)


def make_whisper_tiny() -> TorchModel:
    network = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def run(inputs: Tensors) -> Tensors:
        return {"logits": network(**inputs, use_cache=False).logits}

    ports: dict[str, Port] = {
        "input_features": make_float_port("batch", 80, 3000),
        "decoder_input_ids": make_token_port("batch", "length", limit=network.config.vocab_size),
    }
    return TorchModel(network, run, ports, [{"batch": 2, "length": 3}, {"batch": 1, "length": 6}], is_trained=True)
