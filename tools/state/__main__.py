"""Starts the comparison in the environment that has TensorFlow."""

import os
import subprocess
import sys

from tools import cache, environments
from tools.errors import exit_with


def main() -> int:
    command = [str(environments.python("tf")), "-m", "tools.state.compare", *sys.argv[1:]]
    path = os.pathsep.join(filter(None, [str(cache.REPOSITORY), os.environ.get("PYTHONPATH")]))
    # TensorFlow would log each case that it refuses.
    variables = {**environments.variables(), "PYTHONPATH": path, "TF_CPP_MIN_LOG_LEVEL": "3"}
    return subprocess.run(command, env=variables, check=False).returncode


exit_with(main)
