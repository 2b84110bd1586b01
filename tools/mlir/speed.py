"""`python -m tools.mlir.speed TENFOLD`: times parsing, canonicalising and printing.

Tenfold's time is that of its whole process. jaxlib's leaves out starting Python and importing it.
Both are processor time, the least of several interleaved rounds.
"""

import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tools.mlir import jaxlib_ir

_SIZES = (10_000, 100_000, 1_000_000)
_COMPARED = 100_000
_MOST_GROWTH = 12
_ROUNDS = 5
_T = "tensor<8x8xf32>"


def arithmetic(rng: random.Random, x: str, y: str) -> Iterator[str]:
    yield f"stablehlo.{rng.choice(['add', 'multiply', 'subtract', 'maximum'])} {x}, {y} : {_T}"


def layers(rng: random.Random, x: str, y: str) -> Iterator[str]:
    """Ops of many kinds, of which a few simplify. `$` is the result of the one before."""
    yield f"stablehlo.constant dense<{rng.uniform(-1, 1):.6e}> : tensor<f32>"
    yield f"stablehlo.broadcast_in_dim $, dims = [] : (tensor<f32>) -> {_T}"
    yield f"stablehlo.multiply {x}, $ : {_T}"
    yield f"stablehlo.dot_general $, {y}, contracting_dims = [1] x [0] : ({_T}, {_T}) -> {_T}"
    yield f"stablehlo.transpose $, dims = [1, 0] : ({_T}) -> {_T}"
    yield f"stablehlo.reshape $ : ({_T}) -> tensor<64xf32>"
    yield f"stablehlo.reshape $ : (tensor<64xf32>) -> {_T}"
    yield f"stablehlo.compare GT, $, {x} : ({_T}, {_T}) -> tensor<8x8xi1>"
    yield f"stablehlo.select $, {x}, {y} : tensor<8x8xi1>, {_T}"
    yield f"stablehlo.tanh $ : {_T}"


def module_text(step: Callable[[random.Random, str, str], Iterator[str]], size: int) -> str:
    """One function of `size` ops, none of which is unused."""
    rng, results = random.Random(0), ["%x"]
    lines: list[str] = []
    while len(lines) < size:
        for op in step(rng, results[-1], rng.choice(results[-20:])):
            lines.append(f"  %{len(lines)} = {op.replace('$', f'%{len(lines) - 1}')}\n")
        results.append(f"%{len(lines) - 1}")
    body = "".join(lines)
    return f"func.func @main(%x: {_T}) -> {_T} {{\n{body}  return {results[-1]} : {_T}\n}}\n"


def tenfold_seconds(tenfold: str, path: Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run([tenfold, "opt", "--canonicalize", path], stdout=subprocess.DEVNULL, check=True)
    return spent() - before


def jaxlib_seconds(text: str) -> float:
    context = jaxlib_ir.new_context()
    before = time.process_time()
    module = jaxlib_ir.parse(text, context)
    jaxlib_ir.canonicalize(module)
    jaxlib_ir.write(module)
    return time.process_time() - before


def main(tenfold: str) -> int:
    holds = True
    print(f"{'module':12}{'ops':>10}{'Tenfold':>10}{'growth':>8}{'jaxlib':>10}")
    for step in (arithmetic, layers):
        texts = {size: module_text(step, size) for size in _SIZES}
        ours = dict.fromkeys(_SIZES, float("inf"))
        theirs = float("inf")
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: Path(folder) / f"{size}.mlir" for size in _SIZES}
            for size, path in paths.items():
                path.write_text(texts[size])
            for _ in range(_ROUNDS):
                theirs = min(theirs, jaxlib_seconds(texts[_COMPARED]))
                for size, path in paths.items():
                    ours[size] = min(ours[size], tenfold_seconds(tenfold, path))
        for size in _SIZES:
            growth = ours[size] / ours.get(size // 10, ours[size])
            peer = f"{theirs:9.3f}s" if size == _COMPARED else ""
            print(f"{step.__name__:12}{size:10}{ours[size]:9.3f}s{growth:7.1f}×{peer}", flush=True)
            holds &= growth <= _MOST_GROWTH
        holds &= ours[_COMPARED] <= theirs
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
