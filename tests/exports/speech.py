"""Networks for speech, with random weights."""

import torch
import transformers

from .ports import make_float_port, make_mask_port
from .text import HIDDEN_SIZE, make_network
from .torch_export import Tensors, TorchModel

WAVEFORM_SIZES = [{"batch": 2, "samples": 400}, {"batch": 3, "samples": 731}]


def make_waveform_encoder(model_type: str, attention: str, **config: object) -> TorchModel:
    network = make_network(
        transformers.AutoModelForCTC,
        model_type,
        attention,
        conv_dim=(8, 8),
        conv_kernel=(10, 3),
        conv_stride=(5, 2),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **config,
    )
    ports = {"input_values": make_float_port("batch", "samples"), "attention_mask": make_mask_port("batch", "samples")}
    return TorchModel(network, lambda inputs: dict(network(**inputs)), ports, WAVEFORM_SIZES)


def make_wav2vec2() -> TorchModel:
    return make_waveform_encoder("wav2vec2", "sdpa")


def make_conformer() -> TorchModel:
    return make_waveform_encoder(
        "wav2vec2-conformer", "eager", position_embeddings_type="relative", max_source_positions=100
    )


class SpectrogramGru(torch.nn.Module):
    """A voice activity detector: a short-time Fourier transform, a convolution and a bidirectional GRU."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = torch.nn.Conv1d(17, HIDDEN_SIZE, 3, stride=2, padding=1)
        self.gru = torch.nn.GRU(HIDDEN_SIZE, 8, batch_first=True, bidirectional=True)
        self.window = torch.nn.Buffer(torch.hann_window(32))

    def forward(self, inputs: Tensors) -> Tensors:
        spectrum = torch.stft(inputs["waveform"], 32, 16, window=self.window, return_complex=False)
        features = self.convolution(spectrum.square().sum(-1).log1p()).relu()
        sequence, state = self.gru(features.transpose(1, 2))
        return {"sequence": sequence, "state": state}


def make_spectrogram_gru() -> TorchModel:
    network = SpectrogramGru()
    return TorchModel(network, network, {"waveform": make_float_port("batch", "samples")}, WAVEFORM_SIZES)
