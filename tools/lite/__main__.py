"""Starts the comparison in the environment that has LiteRT."""

import subprocess
import sys

from tools import cache, environments
from tools.errors import exit_with


def main() -> int:
    command = [str(environments.python("tf")), "-m", "tools.lite.compare", *sys.argv[1:]]
    variables = {**environments.variables(), "PYTHONPATH": str(cache.REPOSITORY)}
    return subprocess.run(command, env=variables, check=False).returncode


exit_with(main)
