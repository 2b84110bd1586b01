"""`python -m tools.export MODEL`: exports one model into the zoo."""

import importlib
import sys

from tools import cache
from tools.catalog import MODELS


def main(name: str) -> None:
    model = MODELS[name]
    module, function = model.exporter.split(".")
    export = getattr(importlib.import_module(f"tools.export.{module}"), function)
    with cache.staged(model.folder) as folder:
        export(folder)


if __name__ == "__main__":
    main(sys.argv[1])
