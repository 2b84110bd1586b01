"""Clusters random TensorFlow 1 graphs of nested loops and branches, and runs them."""

import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

from tools.graphs.programs import random_program


def check(program: str, folder: Path, seed: int, passes: list[str]) -> str:
    """The module, if it does not give TensorFlow's values after `passes`."""
    v1, case = tf.compat.v1, random_program(seed)
    with case.graph.as_default(), v1.Session() as session:
        session.run(v1.global_variables_initializer())
        expected = session.run("y:0", {"x:0": case.x})
        v1.train.Saver().save(session, str(folder / "graph"))
    np.savez(folder / "x.npz", arg0=case.x)
    for command in [
        ["convert", "graph.meta", "--fetch", "y", "--dialect", "tf_executor", "-o", "graph.mlir"],
        ["opt", "graph.mlir", *(f"--{name}" for name in passes), "-o", "clustered.mlir"],
        ["run", "clustered.mlir", "--inputs", "x.npz", "--output", "y.npz"],
    ]:
        subprocess.run([program, *command], cwd=folder, check=True)
    text = (folder / "clustered.mlir").read_text()
    agrees = np.allclose(np.load(folder / "y.npz")["result0"], expected, atol=1e-5)
    return "" if agrees and "tf_device.cluster" in text else text
