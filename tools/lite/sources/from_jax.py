"""Exports JAX functions into the folder given, each with a fixed and with a symbolic batch."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.lite.sources import save_case

_RANDOM = np.random.default_rng(0)


def _weights(*shape: int) -> Any:
    return _RANDOM.normal(0, 0.3, shape).astype(np.float32)


_FILTER, _DEPTHWISE, _LINE = _weights(3, 3, 4, 4), _weights(3, 3, 1, 4), _weights(3, 4, 4)
_MATRIX, _VECTOR = _weights(4, 4), _weights(4)
_LAST = ("NHWC", "HWIO", "NHWC")


def _convolutions(x: Any) -> Any:
    def conv(filters: Any, strides: Any, padding: Any, **options: Any) -> Any:
        options["dimension_numbers"] = _LAST
        return lax.conv_general_dilated(x, filters, strides, padding, **options)

    return [
        jax.nn.relu6(conv(_FILTER, (2, 2), "SAME") + _VECTOR),
        conv(_FILTER, (1, 1), [(2, -1), (0, 1)], rhs_dilation=(2, 1)),
        conv(_DEPTHWISE, (1, 1), "SAME", feature_group_count=4),
        conv(_FILTER, (2, 1), [(1, 1), (1, 1)], lhs_dilation=(2, 3)),
        lax.conv_transpose(x, _FILTER, (2, 2), "SAME"),
        lax.conv_transpose(x, _FILTER, (2, 3), "VALID"),
        lax.conv_general_dilated(x[:, 0], _LINE, (1,), "SAME", None, None, ("NWC", "WIO", "NWC")),
    ]


def _channels_first(x: Any) -> Any:
    x, filters = x.transpose(0, 3, 1, 2), _FILTER.transpose(3, 2, 0, 1)
    y = jax.nn.relu(lax.conv(x, filters, (1, 1), "SAME") * _VECTOR[:, None, None])
    y = jax.nn.relu(lax.conv(y, filters, (1, 1), "SAME") + x)
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID").mean((2, 3))


def _windows(x: Any) -> Any:
    return [
        lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") / 9,
        lax.reduce_window(x, jnp.inf, lax.min, (1, 1, 3, 2), (1, 1, 1, 2), "SAME"),
        jnp.cumsum(x, 1),
        jnp.cumprod(x, 2),
        jax.image.resize(x, (x.shape[0], 12, 9, 4), "bilinear"),
    ]


def _activations(x: Any) -> Any:
    nn = jax.nn
    each = [nn.gelu, nn.softmax, nn.log_softmax, nn.silu, nn.elu, nn.leaky_relu, nn.softplus]
    each += [nn.sigmoid, nn.hard_swish, nn.standardize, jnp.round, jnp.arctan, jnp.cbrt]
    return [nn.gelu(x, approximate=False), x % 0.3, *(function(x) for function in each)]


def _indexing(x: Any) -> Any:
    rows, best = x[:, 0], jnp.argmax(x[:, 0], -1)
    return [
        best,
        jnp.asarray(_MATRIX)[best],
        jnp.take_along_axis(rows, best[..., None], -1),
        jax.nn.one_hot(best, 4),
        rows.at[:, 1].set(2.0).at[:, best[0]].add(1.0),
        jnp.sort(rows, 1),
        jnp.argsort(rows, -1),
        *lax.top_k(rows, 2),
        jnp.pad(x[:, ::2, ::-1], [(0, 0), (1, 2), (0, 0), (1, 0)], constant_values=3),
        lax.dynamic_slice_in_dim(x, best[0, 0], 2, 1),
        jnp.einsum("bijc,bkjc->bik", x, x),
        jnp.tril(x[..., 0]),
    ]


def _loops(x: Any) -> Any:
    def step(state: Any, row: Any) -> Any:
        state = jnp.tanh(state @ _MATRIX + row)
        return state, state

    branches = [jnp.sin, jnp.cos, jnp.negative]
    return [
        *lax.scan(step, x[:, 1, 1], x[:, 0].swapaxes(0, 1)),
        lax.switch(jnp.argmax(x[0, 0, 0]), branches, x),
        lax.cond(x.sum() > 0, jnp.exp, jnp.abs, x),
        lax.while_loop(lambda y: jnp.abs(y).max() < 20, lambda y: y * 2, x),
    ]


def _save(folder: Path, function: Callable[[Any], Any], batches: list[int]) -> None:
    flat = jax.jit(lambda x: jax.tree.leaves(function(x)))
    shape = jax.export.symbolic_shape(f"{'batch' if batches[1:] else batches[0]}, 6, 6, 4")
    for index, batch in enumerate(batches):
        x = _weights(batch, 6, 6, 4) * 4
        save_case(folder, index, {"arg0": x}, {f"result{at}": y for at, y in enumerate(flat(x))})
    exported = jax.export.export(flat)(jax.ShapeDtypeStruct(shape, np.float32))
    (folder / "model.jax_exported").write_bytes(exported.serialize())


if __name__ == "__main__":
    for each in [_convolutions, _channels_first, _windows, _activations, _indexing, _loops]:
        _save(Path(sys.argv[1]) / f"jax{each.__name__}", each, [2])
        _save(Path(sys.argv[1]) / f"jax{each.__name__}_batched", each, [2, 3])
