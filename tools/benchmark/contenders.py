"""The processes that are timed. Each does what it is asked, answers, and sleeps."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tools import cache, environments
from tools.benchmark.peers import Peer
from tools.errors import ToolError
from tools.peers.workloads import Workload


class Contender:
    """A process that takes requests, and answers each with a number."""

    def __init__(
        self, command: Sequence[str | Path], settings: Mapping[str, str], cpus: Sequence[int]
    ) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 (`close` closes it)
        self._process = subprocess.Popen(
            command,
            cwd=cache.REPOSITORY,
            env={**environments.variables(), **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            preexec_fn=partial(os.sched_setaffinity, 0, cpus),
        )

    def median_ms(self, seconds: float) -> float:
        """Calls the model for this long, and at least once."""
        raise NotImplementedError

    def relative_error(self) -> float:
        """How far the outputs are off, once there has been a call."""
        raise NotImplementedError

    def rest(self) -> None:
        """Waits until its threads have stopped spinning."""

    def wait_until_loaded(self) -> None:
        self._answer()

    def is_alive(self) -> bool:
        return self._process.poll() is None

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

    def _send(self, request: object) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # A process that has died is reported by `_answer`.
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())

    def _ask(self, request: object) -> float:
        self._send(request)
        return self._answer()

    def _answer(self) -> float:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return float(line)
        status = self._process.wait()
        self._log.seek(0)
        raise ToolError(f"it ended with status {status}: {self._log.read()[-400:].strip()}")


class PeerProcess(Contender):
    """A `tools.peers.worker`, with one thread for each of `cpus`. It serves row after row."""

    def __init__(self, peer: Peer, cpus: Sequence[int]) -> None:
        python, threads = environments.python(peer.framework), str(len(cpus))
        settings = {
            "TF_ENABLE_ONEDNN_OPTS": str(int(peer.onednn)),
            "OMP_NUM_THREADS": threads,
            "OPENBLAS_NUM_THREADS": "1",
        }
        command: list[str | Path] = [python, "-m", "tools.peers.worker", peer.runtime, threads]
        super().__init__(command, settings, cpus)
        self._peer = peer

    def start_loading(self, workload: Workload, batch: int) -> None:
        path = workload.converted(self._peer.file_format, batch)
        self._send(["load", workload.name, batch, str(path)])

    def median_ms(self, seconds: float) -> float:
        return self._ask(["time", seconds])

    def relative_error(self) -> float:
        return self._ask(["error"])

    def rest(self) -> None:
        self._ask(["rest"])


class TenfoldProcess(Contender):
    """`tenfold bench --turns`, which starts loading at once. It saves its first outputs, if it
    is given a file for them."""

    def __init__(
        self,
        program: str,
        workload: Workload,
        batch: int,
        cpus: Sequence[int],
        *,
        outputs: Path | None = None,
        is_cached: bool = True,
    ) -> None:
        command: list[str | Path] = [program, "bench", workload.path, "--turns"]
        command += ["--inputs", workload.inputs(batch), "--threads", str(len(cpus))]
        command += ["--output", outputs] if outputs else []
        folder = str(compiled_models()) if is_cached else "off"
        super().__init__(command, {"TENFOLD_CACHE_DIR": folder}, cpus)
        self._comparison = ("error", workload.name, str(batch), str(outputs))

    def median_ms(self, seconds: float) -> float:
        return self._ask(seconds)

    def relative_error(self) -> float:
        return float(environments.run_module("tf", "tools.peers.arrays", *self._comparison))


def compiled_models() -> Path:
    """The benchmark's own cache of compiled models."""
    return cache.root() / "benchmark" / "compiled"
