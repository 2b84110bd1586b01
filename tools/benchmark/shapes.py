"""Shows that peak memory stays flat while every call has new input shapes."""

import argparse
import json
import random
import struct
import tempfile
from pathlib import Path

from tools import tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold

_LONGEST, _WIDTH = 100, 256

# A query attends to a document. Each has a length of its own.
_MODEL = """
func.func @main(%query: $I, %document: $I) -> tensor<1x256xf32> {
  %table = "tf.Const"() {value = dense<"0x$WEIGHTS"> : $W} : () -> $W
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %q = "tf.GatherV2"(%table, %query, %zero) : ($W, $I, tensor<i32>) -> $X
  %d = "tf.GatherV2"(%table, %document, %zero) : ($W, $I, tensor<i32>) -> $X
  %k = "tf.BatchMatMulV2"(%d, %table) : ($X, $W) -> $X
  %s = "tf.BatchMatMulV2"(%q, %k) {adj_y = true} : ($X, $X) -> $X
  %p = "tf.Softmax"(%s) : ($X) -> $X
  %a = "tf.BatchMatMulV2"(%p, %d) : ($X, $X) -> $X
  %y = "tf.Mean"(%a, %one) : ($X, tensor<i32>) -> tensor<1x256xf32>
  return %y : tensor<1x256xf32>
}"""


def _model(rng: random.Random) -> str:
    weights = b"".join(struct.pack("<f", rng.gauss(0, 0.1)) for _ in range(_WIDTH * _WIDTH))
    text = _MODEL.replace("$WEIGHTS", weights.hex()).replace("$W", f"tensor<{_WIDTH}x{_WIDTH}xf32>")
    return text.replace("$I", "tensor<1x?xi32>").replace("$X", "tensor<1x?x?xf32>")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.benchmark.shapes", description=__doc__)
    tenfold.add_argument(parser)
    program, rng = Tenfold(parser.parse_args().tenfold), random.Random(0)
    lengths = [(a + 1, b + 1) for a in range(_LONGEST) for b in range(_LONGEST)]
    rng.shuffle(lengths)
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder) / "model.mlir", Path(folder) / "rows.jsonl"
        model.write_text(_model(rng))
        for count in (100, 1000, len(lengths)):
            lines = (json.dumps({"arg0": [1] * a, "arg1": [2] * b}) for a, b in lengths[:count])
            rows.write_text("\n".join(lines))
            run = program.call("run", model, "--data", rows, "--output", Path(folder) / "y.jsonl")
            print(f"{count:6} shapes: {run.peak_rss_bytes / 1e6:.1f} MB in {run.seconds:.1f} s")
    return 0


if __name__ == "__main__":
    exit_with(main)
