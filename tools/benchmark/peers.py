"""The peers' configurations, and the worker processes that run them."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools import cache, environments
from tools.catalog import Framework, Model
from tools.errors import ToolError


@dataclass(frozen=True)
class Peer:
    #: Its loader in `tools.peers.runtimes`, and its name on the command line.
    runtime: str
    title: str
    framework: Framework = "tf"
    #: The format that it reads, if not the model's own.
    file_format: str | None = None
    onednn: bool = False

    @property
    def is_baseline(self) -> bool:
        """Whether this is the framework that exported the model."""
        return self.runtime in ("tensorflow", "jax")


PEERS = [
    Peer("tensorflow", "TensorFlow"),
    Peer("tensorflow", "TF oneDNN", onednn=True),
    Peer("xla", "XLA"),
    Peer("litert", "LiteRT", file_format="tflite"),
    Peer("onnxruntime", "ONNX Runtime", file_format="onnx"),
    Peer("openvino", "OpenVINO", file_format="onnx"),
    Peer("jax", "jax.jit", "jax"),
]


class Worker:
    """A `tools.peers.worker` process with one thread for each of `cpus`."""

    def __init__(self, peer: Peer, model: Model, cpus: Sequence[int]) -> None:
        python, threads = environments.python(peer.framework), str(len(cpus))
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (`close` closes it)
        self._process = subprocess.Popen(
            [python, "-m", "tools.peers.worker", peer.runtime, model.name, threads],
            cwd=cache.REPOSITORY,
            env={
                **environments.variables(),
                "TF_ENABLE_ONEDNN_OPTS": str(int(peer.onednn)),
                "OMP_NUM_THREADS": threads,
                "OPENBLAS_NUM_THREADS": "1",
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            preexec_fn=partial(os.sched_setaffinity, 0, cpus),
        )

    def first_error(self) -> float:
        """Waits for the first result, and returns its relative error. Call this first."""
        return self._answer()

    def median_ms(self, seconds: float) -> float:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # A worker that has died is reported by `_answer`.
            self._process.stdin.write(f"{seconds}\n".encode())
        return self._answer()

    def move_to(self, cpus: Sequence[int]) -> None:
        for thread in Path(f"/proc/{self._process.pid}/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cpus)

    def peak_rss_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def close(self) -> None:
        with self._process, self._log:
            self._process.kill()

    def _answer(self) -> float:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return float(line)
        status = self._process.wait()
        self._log.seek(0)
        raise ToolError(f"the worker ended with status {status}: {self._log.read()[-600:].strip()}")
