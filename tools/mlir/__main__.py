"""Holds Tenfold's MLIR text against jaxlib's parser and printer."""

import argparse
import subprocess

from tools import cache, environments, tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.mlir", description=__doc__)
    parser.add_argument(
        "task",
        choices=["agreement", "speed"],
        help="agreement: each reads what the other writes; speed: time both on large modules",
    )
    tenfold.add_argument(parser)
    options = parser.parse_args()
    program = Tenfold(options.tenfold).program
    command = [str(environments.python("jax")), "-m", f"tools.mlir.{options.task}", program]
    variables = environments.variables()
    return subprocess.run(command, cwd=cache.REPOSITORY, env=variables, check=False).returncode


if __name__ == "__main__":
    exit_with(main)
