"""Holds the C library against TensorFlow's own, under valgrind, and under a binding.

Run it in the environment that has TensorFlow. It compiles the test programs against the headers in
TensorFlow's wheel, and runs each on both libraries.
"""

import argparse
import difflib
import importlib.util
import os
import re
import subprocess
import tempfile
from pathlib import Path

from tools import cache
from tools.errors import ToolError, exit_with

_CRATE = cache.REPOSITORY / "crates" / "tenfold-c"
_PROGRAMS = _CRATE / "tests" / "programs"
_HEADERS = [
    "c_api",
    "eager/c_api",
    *(f"tf_{it}" for it in ("buffer", "datatype", "status", "tensor", "tstring")),
]
_VALGRIND = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=1", "--fair-sched=yes"]


def _output(command: list[str | Path], **variables: str | Path) -> str:
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        command, env=environment, cwd=cache.REPOSITORY, capture_output=True, text=True
    )
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise ToolError(f"{words} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


class Comparison:
    def __init__(self, library: Path, folder: Path) -> None:
        found = importlib.util.find_spec("tensorflow")
        if found is None or found.origin is None:
            raise ToolError("run this with `$(python3 -m tools.environments tf)`")
        self.wheel, self.folder = Path(found.origin).parent, folder
        _output([_CRATE / "install.sh", folder, library])
        self.variables = {
            "PKG_CONFIG_PATH": folder / "lib" / "pkgconfig",
            "LD_LIBRARY_PATH": folder / "lib",
        }

    def missing_symbols(self) -> list[str]:
        """The functions that TensorFlow's headers declare and the library lacks."""
        text = "".join(
            (self.wheel / f"include/tensorflow/c/{name}.h").read_text() for name in _HEADERS
        )
        declared = re.findall(r"^TF_CAPI_EXPORT[^(;]*?(TFE?_\w+)\(", text, re.MULTILINE)
        exported = _output(["nm", "-D", "--defined-only", self.folder / "lib" / "libtensorflow.so"])
        return sorted(set(declared) - set(exported.split()))

    def run(self, source: Path, libraries: list[str | Path], runner: list[str]) -> str:
        program = self.folder / "program"
        _output(
            ["cc", "-g", f"-I{self.wheel}/include", source, "-o", program, "-pthread", *libraries]
        )
        with tempfile.TemporaryDirectory() as scratch:
            return _output([*runner, program], SCRATCH=scratch)

    def on_tensorflow(self, source: Path) -> str:
        libraries = [self.wheel / f"libtensorflow_{name}.so.2" for name in ("cc", "framework")]
        return self.run(
            source, [*libraries, f"-Wl,-rpath,{self.wheel},--allow-shlib-undefined"], []
        )

    def on_tenfold(self, source: Path, runner: list[str]) -> str:
        flags = _output(["pkg-config", "--libs", "tensorflow"], **self.variables)
        return self.run(source, [*flags.split(), f"-Wl,-rpath,{self.folder}/lib"], runner)

    def with_binding(self) -> str:
        # If pkg-config did not find the library, the crate would download TensorFlow's.
        _output(["pkg-config", "--exists", "tensorflow"], **self.variables)
        manifest, target = (
            Path(__file__).with_name("binding") / "Cargo.toml",
            cache.root() / "binding",
        )
        command: list[str | Path] = ["cargo", "run", "--quiet", "--manifest-path", manifest]
        return _output([*command, "--target-dir", target], **self.variables)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.c_api", description=__doc__)
    built = cache.REPOSITORY / "target" / "release" / "libtensorflow.so"
    parser.add_argument("--library", type=Path, default=built, help="default: the release build")
    parser.add_argument("--valgrind", action="store_true", help="run Tenfold's library under it")
    parser.add_argument("--binding", action="store_true", help="also use the tensorflow crate")
    parser.add_argument("--record", action="store_true", help="save what TensorFlow prints")
    arguments = parser.parse_args()
    runner = _VALGRIND if arguments.valgrind else []
    # The binding's build remembers this path.
    folder = cache.root() / "c_api"
    comparison = Comparison(arguments.library.resolve(), folder)
    if missing := comparison.missing_symbols():
        raise ToolError(f"the library lacks {', '.join(missing)}")
    for source in sorted(_PROGRAMS.glob("*.c")):
        expected = comparison.on_tensorflow(source)
        if arguments.record:
            source.with_suffix(".txt").write_text(expected)
        lines = [
            text.splitlines(True) for text in (expected, comparison.on_tenfold(source, runner))
        ]
        if difference := "".join(difflib.unified_diff(lines[0], lines[1], "TensorFlow", "Tenfold")):
            raise ToolError(f"{source.name} prints something else:\n{difference}")
        print(f"{source.name}: the same {len(lines[0])} lines")
    if arguments.binding:
        print(comparison.with_binding(), end="")
    return 0


if __name__ == "__main__":
    exit_with(main)
