"""A model with tables and assets must load in TensorFlow, and in Tenfold, after an export."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools.state.case import MismatchError, expect_close, tenfold

_IDS = np.array([3, 5, 7, 9], np.int64)


def _save(folder: Path) -> Any:
    """Writes the model, and gives what it answers."""
    (folder / "ids.txt").write_text("7\n3\n")
    root, index = tf.Module(), tf.lookup.TextFileIndex
    root.file = tf.saved_model.Asset(folder / "ids.txt")
    lines = tf.lookup.TextFileInitializer(
        root.file, tf.int64, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    pairs = tf.lookup.KeyValueTensorInitializer(_IDS[1:], _IDS[1:] * 10)
    root.tables = [tf.lookup.StaticHashTable(source, -1) for source in [lines, pairs]]
    root.tables.append(tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0))
    root.tables[-1].insert(_IDS[:2], _IDS[2:])

    def look_up(ids: Any) -> Any:
        size = tf.strings.length(tf.io.read_file(root.file))
        return {"y": tf.stack([table.lookup(ids) for table in root.tables]), "size": size}

    function = tf.function(look_up, input_signature=[tf.TensorSpec([None], tf.int64, "ids")])
    tf.saved_model.save(root, str(folder / "model"), function)
    return {name: value.numpy() for name, value in function(_IDS).items()}


def check(program: str, folder: Path) -> None:
    def call(*arguments: str | Path) -> None:
        if (done := tenfold(program, *arguments)).returncode != 0:
            raise MismatchError(done.stderr)

    expected, exported = _save(folder), folder / "exported"
    call("convert", folder / "model", "-o", exported)
    shutil.rmtree(folder / "model")
    loaded = tf.saved_model.load(str(exported))
    found = loaded.signatures["serving_default"](ids=tf.constant(_IDS))
    expect_close({name: value.numpy() for name, value in found.items()}, expected)
    np.savez(folder / "in.npz", ids=_IDS)
    call("run", exported, "--inputs", folder / "in.npz", "--output", folder / "out.npz")
    expect_close(dict(np.load(folder / "out.npz")), expected)
