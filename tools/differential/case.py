"""Draws cases, and judges answers to them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

import tools.differential.cases  # noqa: F401 (it fills GENERATORS)
from tools.differential.draw import GENERATORS, Draw
from tools.differential.graph import Array, Edge, RejectedError, describe

#: The error allowed, relative to the expected value or to 1, whichever is larger.
_TOLERANCES = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 1e-5, "complex64": 1e-5}
_DOUBLE_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Case:
    label: str
    graph: Draw
    fetches: list[str]
    #: TensorFlow's results, or else its reason for giving none.
    expected: list[Edge] | str
    #: That of the narrowest float type in the graph.
    tolerance: float

    def fault(self, answer: Mapping[str, Array] | str) -> str | None:
        """What is wrong with `answer`, which is the outputs or an error message."""
        if isinstance(self.expected, str):
            return None if isinstance(answer, str) else f"TensorFlow refuses: {self.expected[:400]}"
        if isinstance(answer, str):
            return answer
        for edge in self.expected:
            found = answer[edge.name]
            if not _agree(found, edge.value, self.tolerance):
                return f"expected {describe(edge.value)}\nbut got  {describe(found)}"
        return None


def draw_all(op: str, seed: int, count: int) -> list[Case]:
    """`count` cases, or the only one of a fixed corner."""
    return [draw(op, seed, index) for index in range(1 if op.startswith("corner.") else count)]


def draw(op: str, seed: int, index: int) -> Case:
    graph = Draw(op, seed, index)
    expected: list[Edge] | str
    try:
        expected = [graph.fetch(edge) for edge in GENERATORS[op](graph)]
        fetches = [edge.name for edge in expected]
    except RejectedError as error:
        expected, fetches = str(error), [f"{error.node}:{at}" for at in range(error.results)]
    tolerance = max((_TOLERANCES.get(name, _DOUBLE_TOLERANCE) for name in graph.types), default=0)
    return Case(f"{op} {seed} {index}", graph, fetches, expected, tolerance)


def _agree(found: Array, expected: Array, tolerance: float) -> bool:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if found.dtype.kind not in "fc":
        return bool(np.all(found == expected))
    with np.errstate(all="ignore"):
        wide, exact = found.astype("complex128"), expected.astype("complex128")
        close = np.isfinite(exact) & (abs(wide - exact) <= tolerance * np.maximum(abs(exact), 1))
        # Libraries differ on which infinity or NaN a complex pole gives.
        poles = ~np.isfinite(wide) & ~np.isfinite(exact) & (found.dtype.kind == "c")
        return bool(np.all(close | poles | (wide == exact) | np.isnan(wide) & np.isnan(exact)))
