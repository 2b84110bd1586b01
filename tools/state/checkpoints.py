"""Random checkpoints, which TensorFlow and Tenfold each write for the other to read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools.state.case import MismatchError, tenfold

raw = tf.raw_ops
_OLD_TYPES = "float32 float64 half int8 uint8 int16 int32 int64 bool string complex64 complex128"
_NEW_TYPES = f"{_OLD_TYPES} bfloat16 uint16 uint32 uint64"
#: TensorFlow cannot restore slices of these.
_UNSLICED = ("string", "float16", "bfloat16", "uint16", "uint32", "uint64")


@dataclass
class _Saved:
    name: str
    value: Any
    #: Where its first axis is cut in two, or 0.
    cut: int
    #: The rows that are asked for, if not all.
    wanted: range | None

    def rows(self, rows: range | None) -> tuple[str, Any]:
        """The description of these rows, and their values."""
        if rows is None:
            return "", self.value
        extents = [f"{rows.start},{len(rows)}", *["-"] * (self.value.shape.rank - 1)]
        whole = " ".join(map(str, self.value.shape))
        return f"{whole} {':'.join(extents)}", self.value[rows.start : rows.stop]

    def part(self, shard: int) -> list[tuple[str, str, Any]]:
        if self.cut:
            rows = range(self.cut, self.value.shape[0]) if shard else range(self.cut)
            return [(self.name, *self.rows(rows))]
        return [(self.name, "", self.value)] * (len(self.name) % 2 == shard)


def _draw(random: Any, name: str, types: str) -> _Saved:
    dtype = tf.as_dtype(str(random.choice(types.split())))
    shape = random.integers(1, 5, random.integers(0, 4))
    numbers = tf.constant(random.integers(0, 100, shape) * random.integers(0, 2, shape))
    value = tf.as_string(numbers) if dtype == tf.string else tf.cast(numbers, dtype)
    if not len(shape) or dtype.name in _UNSLICED:
        return _Saved(name, value, 0, None)
    start = random.integers(shape[0])
    wanted = range(start, random.integers(start, shape[0]) + 1) if random.random() < 0.6 else None
    return _Saved(name, value, int(random.integers(shape[0])), wanted)


def _save(tensors: list[_Saved], prefix: Path, is_old: bool) -> Any:
    paths, writes = [f"{prefix}-{shard}" for shard in range(2)], []
    for shard, path in enumerate(paths):
        names, places, values = zip(*(p for t in tensors for p in t.part(shard)), strict=True)
        if is_old:
            given = {"filename": path, "shapes_and_slices": places, "data": values}
            writes.append(raw.SaveSlices(tensor_names=names, **given))
        else:
            given = {"prefix": path, "shape_and_slices": places, "tensors": values}
            writes.append(raw.SaveV2(tensor_names=names, **given))
    if not is_old:
        with tf.control_dependencies(writes):
            merge = {"destination_prefix": str(prefix), "delete_old_dirs": False}
            writes = [raw.MergeV2Checkpoints(checkpoint_prefixes=paths, **merge)]
    with tf.control_dependencies(writes):
        return tf.constant([True] * len(tensors))


def _restore(tensors: list[_Saved], prefix: Path, is_old: bool) -> Any:
    """Whether each tensor comes back as it was."""
    places, values = zip(*(tensor.rows(tensor.wanted) for tensor in tensors), strict=True)
    found = raw.RestoreV2(
        prefix=f"{prefix}-*" if is_old else str(prefix),
        tensor_names=[tensor.name for tensor in tensors],
        shape_and_slices=places,
        dtypes=[value.dtype for value in values],
    )
    pairs = zip(found, values, strict=True)
    return tf.stack([tf.reduce_all(tf.ensure_shape(a, b.shape) == b) for a, b in pairs])


def check(program: str, seed: int, folder: Path) -> None:
    random, is_old = np.random.default_rng(seed), seed % 2 == 1
    types = _OLD_TYPES if is_old else _NEW_TYPES
    tensors = [_draw(random, "t/" + "x" * at, types) for at in range(8)]

    def in_tensorflow(build: Callable[[], Any]) -> Any:
        return tf.function(build, autograph=False)().numpy()

    def in_tenfold(build: Callable[[], Any]) -> Any:
        graph, output = folder / "graph.pb", folder / "out.npz"
        traced = tf.function(lambda: tf.identity(build(), "done"), autograph=False)
        graph.write_bytes(traced.get_concrete_function().graph.as_graph_def().SerializeToString())
        done = tenfold(program, "run", graph, "--fetch=done", "--allow-files", "--output", output)
        if done.returncode != 0:
            raise MismatchError(done.stderr)
        return np.load(output)["done"]

    for writer, reader in [(in_tensorflow, in_tenfold), (in_tenfold, in_tensorflow)]:
        prefix = folder / writer.__name__
        writer(partial(_save, tensors, prefix, is_old))
        agree = reader(partial(_restore, tensors, prefix, is_old))
        if wrong := [tensor for tensor, same in zip(tensors, agree, strict=True) if not same]:
            raise MismatchError(f"{reader.__name__} these come back changed: {wrong}")
