"""Models in plain JAX with seeded random weights, exported with a symbolic batch size."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.export import samples
from tools.export.records import write_cases, write_summary

Layer = Callable[[Any], Any]

_BATCH_SIZES = (1, 3, 8)


class Layers:
    """Makes layers that close over their weights, and counts the weights' bytes."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.weight_bytes = 0

    def weight(self, *shape: int, mean: float = 0.0, spread: float = 0.1) -> Any:
        values = self.rng.normal(mean, spread, shape).astype(np.float32)
        self.weight_bytes += values.nbytes
        return jnp.asarray(values)

    def dense(self, inputs: int, outputs: int) -> Layer:
        kernel, bias = self.weight(inputs, outputs, spread=inputs**-0.5), self.weight(outputs)
        return lambda x: x @ kernel + bias

    def conv(self, inputs: int, outputs: int) -> Layer:
        kernel = self.weight(3, 3, inputs, outputs, spread=(9 * inputs) ** -0.5)
        layout = ("NHWC", "HWIO", "NHWC")
        return lambda x: lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", dimension_numbers=layout
        )

    def batch_norm(self, width: int) -> Layer:
        mean, variance = self.weight(width), self.weight(width, mean=1.0)
        offset, scale = self.weight(width), self.weight(width, mean=1.0)
        return lambda x: (x - mean) * lax.rsqrt(variance + 1e-5) * scale + offset

    def layer_norm(self, width: int) -> Layer:
        offset, scale = self.weight(width), self.weight(width, mean=1.0)

        def apply(x: Any) -> Any:
            mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
            return (x - mean) * lax.rsqrt(variance + 1e-5) * scale + offset

        return apply

    def residual_stage(self, inputs: int, width: int) -> Layer:
        """Widens, halves the image by max pooling, then applies one residual block."""
        widen, first, second = (self.conv(n, width) for n in (inputs, width, width))
        norms = [self.batch_norm(width) for _ in range(3)]

        def apply(x: Any) -> Any:
            x = jax.nn.relu(norms[0](widen(x)))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
            return jax.nn.relu(x + norms[2](second(jax.nn.relu(norms[1](first(x))))))

        return apply

    def causal_attention(self, width: int, heads: int) -> Layer:
        project, merge = self.dense(width, 3 * width), self.dense(width, width)

        def apply(x: Any) -> Any:
            batch, length, _ = x.shape
            parts = jnp.split(project(x), 3, axis=-1)
            query, key, value = (part.reshape(batch, length, heads, -1) for part in parts)
            scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) * (width // heads) ** -0.5
            visible = jnp.tril(jnp.ones((length, length), bool))
            weights = jax.nn.softmax(jnp.where(visible, scores, -1e30))
            return merge(jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(x.shape))

        return apply

    def transformer_block(self, width: int, heads: int) -> Layer:
        attend = self.causal_attention(width, heads)
        expand, contract = self.dense(width, 4 * width), self.dense(4 * width, width)
        first_norm, second_norm = self.layer_norm(width), self.layer_norm(width)

        def apply(x: Any) -> Any:
            x = x + attend(first_norm(x))
            return x + contract(jax.nn.gelu(expand(second_norm(x))))

        return apply

    def lstm(self, inputs: int, width: int) -> Layer:
        """Maps [time, batch, inputs] to [time, batch, width]."""
        gates = self.dense(inputs + width, 4 * width)

        def step(state: tuple[Any, Any], x: Any) -> tuple[tuple[Any, Any], Any]:
            hidden, cell = state
            admit, keep, update, emit = jnp.split(gates(jnp.concatenate([x, hidden], -1)), 4, -1)
            cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(admit) * jnp.tanh(update)
            hidden = jax.nn.sigmoid(emit) * jnp.tanh(cell)
            return (hidden, cell), hidden

        def apply(xs: Any) -> Any:
            zeros = jnp.zeros((xs.shape[1], width))
            return lax.scan(step, (zeros, zeros), xs)[1]

        return apply


def cnn(folder: Path) -> None:
    """A residual network of nine convolutions on 64 x 64 images."""
    layers = Layers()
    stages = [layers.residual_stage(*widths) for widths in ((3, 32), (32, 64), (64, 128))]
    classify = layers.dense(128, 100)

    def model(x: Any) -> Any:
        for stage in stages:
            x = stage(x)
        return classify(x.mean(axis=(1, 2)))

    _export(folder, model, layers, [samples.images(layers.rng, n, 64) for n in _BATCH_SIZES])


def transformer(folder: Path) -> None:
    """A causal language model of four blocks, 256 wide, on 64 tokens."""
    vocabulary, length, width = 2000, 64, 256
    layers = Layers()
    embeddings, positions = layers.weight(vocabulary, width), layers.weight(length, width)
    blocks = [layers.transformer_block(width, heads=4) for _ in range(4)]
    norm = layers.layer_norm(width)

    def model(ids: Any) -> Any:
        x = embeddings[ids] + positions
        for block in blocks:
            x = block(x)
        return norm(x) @ embeddings.T

    ids = [layers.rng.integers(vocabulary, size=(n, length), dtype=np.int32) for n in _BATCH_SIZES]
    _export(folder, model, layers, ids)


def rnn(folder: Path) -> None:
    """Two LSTM layers of 256 units, over 100 steps."""
    layers = Layers()
    first, second, classify = layers.lstm(64, 256), layers.lstm(256, 256), layers.dense(256, 10)

    def model(x: Any) -> Any:
        return classify(second(first(x.swapaxes(0, 1)))[-1])

    series = [layers.rng.standard_normal((n, 100, 64), np.float32) for n in _BATCH_SIZES]
    _export(folder, model, layers, series)


def _export(folder: Path, model: Layer, layers: Layers, arguments: list[Any]) -> None:
    shape = (*jax.export.symbolic_shape("batch"), *arguments[0].shape[1:])
    compiled = jax.jit(model)
    exported = jax.export.export(compiled)(jax.ShapeDtypeStruct(shape, arguments[0].dtype))
    text = exported.mlir_module()
    (folder / "model.jax_exported").write_bytes(exported.serialize())
    (folder / "model.mlir").write_text(text)
    (folder / "model.mlirbc").write_bytes(exported.mlir_module_serialized)

    cases = [{"arg0": argument} for argument in arguments]
    write_cases(folder, lambda inputs: {"result0": compiled(inputs["arg0"])}, cases)
    ops = Counter(re.findall(r"\b(?:stablehlo|chlo)\.\w+", text))
    write_summary(folder, layers.weight_bytes, ops)
