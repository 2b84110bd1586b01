"""Virtual environments with pinned packages, created on demand.

`python3 -m tools.environments NAME` prints the path of one's interpreter.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

from tools import cache
from tools.errors import ToolError, exit_with

_REQUIREMENTS = Path(__file__).parent / "requirements"

_SETTINGS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
}


def python(name: str) -> Path:
    """The interpreter of an environment, which is first built if its pins have changed."""
    folder = cache.root() / "venv" / name
    interpreter = folder / "bin" / "python"
    requirements = _REQUIREMENTS / f"{name}.txt"
    installed = folder / "requirements.txt"
    if not installed.exists() or _pins(installed) != _pins(requirements):
        print(f"creating {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        # Without bytecode, TensorFlow would take three times as long to start.
        install = ["-m", "pip", "install", "--quiet", "--compile", "--no-deps", "-r"]
        if subprocess.run([interpreter, *install, requirements], check=False).returncode != 0:
            raise ToolError(f"could not install {requirements}, whose pins are for Python 3.11")
        installed.write_text(requirements.read_text())
    return interpreter


def variables() -> dict[str, str]:
    """The environment variables for a child process: CPU only, quiet, and without telemetry."""
    return {**os.environ, **_SETTINGS}


def run_module(name: str, module: str, *arguments: str, **settings: str) -> str:
    """Runs a module of this package in an environment, and returns all that it printed."""
    result = subprocess.run(
        [python(name), "-m", module, *arguments],
        cwd=cache.REPOSITORY,
        env={**variables(), **settings},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        command = " ".join([module, *arguments])
        raise ToolError(
            f"{command} ended with status {result.returncode}:\n{result.stdout[-4000:]}"
        )
    return result.stdout


def _pins(requirements: Path) -> list[str]:
    return [line for line in requirements.read_text().splitlines() if not line.startswith("#")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.environments", description=__doc__)
    parser.add_argument("name", choices=sorted(file.stem for file in _REQUIREMENTS.glob("*.txt")))
    print(python(parser.parse_args().name))
    return 0


if __name__ == "__main__":
    exit_with(main)
