"""Compares Tenfold with JAX: on bytecode in both directions, and on exported functions."""

import argparse
import subprocess

from tools import cache, environments, tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.portability", description=__doc__)
    parser.add_argument("part", choices=["bytecode", "functions"])
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to run, by name")
    parser.add_argument(
        "--programs",
        default=str(cache.REPOSITORY.parent / "shared" / "stablehlo"),
        metavar="FOLDER",
        help="for bytecode: where the .mlir files are (default: ../shared/stablehlo)",
    )
    tenfold.add_argument(parser)
    options = parser.parse_args()

    arguments = [Tenfold(options.tenfold).program, options.only]
    if options.part == "bytecode":
        arguments.append(options.programs)
    command = [environments.python("jax"), "-m", f"tools.portability.{options.part}", *arguments]
    environment = environments.variables()
    return subprocess.run(command, cwd=cache.REPOSITORY, env=environment, check=False).returncode


if __name__ == "__main__":
    exit_with(main)
