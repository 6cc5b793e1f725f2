"""Keras 3 models, exported as SavedModels with `model.export`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from ..conformance.cases import Array, Arrays
from ..conformance.tensorflow_worker import call_saved_model
from .ports import VOCABULARY_SIZE, Port, Sizes, generate_feeds, make_float_port, make_padding_mask

SEQUENCE_SIZES = [{"batch": 2, "length": 7, "target_length": 4}, {"batch": 3, "length": 18, "target_length": 1}]


@dataclass
class KerasModel:
    build: Callable[..., dict[str, Any]]
    """Takes the symbolic inputs by name, and returns the outputs by name."""
    ports: dict[str, Port]
    sample_sizes: list[Sizes]

    def export(self, directory: Path) -> list[tuple[Arrays, Arrays]]:
        # A signature lists its ports in the order of their names.
        samples = generate_feeds(dict(sorted(self.ports.items())), self.sample_sizes)
        inputs = {
            name: keras.Input(
                batch_shape=[None if isinstance(size, str) else size for size in self.ports[name].dimensions],
                dtype=array.dtype.name,
                name=name,
            )
            for name, array in samples[0].items()
        }
        keras.utils.set_random_seed(0)
        network = keras.Model(inputs, self.build(**inputs))
        # The default initializers leave biases at zero and embeddings near it, which would hide faults.
        random = np.random.default_rng(0)
        for weight in network.trainable_weights:
            weight.assign_add(random.normal(0, 0.2, weight.shape).astype(weight.dtype))
        network.export(str(directory / "saved_model"), verbose=False)
        results = call_saved_model(directory / "saved_model", samples)
        return [(feeds, dict(sorted(outputs.items()))) for feeds, outputs in zip(samples, results, strict=True)]


def generate_padded_tokens(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Token 0 is padding, which `mask_zero` turns into a mask."""
    return (random.integers(1, VOCABULARY_SIZE, shape) * make_padding_mask(shape, "right")).astype(np.int32)


FEATURE_PORTS = {"features": make_float_port("batch", "length", 6)}
TOKEN_PORTS = {"tokens": Port(("batch", "length"), generate_padded_tokens)}


def embed_tokens(tokens: Any) -> Any:
    return layers.Embedding(VOCABULARY_SIZE, 16, mask_zero=True)(tokens)


def make_keras_lstm() -> KerasModel:
    def build(features: Any) -> dict[str, Any]:
        sequence = layers.LSTM(12, return_sequences=True)(layers.Conv1D(8, 3, padding="causal")(features))
        return {"output": layers.Dense(4, "softmax")(layers.LSTM(10)(sequence))}

    return KerasModel(build, FEATURE_PORTS, SEQUENCE_SIZES)


def make_keras_gru() -> KerasModel:
    def build(features: Any) -> dict[str, Any]:
        sequence, state = layers.GRU(12, return_sequences=True, return_state=True, go_backwards=True)(features)
        sequence = layers.SimpleRNN(8, return_sequences=True)(sequence)
        return {"output": layers.GRU(12, reset_after=False)(sequence, initial_state=state), "state": state}

    return KerasModel(build, FEATURE_PORTS, SEQUENCE_SIZES)


def make_keras_masked_lstm() -> KerasModel:
    def build(tokens: Any) -> dict[str, Any]:
        sequence = layers.Bidirectional(layers.LSTM(12, return_sequences=True))(embed_tokens(tokens))
        return {"tags": layers.Dense(5)(sequence), "summary": layers.Bidirectional(layers.GRU(8))(sequence)}

    return KerasModel(build, TOKEN_PORTS, SEQUENCE_SIZES)


def make_keras_seq2seq() -> KerasModel:
    def build(tokens: Any, targets: Any) -> dict[str, Any]:
        encoded, *state = layers.LSTM(12, return_sequences=True, return_state=True)(embed_tokens(tokens))
        decoded = layers.LSTM(12, return_sequences=True)(embed_tokens(targets), initial_state=state)
        return {"logits": layers.Dense(20)(layers.Attention()([decoded, encoded]))}

    ports = TOKEN_PORTS | {"targets": Port(("batch", "target_length"), generate_padded_tokens)}
    return KerasModel(build, ports, SEQUENCE_SIZES)


def make_keras_transformer() -> KerasModel:
    def build(tokens: Any) -> dict[str, Any]:
        x = embed_tokens(tokens)
        x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(4, 8)(x, x)]))
        return {"output": layers.GlobalAveragePooling1D()(layers.Dense(16, "gelu")(x))}

    return KerasModel(build, TOKEN_PORTS, SEQUENCE_SIZES)


def make_keras_decoder() -> KerasModel:
    def build(features: Any) -> dict[str, Any]:
        x = layers.RMSNormalization()(layers.Dense(16)(features))
        return {"output": layers.GroupQueryAttention(8, 4, 2)(x, x, use_causal_mask=True)}

    return KerasModel(build, FEATURE_PORTS, SEQUENCE_SIZES)


def make_keras_unet() -> KerasModel:
    def build(image: Any) -> dict[str, Any]:
        skip = layers.BatchNormalization()(layers.Conv2D(8, 3, strides=2, padding="same", activation="relu")(image))
        x = layers.SeparableConv2D(8, 3, padding="same")(layers.MaxPooling2D(3, 2, "same")(skip))
        x = layers.UpSampling2D(interpolation="bilinear")(layers.AveragePooling2D(3, 1, "same")(x))
        x = layers.Conv2DTranspose(4, 3, strides=2, padding="same")(layers.Concatenate()([x, skip]))
        return {"mask": layers.Softmax()(layers.UpSampling2D()(x))}

    sizes = [{"batch": 2, "height": 16, "width": 24}, {"batch": 1, "height": 27, "width": 12}]
    return KerasModel(build, {"image": make_float_port("batch", "height", "width", 3)}, sizes)
