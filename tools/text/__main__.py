"""Starts the comparison in the environment that has TensorFlow Text."""

import subprocess
import sys

from tools import cache, environments
from tools.errors import exit_with


def main() -> int:
    command = [str(environments.python("text")), "-m", "tools.text.compare", *sys.argv[1:]]
    variables = environments.variables()
    return subprocess.run(command, cwd=cache.REPOSITORY, env=variables, check=False).returncode


exit_with(main)
