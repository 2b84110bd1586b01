"""Installs Tenfold outside the checkout, as users do, and runs the README's model with it.

`--pip` and `--cargo` build the committed sources, in release mode unless `--profile` names another.
They share CARGO_TARGET_DIR with other builds, if it is set.
"""

import argparse
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

from tools import cache
from tools.errors import ToolError, exit_with

_MOST_MEGABYTES = 20
_URL = cache.REPOSITORY.as_uri()
_SCRIPT = """
import importlib.metadata, numpy as np, tenfold
needed = [it for it in importlib.metadata.requires("tenfold") if "extra ==" not in it]
assert [it[:5] for it in needed] == ["numpy"]
found = tenfold.load("digits/saved_model")(np.load("digits/inputs.npz"))
for name, expected in np.load("digits/expected.npz").items():
    np.testing.assert_allclose(found[name], expected, atol=1e-5)
"""


def _run(folder: Path, *line: str | Path) -> str:
    result = subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise ToolError(f"{' '.join(map(str, line))} ended with status {result.returncode}")
    return result.stdout


def _check_command(folder: Path, program: Path) -> None:
    line = ["run", "digits/saved_model", "--input", "image=digits/seven.png", "--fetch", "digit"]
    if "[7]" not in (printed := _run(folder, program, *line)):
        raise ToolError(f"{program} did not read a seven:\n{printed}")
    _run(folder, program, "view", "digits/saved_model", "-o", "digits.html")


def _check_pip(folder: Path, requirement: str, *flags: str) -> None:
    venv.create(folder / "venv", clear=True, symlinks=True, with_pip=True)
    programs = folder / "venv" / "bin"
    _run(folder, programs / "python", "-m", "pip", "install", "--quiet", *flags, requirement)
    _run(folder, programs / "python", "-I", "-c", _SCRIPT)
    _check_command(folder, programs / "tenfold")
    print(f"pip install {requirement}: the package and the command work", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.package.installs", description=__doc__)
    parser.add_argument("--wheel", type=Path, help="check this wheel, and its size")
    parser.add_argument("--pip", action="store_true", help="check pip install git+file://")
    parser.add_argument("--cargo", action="store_true", help="check cargo install --git file://")
    parser.add_argument("--profile", default="release", help="cargo's profile, such as dev")
    arguments = parser.parse_args()
    profile = f"--profile={arguments.profile}"
    if not (arguments.wheel or arguments.pip or arguments.cargo):
        parser.error("give --wheel, --pip or --cargo")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(cache.REPOSITORY / "examples" / "digits", folder / "digits")
        if arguments.wheel:
            _check_pip(folder, str(arguments.wheel.resolve()))
            megabytes = arguments.wheel.stat().st_size / 1e6
            print(f"the wheel has {megabytes:.1f} MB", flush=True)
            if megabytes >= _MOST_MEGABYTES:
                raise ToolError(f"the wheel must be under {_MOST_MEGABYTES} MB")
        if arguments.pip:
            _check_pip(folder, f"git+{_URL}", f"--config-settings=maturin.build-args={profile}")
        if arguments.cargo:
            install = ["cargo", "install", "--locked", "--git", _URL, "tenfold-cli", profile]
            _run(folder, *install, "--root", folder / "cargo")
            _check_command(folder, folder / "cargo" / "bin" / "tenfold")
            print(f"cargo install --git {_URL}: the command works")
    return 0


if __name__ == "__main__":
    exit_with(main)
