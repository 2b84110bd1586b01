"""Converts models to StableHLO, with fixed and with unknown sizes, and runs them in jaxlib."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from tools import cache, catalog, environments, tenfold, zoo
from tools.errors import exit_with
from tools.tenfold import Tenfold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.stablehlo_export", description=__doc__)
    zoo.add_models_argument(parser, default="all of TensorFlow's")
    parser.add_argument("--layers", action="store_true", help="small models, in place of the zoo")
    parser.add_argument("--cases", type=int, default=99, help="the most cases for each model")
    tenfold.add_argument(parser)
    options = parser.parse_args()

    program = Path(Tenfold(options.tenfold).program).resolve()
    with tempfile.TemporaryDirectory() as folder:
        if options.layers:
            environments.run_module("tf", "tools.stablehlo_export.layers", folder)
            paths = sorted(Path(folder).glob("*/saved_model"))
        else:
            models = [model for model in catalog.select(options.models) if model.framework == "tf"]
            for model in models:
                zoo.export(model)
            paths = [model.paths[0] for model in models]
        consumer = [environments.python("jax"), "-m", "tools.stablehlo_export.consumer"]
        command = [*map(str, [*consumer, program, options.cases, *paths])]
        variables = environments.variables()
        return subprocess.run(command, cwd=cache.REPOSITORY, env=variables, check=False).returncode


if __name__ == "__main__":
    exit_with(main)
