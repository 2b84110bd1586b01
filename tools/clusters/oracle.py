"""Runs a pipeline in TensorFlow or in Tenfold."""

import multiprocessing
import re
import subprocess
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

import tensorflow as tf

CRASHED = -1
ON_FUNCTIONS = {
    "tf-device-constant-sinking",
    "tf-device-attribute-to-launch",
    "tf-launch-to-device-attribute",
}


@dataclass(frozen=True)
class Outcome:
    """What was printed, or the line of the first error."""

    text: str
    error_line: int | None = None


def _failure(message: str) -> Outcome:
    place = re.search(r":(\d+):\d+", message)
    return Outcome(message, int(place[1]) if place else 0)


def _run(text: str, pipeline: str) -> Outcome:
    try:
        return Outcome(tf.mlir.experimental.run_pass_pipeline(text, pipeline))
    except tf.errors.OpError as error:
        return _failure(error.message)


class TensorFlow:
    """Works in a process of its own, because TensorFlow's passes abort on some modules."""

    def __init__(self) -> None:
        self.pool = self._start()

    @staticmethod
    def _start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

    def run(self, text: str, name: str = "") -> Outcome:
        pipeline = f"func.func({name})" if name in ON_FUNCTIONS else name
        try:
            return self.pool.submit(_run, text, pipeline).result()
        except BrokenProcessPool:
            self.pool = self._start()
            return Outcome("TensorFlow crashed", CRASHED)


def in_tenfold(program: str, text: str, *names: str) -> Outcome:
    command = [program, "opt", *(f"--{name}" for name in names if name)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or "panicked" in done.stderr:
        return Outcome(f"status {done.returncode}: {done.stderr}", CRASHED)
    return _failure(done.stderr) if done.returncode else Outcome(done.stdout)
