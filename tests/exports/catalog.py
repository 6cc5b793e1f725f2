"""Lists the models of the suite, without importing the frameworks that build them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    module: str
    """The module of this package that defines the function `make_NAME`."""
    name: str
    attention_count: int
    """The number of scaled dot-product attention layers."""
    is_representative: bool = False
    """Whether `--quick` checks the model."""


MODELS = [
    Model("text", "llama", 2, is_representative=True),
    Model("text", "mistral", 1),
    Model("text", "gemma2", 2, is_representative=True),
    Model("text", "qwen3", 1),
    Model("text", "gpt2", 1),
    Model("text", "gpt_neox", 1),
    Model("text", "bloom", 1),
    Model("text", "bert", 2),
    Model("text", "roberta", 1),
    Model("text", "modernbert", 2),
    Model("text", "deberta", 1),
    Model("text", "clip_text", 1),
    Model("text", "torch_encoder", 1),
    Model("text", "t5", 3, is_representative=True),
    Model("text", "bart", 3),
    Model("speech", "wav2vec2", 1),
    Model("speech", "conformer", 1),
    Model("speech", "spectrogram_gru", 0),
    Model("vision", "dinov2", 1, is_representative=True),
    Model("vision", "swin", 2),
    Model("vision", "convnext", 0),
    Model("vision", "efficientnet", 0),
    Model("vision", "resnet", 0),
    Model("vision", "squeezenet", 0),
    Model("vision", "segformer", 2),
    Model("vision", "deeplab", 0),
    Model("vision", "flow_unet", 0, is_representative=True),
    Model("vision", "detr", 3),
    Model("vision", "mask_rcnn", 0, is_representative=True),
    Model("vision", "diffusion_unet", 2),
    Model("vision", "vae_decoder", 1),
    Model("keras_models", "keras_lstm", 0),
    Model("keras_models", "keras_gru", 0),
    Model("keras_models", "keras_masked_lstm", 0, is_representative=True),
    Model("keras_models", "keras_seq2seq", 1),
    Model("keras_models", "keras_transformer", 1, is_representative=True),
    Model("keras_models", "keras_decoder", 1),
    Model("keras_models", "keras_unet", 0),
    Model("trained", "piper", 0),
    Model("trained", "whisper_tiny", 12),
]
