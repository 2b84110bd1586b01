"""Runs a server for the length of a block."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.errors import ToolError

LOOPBACK = ("--host=127.0.0.1", "--port=any", "--rest_api_port=any")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(what: str, holds: Callable[[], object], seconds: float = 90) -> None:
    end = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > end:
            raise ToolError(f"it never came true that {what}")
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Process:
    child: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text()

    def wait_for(self, what: str, holds: Callable[[], object]) -> None:
        eventually(what, lambda: holds() or self.child.poll() is not None)
        if self.child.poll() is not None:
            raise ToolError(f"the server ended with status {self.child.returncode}:\n{self.log()}")

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024


@dataclass(frozen=True)
class Server(Process):
    grpc: str
    rest: str

    @property
    def rest_port(self) -> int:
        return int(self.rest.split(":")[1])

    def fetch(self, path: str, body: object = None) -> tuple[int, str]:
        data = None if body is None else json.dumps(body).encode()
        try:
            with _DIRECT.open(f"http://{self.rest}{path}", data, timeout=90) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def state(self, model: str, version: int) -> str:
        status, text = self.fetch(f"/v1/models/{model}/versions/{version}")
        return str(json.loads(text)["model_version_status"][0]["state"]) if status == 200 else ""

    def wait_for_state(self, model: str, version: int, state: str) -> None:
        self.wait_for(f"version {version} is {state}", lambda: self.state(model, version) == state)

    def wait_until_ready(self) -> None:
        self.wait_for("the server is ready", lambda: self.fetch("/readyz")[0] == 200)


@contextmanager
def process(
    command: Sequence[str | Path], variables: Mapping[str, str] | None = None
) -> Iterator[Process]:
    """The child gets no setting for a cloud or a proxy but those in `variables`."""
    kept = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
    with tempfile.NamedTemporaryFile() as log:
        child = subprocess.Popen(command, stdout=log, stderr=log, env=kept | dict(variables or {}))
        try:
            yield Process(child, Path(log.name))
        finally:
            child.kill()
            child.wait()


@contextmanager
def serve(
    command: Sequence[str | Path], variables: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs `command`, which takes the flags of `tenfold serve`, on free ports."""
    with process([*command, *LOOPBACK], variables) as started:

        def listening() -> list[Any]:
            lines = started.log().splitlines(keepends=True)
            return [json.loads(own) for own in lines if '"listening"' in own and own[-1] == "\n"]

        started.wait_for("the server listens", listening)
        line = listening()[0]
        yield Server(started.child, started.log_file, line["grpc"], line["rest"])
