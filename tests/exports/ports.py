"""Describes the inputs of a model, and generates seeded samples of them at several sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..conformance.cases import Array, Arrays

VOCABULARY_SIZE = 96

Sizes = dict[str, int]
"""The size of each dynamic dimension, by name."""


@dataclass
class Port:
    dimensions: tuple[int | str, ...]
    """A string names a dynamic dimension."""
    generate: Callable[[np.random.Generator, tuple[int, ...]], Array]


def make_float_port(*dimensions: int | str) -> Port:
    return Port(dimensions, lambda random, shape: random.standard_normal(shape, np.float32))


def make_token_port(*dimensions: int | str, limit: int = VOCABULARY_SIZE) -> Port:
    return Port(dimensions, lambda random, shape: random.integers(0, limit, shape))


def make_padding_mask(shape: tuple[int, ...], side: Literal["left", "right"]) -> Array:
    """Ones, with zeros for padding. Each row has more padding than the one before, and at least one token."""
    batch_size, length = shape
    token_counts = length - length * np.arange(batch_size) // (batch_size + 1)
    mask = (np.arange(length) < token_counts[:, None]).astype(np.int64)
    return mask if side == "right" else mask[:, ::-1].copy()


def make_mask_port(*dimensions: str, side: Literal["left", "right"] = "right") -> Port:
    return Port(dimensions, lambda _, shape: make_padding_mask(shape, side))


def generate_feeds(ports: dict[str, Port], sample_sizes: list[Sizes]) -> list[Arrays]:
    random = np.random.default_rng(0)
    return [
        {
            name: port.generate(
                random, tuple(sizes[size] if isinstance(size, str) else size for size in port.dimensions)
            )
            for name, port in ports.items()
        }
        for sizes in sample_sizes
    ]
