"""Exports real models, each with test cases from its own framework, into the cache."""

import argparse
import sys

from tools import catalog, environments
from tools.catalog import Model
from tools.errors import exit_with

# The peers' formats, with environment variables for their converters. By default, tf2onnx copies
# all weights before each pass, and native protobuf never frees the copies that it replaces.
_PEER_FORMATS = {
    "tflite": {},
    "onnx": {"TF2ONNX_CATCH_ERRORS": "FALSE", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
}


def export(model: Model, *, force: bool = False) -> None:
    """Exports the model, unless the cache has it."""
    if force or not model.folder.exists():
        print(f"exporting {model.name}", file=sys.stderr)
        environments.run_module(model.framework, "tools.export", model.name)


def convert(model: Model, file_format: str) -> None:
    """Converts the model for a peer, unless the cache has the result."""
    if not model.converted(file_format).exists():
        print(f"converting {model.name} to {file_format}", file=sys.stderr)
        settings = _PEER_FORMATS[file_format]
        environments.run_module("tf", "tools.peers.convert", model.name, file_format, **settings)


def add_models_argument(parser: argparse.ArgumentParser, default: str) -> None:
    names = ", ".join(catalog.MODELS)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"{names} (default: {default})")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.zoo", description=__doc__)
    add_models_argument(parser, default="all")
    parser.add_argument("--force", action="store_true", help="export again what the cache has")
    parser.add_argument("--convert", action="store_true", help="also make the peers' files")
    parser.add_argument("--ops", action="store_true", help="print the ops that each model uses")
    options = parser.parse_args()

    for model in catalog.select(options.models):
        export(model, force=options.force)
        if options.convert and model.benchmarked and model.framework == "tf":
            for file_format in _PEER_FORMATS:
                convert(model, file_format)
        print(f"{model.name}: {model.weight_bytes() / 1e6:.1f} MB of weights, {model.paths[0]}")
        if options.ops:
            for op, count in model.op_counts().items():
                print(f"  {count:5} {op}")
    return 0


if __name__ == "__main__":
    exit_with(main)
