"""What is stored beside every model: its test cases and a summary."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.catalog import Case

Arrays = dict[str, NDArray[Any]]


def write_cases(
    folder: Path, run: Callable[[Arrays], Mapping[str, Any]], all_inputs: Iterable[Arrays]
) -> None:
    (folder / "cases").mkdir()
    for index, inputs in enumerate(all_inputs):
        outputs = {name: np.asarray(value) for name, value in run(inputs).items()}
        for name, value in outputs.items():
            # Against outputs that vanish or overflow, a comparison proves nothing.
            if (
                not np.isfinite(value).all()
                or (value.std() if value.size > 1 else abs(value)) < 1e-3
            ):
                raise ValueError(f"output {name} of case {index} is degenerate: {value}")
        case = Case(folder / "cases", index)
        np.savez(case.inputs, allow_pickle=False, **inputs)
        np.savez(case.expected, allow_pickle=False, **outputs)


def write_summary(folder: Path, weight_bytes: int, ops: Counter[str]) -> None:
    summary = {"weight_bytes": weight_bytes, "ops": dict(ops.most_common())}
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
