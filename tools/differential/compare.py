"""Runs the comparison. It needs TensorFlow; `python3 -m tools.differential` provides that."""

import argparse
import base64
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools import tenfold
from tools.differential import fixtures
from tools.differential.case import Case, draw_all
from tools.differential.draw import GENERATORS
from tools.differential.graph import Array, to_array
from tools.errors import ToolError, exit_with
from tools.tenfold import Tenfold


def run(program: Tenfold, backend: str, cases: Sequence[Case]) -> dict[str, Array] | str:
    """Runs the cases as one graph, and gives its outputs or Tenfold's refusal."""
    graph = tf.compat.v1.GraphDef()
    for case in cases:
        graph.MergeFrom(case.graph.definition)
    feeds = {name: value for case in cases for name, value in case.graph.feeds.items()}
    with tempfile.TemporaryDirectory() as folder:
        model, inputs, outputs = (Path(folder) / name for name in ("g.pb", "in.npz", "out.npz"))
        model.write_bytes(graph.SerializeToString())
        # An .npz file loses trailing NULs, and JSON the shape of an empty array.
        strings = {name: v for name, v in feeds.items() if v.dtype == object and v.size}
        arrays = {name: v for name, v in feeds.items() if name not in strings}
        arrays = {name: v.astype("S1") if v.dtype == object else v for name, v in arrays.items()}
        np.savez(inputs, allow_pickle=False, **arrays)
        command: list[str | Path] = [program.program, "run", model, "--backend", backend]
        command += ["--inputs", inputs]
        if strings:
            listed = {name: value.tolist() for name, value in strings.items()}
            inputs.with_suffix(".json").write_text(json.dumps(listed, default=_to_json))
            command += ["--inputs", inputs.with_suffix(".json")]
        command += [f"--fetch={name}" for case in cases for name in case.fetches]
        ended = _run([*command, "--output", outputs])
        if ended.returncode == 1:
            return ended.stderr.strip()
        if ended.returncode != 0:
            raise ToolError(f"tenfold ended with status {ended.returncode}: {ended.stderr.strip()}")
        found = dict(np.load(outputs))
        if names := [name for name, value in found.items() if value.dtype.kind == "S"]:
            _run([*command, "--output", outputs.with_suffix(".json")])
            exact = json.loads(outputs.with_suffix(".json").read_text(), object_hook=_from_json)
            for name in names:
                found[name] = to_array(exact[name], object).reshape(found[name].shape)
        return found


def _run(command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, errors="replace", check=False, timeout=120)


def _to_json(string: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(string).decode()}


def _from_json(entries: dict[str, Any]) -> Any:
    return base64.b64decode(entries["b64"]) if entries.keys() == {"b64"} else entries


def faults(program: Tenfold, backend: str, cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    """The cases that fail. A batch that does not run is halved until the culprits are alone."""
    try:
        answer = run(program, backend, cases)
    except ToolError as crash:
        if len(cases) == 1:
            yield cases[0], str(crash)
            return
        answer = str(crash)
    if isinstance(answer, str) and len(cases) > 1:
        yield from faults(program, backend, cases[: len(cases) // 2])
        yield from faults(program, backend, cases[len(cases) // 2 :])
    else:
        yield from ((case, fault) for case in cases if (fault := case.fault(answer)))


def check(program: Tenfold, backend: str, cases: Sequence[Case]) -> int:
    """Prints the smallest failing case of one op, and returns the number that fail."""
    accepted = [case for case in cases if not isinstance(case.expected, str)]
    batches = [accepted, *([case] for case in cases if isinstance(case.expected, str))]
    failed = [fault for batch in batches if batch for fault in faults(program, backend, batch)]
    if failed:
        case, fault = min(failed, key=lambda pair: len("".join(pair[0].graph.steps)))
        lines = [*case.graph.steps, *fault.splitlines()]
        print(f"FAIL  {case.label} on {backend}, the smallest of {len(failed)}", *lines, sep="\n  ")
    return len(failed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.differential", description=__doc__)
    parser.add_argument("--ops", default=".*", metavar="REGEX", help="the ops (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=50, help="for each op (default: 50)")
    parser.add_argument("--backend", action="append", help="(default: reference and cpu)")
    parser.add_argument("--record", type=Path, metavar="DIR", help="save the cases, run nothing")
    parser.add_argument("--refresh", action="store_true", help="rewrite the cargo tests' cases")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    ops = [op for op in GENERATORS if re.fullmatch(options.ops, op)]
    if not ops:
        raise ToolError(f"no op matches {options.ops}")
    if options.refresh:
        fixtures.refresh(ops)
        return 0
    drawn = (draw_all(op, options.seed, options.cases) for op in ops)
    if options.record:
        fixtures.write(options.record, [case for cases in drawn for case in cases])
        return 0
    program, backends = Tenfold(options.tenfold), options.backend or ["reference", "cpu"]
    failed = sum(check(program, backend, cases) for cases in drawn for backend in backends)
    print(f"{failed} runs differ from TensorFlow, in {len(ops)} ops on {' and '.join(backends)}")
    return int(failed > 0)


if __name__ == "__main__":
    exit_with(main)
