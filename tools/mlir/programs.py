"""The MLIR programs that are at hand."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tools import cache

SEPARATOR = "\n// -----\n"
_SUITE = cache.REPOSITORY.parent / "shared" / "stablehlo"


@dataclass(frozen=True)
class Program:
    name: str
    text: str


def split(text: str) -> list[str]:
    return re.split(r"^// -----\s*$", text, flags=re.MULTILINE)


def _parts(paths: Iterable[Path], root: Path) -> Iterator[Program]:
    for path in sorted(paths):
        for index, text in enumerate(split(path.read_text()), start=1):
            if "expected-error" not in text:
                yield Program(f"{path.relative_to(root)}, part {index}", text)


def suite_programs() -> Iterator[Program]:
    """StableHLO's public test programs, if they are beside the repository."""
    return _parts(_SUITE.rglob("*.mlir"), _SUITE)


def repository_programs() -> Iterator[Program]:
    return _parts((cache.REPOSITORY / "crates").rglob("*.mlir"), cache.REPOSITORY)


def zoo_programs() -> Iterator[Program]:
    """The JAX models that `tools.zoo` has exported."""
    return _parts((cache.root() / "zoo").glob("*/model.mlir"), cache.root())
