"""Runs a SavedModel whose op only an op library defines."""

import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

LIBRARY = """
tfr.func @tf__my_top_k(%x: !tfr.tensor, %k: !tfr.tensor, %sorted: i1 {tfr.name = "sorted"})
    -> (!tfr.tensor, !tfr.tensor) {
  %y:2 = tfr.call @tf__top_k_v2(%x, %k, %sorted)
      : (!tfr.tensor, !tfr.tensor, i1) -> (!tfr.tensor, !tfr.tensor)
  tfr.return %y#0, %y#1 : !tfr.tensor, !tfr.tensor
}
"""


def check(program: str, folder: Path) -> bool:
    """The op has two named outputs, and an attribute whose default the SavedModel leaves out."""

    def best(x: tf.Tensor) -> dict[str, tf.Tensor]:
        values, indices = tf.math.top_k(tf.sin(x), 2)
        return {"indices": indices + 1, "values": 2 * values}

    module = tf.Module()
    module.best = tf.function(best, input_signature=[tf.TensorSpec([None, 5])], autograph=False)
    tf.saved_model.save(module, str(folder / "model"), module.best)
    graph = folder / "model" / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"TopKV2", b"MyTopK"))
    (folder / "library.mlir").write_text(LIBRARY)
    x = np.arange(15, dtype=np.float32).reshape(3, 5)
    np.savez(folder / "x.npz", x=x)

    library = ["--op-library", "library.mlir"]
    run = ["--inputs", "x.npz", "--output"]
    for command in [
        ["run", "model", *library, *run, "direct.npz"],
        ["convert", "model", *library, "-o", "plain"],
        ["run", "plain", *run, "converted.npz"],
    ]:
        subprocess.run([Path(program).resolve(), *command], cwd=folder, check=True)
    results = [np.load(folder / name) for name in ["direct.npz", "converted.npz"]]
    results.append(tf.saved_model.load(str(folder / "plain")).signatures["serving_default"](x=x))
    return all(
        np.allclose(result[name], value, atol=1e-6)
        for result in results
        for name, value in best(tf.constant(x)).items()
    )
