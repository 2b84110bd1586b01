"""Small models that try the converter, laid out as those of the zoo are."""

from pathlib import Path
from typing import Any

import numpy as np

from tools import cache, environments

#: The environment in which each family's module runs.
FAMILIES = {"programs": "tf", "layers": "tf", "networks": "tf", "language": "tf", "from_jax": "jax"}


def family(name: str) -> list[Path]:
    """The folder of each model of a family. They are made when they are first needed."""
    folder = cache.root() / "tflite-sources" / name
    if not folder.exists():
        with cache.staged(folder) as staging:
            environments.run_module(FAMILIES[name], f"{__name__}.{name}", str(staging))
    return sorted(folder.iterdir())


def select(name: str) -> list[Path]:
    """The folders of a family, of those that match FAMILY/PATTERN, or of a model of the zoo."""
    if name in FAMILIES:
        return family(name)
    start, _, pattern = name.partition("/")
    if pattern:
        return [model for model in family(start) if model.match(pattern)]
    return [cache.root() / "zoo" / name]


def save_case(folder: Path, index: int, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
    (folder / "cases").mkdir(parents=True, exist_ok=True)
    for kind, values in [("inputs", inputs), ("expected", outputs)]:
        arrays: dict[str, Any] = {name: np.asarray(value) for name, value in values.items()}
        plain = {name: x.astype("S") if x.dtype == object else x for name, x in arrays.items()}
        np.savez(folder / "cases" / f"{index}.{kind}.npz", **plain)
