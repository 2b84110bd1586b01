"""Holds the parser, the verifier and the passes against TensorFlow's."""

import random
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import tensorflow as tf

from tools.tenfold import Tenfold

PASSES = {
    "tf-executor-island-coarsening": "func.func({})",
    "tf-executor-break-up-islands": "{}",
    "tf-executor-split-into-island-per-op": "func.func({})",
    "tf-executor-graph-pruning": "func.func({})",
    "tf-functional-to-executor-conversion": "func.func({})",
    "tf-executor-to-functional-conversion": "func.func({})",
}

# What either side may add or remove to carry control edges.
_PLUMBING = {"tf.NoOp", "tf.Identity", "tf.IdentityN", "tf_executor.island", "tf_executor.yield"}
_CONTROL_FLOW = {f"tf_executor.{name}" for name in ["Switch", "_SwitchN", "Merge", "Exit"]}
_OP = re.compile(r'"(tf\.\w+)"\(|(?<![!\w])(tf_executor\.[\w.]+)')
_MUTATED = [r"%[\w#]+", r"tensor<[^<>]*>", r"(?<=tf_executor\.)(Switch|Merge|Exit|LoopCond)\b"]


@dataclass(frozen=True)
class Outcome:
    """What was printed, or the line of the first error."""

    text: str
    error_line: int | None = None


def _failure(message: str) -> Outcome:
    place = re.search(r":(\d+):\d+", message)
    return Outcome(message, int(place[1]) if place else 0)


def in_tensorflow(text: str, name: str = "") -> Outcome:
    try:
        pipeline = PASSES[name].format(name) if name else ""
        return Outcome(tf.mlir.experimental.run_pass_pipeline(text, pipeline))
    except tf.errors.OpError as error:
        return _failure(error.message)


def in_tenfold(tenfold: Tenfold, text: str, name: str = "") -> Outcome:
    command = [tenfold.program, "opt", *([f"--{name}"] if name else [])]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode not in (0, 1):
        return Outcome(f"status {result.returncode}: {result.stderr}", -1)
    return _failure(result.stderr) if result.returncode else Outcome(result.stdout)


def _mutable_lines(lines: list[str]) -> list[int]:
    """The lines of whole ops. Moving any other would only test how brackets are matched."""
    return [
        at
        for at, line in enumerate(lines)
        if re.search(r"tf_(executor|saved_model)\.", line) and line.count("{") == line.count("}")
    ]


def _applies(name: str, text: str) -> bool:
    """TensorFlow splits only functions that are one graph, and some only of one island."""
    ops = Counter(bare for _, bare in _OP.findall(text))
    functions = text.count("func.func")
    if "split" in name:
        return ops["tf_executor.island"] == functions and not set(ops) & _CONTROL_FLOW
    return "break-up" not in name or ops["tf_executor.graph"] == functions


def mutate(text: str, generator: random.Random) -> str:
    """Drops or swaps a line of a graph, or puts a value, type or op in the place of another."""
    lines = text.split("\n")
    at = generator.choice(_mutable_lines(lines))
    pattern = generator.choice([None, None, *_MUTATED])
    found = list(re.finditer(pattern, lines[at])) if pattern else []
    if pattern and found:
        old, new = generator.choice(found), generator.choice(re.findall(pattern, text))
        lines[at] = lines[at][: old.start()] + new + lines[at][old.end() :]
    elif generator.random() < 0.5 or at - 1 not in _mutable_lines(lines):
        del lines[at]
    else:
        lines[at - 1], lines[at] = lines[at], lines[at - 1]
    return "\n".join(lines)


def _ops(text: str) -> Counter[str]:
    names = (quoted or bare for quoted, bare in _OP.findall(text))
    return Counter(name for name in names if name not in _PLUMBING)


def _compare(tenfold: Tenfold, text: str, name: str) -> tuple[str | None, bool]:
    """What differs, if anything, and whether both accept the module."""
    theirs, ours = in_tensorflow(text, name), in_tenfold(tenfold, text, name)
    if theirs.error_line != ours.error_line:
        said = [each.text[:300] if each.error_line is not None else "ok" for each in (theirs, ours)]
        return f"TensorFlow: {said[0]}\nTenfold: {said[1]}", False
    if ours.error_line is not None:
        return None, False
    for reread in (in_tensorflow(ours.text), in_tenfold(tenfold, theirs.text)):
        if reread.error_line is not None:
            return f"the other's output is refused: {reread.text[:300]}", True
    expected, found = _ops(theirs.text), _ops(ours.text)
    return (None if expected == found else f"{expected - found} became {found - expected}"), True


def check(
    tenfold: Tenfold, text: str, seed: int, mutations: int
) -> Iterator[tuple[str, str | None]]:
    """The name of each check on a module, with what went wrong if anything did."""
    fault, is_valid = _compare(tenfold, text, "")
    yield "parse and print", fault
    if not is_valid:
        return
    for name in PASSES:
        if _applies(name, text):
            yield name, _compare(tenfold, text, name)[0]
    generator = random.Random(seed)
    for _ in range(mutations if _mutable_lines(text.split("\n")) else 0):
        yield "mutations", _compare(tenfold, mutate(text, generator), "")[0]
