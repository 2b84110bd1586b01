"""Runs the `tenfold` program, and measures the process from outside."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools import cache, npz
from tools.catalog import Case
from tools.errors import ToolError


@dataclass(frozen=True)
class Finished:
    stdout: str
    seconds: float
    peak_rss_bytes: int


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tenfold",
        metavar="PATH",
        default=str(cache.REPOSITORY / "target" / "release" / "tenfold"),
        help="the program to run (default: target/release/tenfold)",
    )


class Tenfold:
    def __init__(self, program: str) -> None:
        found = shutil.which(program)
        if found is None:
            raise ToolError(f"{program} is not a program; build it with `cargo build --release`")
        self.program = found

    def call(self, *arguments: str | Path, cpus: Sequence[int] = ()) -> Finished:
        """Runs one command, pinned to `cpus` if there are any."""
        pin = partial(os.sched_setaffinity, 0, cpus) if cpus else None
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                [self.program, *arguments], stdout=stdout, stderr=stderr, preexec_fn=pin
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            stdout.seek(0)
            stderr.seek(0)
            if process.returncode != 0:
                message = stderr.read().strip()
                raise ToolError(f"tenfold ended with status {process.returncode}: {message}")
            return Finished(stdout.read(), seconds, usage.ru_maxrss * 1024)

    def error_on(self, model: Path, case: Case, *options: str, cpus: Sequence[int] = ()) -> float:
        """Runs a case, and returns the error relative to the output's largest magnitude."""
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "outputs.npz"
            self.call(
                "run", model, "--inputs", case.inputs, "--output", output, *options, cpus=cpus
            )
            return npz.relative_error(output, case.expected)
