"""Times one training step with Adam, and measures its memory, in TensorFlow and in Tenfold.

Run it in the environment that has TensorFlow. Each runtime has a process of its own. Tenfold runs
the step that TensorFlow has exported, and on request the one that `tenfold train` builds.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tools import cache, environments, tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold
from tools.training.models import Learner, transformer

#: Each configuration of TensorFlow, with whether it uses oneDNN and XLA.
PEERS = {"TensorFlow": (False, False), "TF oneDNN": (True, False), "XLA": (False, True)}
STEPS = 20
_UNITS = {"s": 1e3, "ms": 1.0, "µs": 1e-3}


def cnn() -> tuple[Learner, int]:
    """Four convolutions for images of CIFAR's size, in batches of 64."""
    layers = [keras.Input((32, 32, 3))]
    for width in (32, 64):
        layers += [keras.layers.Conv2D(width, 3, padding="same", activation="relu") for _ in "12"]
        layers.append(keras.layers.MaxPooling2D())
    layers += [keras.layers.Flatten(), keras.layers.Dense(128, "relu"), keras.layers.Dense(10)]
    return Learner(keras.Sequential(layers), keras.optimizers.Adam(), (32, 32, 3), classes=10), 64


def normalized_cnn() -> tuple[Learner, int]:
    """The same images, with strides, batch norm and dropout."""
    layers = [keras.Input((32, 32, 3))]
    for width, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1)]:
        layers.append(keras.layers.Conv2D(width, 3, stride, "same", use_bias=False))
        layers += [keras.layers.BatchNormalization(), keras.layers.ReLU()]
    layers += [keras.layers.Flatten(), keras.layers.Dropout(0.25), keras.layers.Dense(10)]
    return Learner(keras.Sequential(layers), keras.optimizers.Adam(), (32, 32, 3), classes=10), 64


def encoder(dropout: float) -> tuple[Learner, int]:
    """Two layers of width 128 for 64 tokens, in batches of 32."""
    return Learner(transformer(64, 4000, 128, 2, dropout), keras.optimizers.Adam(), (64,), 4000), 32


MODELS: dict[str, Callable[[], tuple[Learner, int]]] = {
    "cnn": cnn,
    "cnn-batch-norm": normalized_cnn,
    "transformer": lambda: encoder(0),
    "transformer-dropout": lambda: encoder(0.1),
}


def time_here(name: str, peer: str, threads: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    learner, size = MODELS[name]()
    learner.module()
    step = tf.function(learner.step, jit_compile=PEERS[peer][1], autograph=False)
    batch = {key: tf.constant(value[0]) for key, value in learner.batches(1, size).items()}
    times = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step(**batch)["loss"].numpy()
        times.append(1e3 * (time.perf_counter() - start))
        if sum(times[2:]) > 1500 and len(times) > 6:
            break
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"median_ms": statistics.median(times[2:]), "peak_rss_mb": peak}))


def time_peer(name: str, peer: str, threads: int) -> Any:
    command = [sys.executable, "-m", __spec__.name, name, f"--here={peer}", f"--threads={threads}"]
    variables = {**environments.variables(), "TF_ENABLE_ONEDNN_OPTS": str(int(PEERS[peer][0]))}
    done = subprocess.run(
        command, cwd=cache.REPOSITORY, env=variables, capture_output=True, check=True
    )
    return json.loads(done.stdout)


def export(name: str, folder: Path) -> None:
    learner, size = MODELS[name]()
    module, specs, data = learner.module(), learner.specs(), learner.batches(STEPS, size)
    step = tf.function(learner.step, autograph=False).get_concrete_function(*specs)
    serve = tf.function(lambda x: learner.model(x), autograph=False).get_concrete_function(specs[0])
    tf.saved_model.save(module, str(folder / "model"), {"train": step, "serving_default": serve})
    np.savez(folder / "batch.npz", **{key: value[0] for key, value in data.items()})
    np.savez(folder / "data.npz", x=np.concatenate(data["x"]), label=np.concatenate(data["label"]))


def time_tenfold(program: Tenfold, folder: Path, threads: int, builds: bool) -> dict[str, Any]:
    model, shared = folder / "model", f"--threads={threads}"
    flags = ["--signature=train", f"--inputs={folder / 'batch.npz'}", "--json", shared]
    found = {"Tenfold": json.loads(program.call("bench", model, *flags).stdout)}
    if not builds:
        return found
    size = len(np.load(folder / "batch.npz")["label"])
    flags = ["--loss=sparse_categorical_crossentropy", f"--batch-size={size}", "--epochs=3", shared]
    done = program.call("train", model, "--data", folder / "data.npz", "-o", folder / "out", *flags)
    epochs = [float(n) * _UNITS[unit] for n, unit in re.findall(r"in ([\d.]+)(\w+)", done.stdout)]
    built = {
        "median_ms": statistics.median(epochs) / STEPS,
        "peak_rss_mb": done.peak_rss_bytes / 2**20,
    }
    return found | {"tenfold train": built}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.training.benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=" or ".join(MODELS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, help="a folder in which the models are kept and found")
    parser.add_argument("--train", action="store_true", help="also time `tenfold train`")
    parser.add_argument("--here", choices=PEERS, help=argparse.SUPPRESS)
    tenfold.add_argument(parser)
    options = parser.parse_args()
    if options.here:
        time_here(options.names[0], options.here, options.threads)
        return 0
    program = Tenfold(options.tenfold)
    # XLA sizes its pool by the CPUs that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    print("| model | runtime | step, ms | memory, MB | speed against TensorFlow's best |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            folder = (options.keep or Path(scratch)) / name
            if not (folder / "data.npz").exists():
                export(name, folder)
            found = {peer: time_peer(name, peer, options.threads) for peer in PEERS}
            best = min(figures["median_ms"] for figures in found.values())
            for runtime, figures in (
                found | time_tenfold(program, folder, options.threads, options.train)
            ).items():
                step, peak = figures["median_ms"], figures["peak_rss_mb"]
                print(
                    f"| {name} | {runtime} | {step:.1f} | {peak:.0f} | {best / step:.2f}× |",
                    flush=True,
                )
    return 0


if __name__ == "__main__":
    exit_with(main)
