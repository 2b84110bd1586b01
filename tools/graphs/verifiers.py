"""Changes the types in each op's case, and asks both verifiers. Tenfold's also applies each op's
shape rule, so it may refuse more, but it must refuse all that TensorFlow's does."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from tools.errors import ToolError
from tools.graphs import dialect, exports
from tools.tenfold import Tenfold

_TYPE = re.compile(r"tensor<((?:[\d?]+x)*)(\w+)>")


def _mutate(text: str, generator: random.Random) -> str:
    """Changes a size or the rank in every use of one type, unless a constant has it."""
    constant = "".join(line for line in text.splitlines() if "tf.Const" in line)
    found = [match for match in _TYPE.finditer(text) if match[0] not in constant]
    if not found:
        return text
    old = generator.choice(found)
    sizes = old[1].split("x")[:-1]
    sizes = generator.choice([sizes[1:], [*sizes, "2"], [*sizes[:-1], "7"], ["7", *sizes[1:]]])
    return text.replace(old[0], f"tensor<{'x'.join([*sizes, old[2]])}>")


def check(tenfold: Tenfold, folder: Path, every: int) -> Iterator[tuple[str, str | None]]:
    model, module, generator = folder / "case.pb", folder / "case.mlir", random.Random(0)
    for label, _, _, fetches, source in exports.cases()[::every]:
        model.write_bytes(source.SerializeToString())
        flags = [f"--fetch={name}" for name in fetches]
        try:
            tenfold.call("convert", model, *flags, "--dialect=tf", "-o", module)
        except ToolError:
            continue
        text = module.read_text()
        if dialect.in_tensorflow(text).error_line is not None:
            continue
        for mutant in {_mutate(text, generator) for _ in range(4)}:
            theirs = dialect.in_tensorflow(mutant)
            if theirs.error_line is not None:
                # Refusing more, Tenfold may stop at an earlier op.
                ours = dialect.in_tenfold(tenfold, mutant).error_line
                agrees = ours is not None and ours <= theirs.error_line
                fault = f"{label}: {theirs.text[:200]}\n{mutant}"
                yield "ops that TensorFlow refuses", None if agrees else fault
