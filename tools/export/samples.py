"""Seeded inputs for the test cases."""

import numpy as np
from numpy.typing import NDArray

from tools.export.records import Arrays


def images(rng: np.random.Generator, batch: int, size: int = 224) -> NDArray[np.float32]:
    """NHWC images in [-1, 1], with structure at several scales.

    White noise would not do: pooling averages it away, so all images would score alike.
    """
    total = np.zeros((batch, size, size, 3))
    for block in (1, 4, 16, 32):
        coarse = rng.normal(size=(batch, size // block, size // block, 3))
        total += coarse.repeat(block, axis=1).repeat(block, axis=2)
    return np.tanh(total / 3).astype(np.float32)


def sound(rng: np.random.Generator, batch: int, length: int) -> NDArray[np.float32]:
    """Rows of three tones that swell and fade, with a little noise."""
    time = np.arange(length) / 16000
    pitches, rates = rng.uniform(100, 1500, (batch, 3, 1)), rng.uniform(1, 9, (batch, 3, 1))
    tones = np.sin(2 * np.pi * pitches * time) * np.sin(rates * time + pitches)
    mixed: NDArray[np.float64] = tones.mean(axis=1) + rng.normal(0, 0.02, (batch, length))
    return mixed.astype(np.float32)


def tokens(rng: np.random.Generator, vocabulary: int, lengths: list[int]) -> Arrays:
    """One row of token ids for each length, padded on the right to the longest."""
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    ids = rng.integers(vocabulary, size=mask.shape) * mask
    return {"input_ids": ids.astype(np.int32), "attention_mask": mask.astype(np.int32)}
