"""Exports real models, each with test cases from its own framework, into the cache."""

import argparse
import sys

from tools import catalog, environments
from tools.catalog import Model
from tools.errors import exit_with


def export(model: Model, *, force: bool = False) -> None:
    """Exports the model, unless the cache has it."""
    if force or not model.folder.exists():
        print(f"exporting {model.name}", file=sys.stderr)
        environments.run_module(model.framework, "tools.export", model.name)


def add_models_argument(parser: argparse.ArgumentParser, default: str) -> None:
    names = ", ".join(catalog.MODELS)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"{names} (default: {default})")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.zoo", description=__doc__)
    add_models_argument(parser, default="all")
    parser.add_argument("--force", action="store_true", help="export again what the cache has")
    parser.add_argument("--ops", action="store_true", help="print the ops that each model uses")
    options = parser.parse_args()

    for model in catalog.select(options.models):
        export(model, force=options.force)
        print(f"{model.name}: {model.weight_bytes() / 1e6:.1f} MB of weights, {model.paths[0]}")
        if options.ops:
            for op, count in model.op_counts().items():
                print(f"  {count:5} {op}")
    return 0


if __name__ == "__main__":
    exit_with(main)
