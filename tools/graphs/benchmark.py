"""Times import and optimisation of large graphs, in Tenfold and in TensorFlow with Grappler.

Both are given in seconds of processor time. Tenfold's include starting the process and writing
the result; TensorFlow's leave out starting Python and loading TensorFlow.
"""

import argparse
import random
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

from tools.errors import exit_with
from tools.tenfold import Tenfold, add_argument

v1 = tf.compat.v1
_FLOAT, _INT = tf.float32.as_datatype_enum, tf.int32.as_datatype_enum


class _Graph:
    """Writes nodes directly, which is far quicker than building ops."""

    def __init__(self) -> None:
        self.proto, self.random = v1.GraphDef(), random.Random(0)
        self.proto.versions.producer = tf.version.GRAPH_DEF_VERSION
        first = self.proto.node.add(name="x", op="Placeholder")
        first.attr["dtype"].type = _FLOAT
        first.attr["shape"].shape.dim.add(size=8)

    def add(self, op: str, *inputs: str, dtype: int = _FLOAT) -> str:
        node = self.proto.node.add(name=f"n{len(self.proto.node)}", op=op, input=inputs)
        if op != "LoopCond":
            node.attr["dtype" if op == "Const" else "T"].type = dtype
        if op in ("AddN", "Merge"):
            node.attr["N"].i = len(inputs)
        return str(node.name)

    def constant(self, value: float, *controls: str) -> str:
        dtype = _INT if isinstance(value, int) else _FLOAT
        name = self.add("Const", *controls, dtype=dtype)
        tensor = self.proto.node[-1].attr["value"].tensor
        tensor.dtype = dtype
        (tensor.int_val if dtype == _INT else tensor.float_val).append(value)
        return name

    def arithmetic(self, last: str, other: str) -> str:
        op = self.random.choice(["AddV2", "Mul", "Tanh", "Identity"])
        if op in ("Tanh", "Identity"):
            return self.add(op, last)
        is_constant = self.random.random() < 0.4
        return self.add(op, last, self.constant(self.random.random()) if is_constant else other)


def _chain(graph: _Graph, nodes: int) -> str:
    """Arithmetic with short cuts, constants and identities."""
    values = ["x"]
    while len(graph.proto.node) < nodes:
        values.append(graph.arithmetic(values[-1], graph.random.choice(values[-8:])))
    return values[-1]


def _wide(graph: _Graph, nodes: int) -> str:
    """Short towers on one input, and their sum."""
    tops = []
    while len(graph.proto.node) < nodes:
        top = graph.add("Mul", "x", graph.constant(graph.random.random()))
        tops.append(graph.arithmetic(graph.arithmetic(top, "x"), "x"))
    return graph.add("AddN", *tops)


def _loop(graph: _Graph, value: str) -> str:
    merges, dtypes = [], [_INT, _FLOAT]
    for first, dtype in zip([graph.constant(0), value], dtypes, strict=True):
        enter = graph.add("Enter", first, dtype=dtype)
        graph.proto.node[-1].attr["frame_name"].s = value.encode()
        graph.add("Merge", enter, "", dtype=dtype)
        merges.append(graph.proto.node[-1])
    less = graph.add("Less", merges[0].name, graph.constant(3, f"^{merges[0].name}"), dtype=_INT)
    test = graph.add("LoopCond", less)
    switches = [graph.add("Switch", m.name, test, dtype=m.attr["T"].type) for m in merges]
    step = graph.add("Identity", f"{switches[0]}:1", dtype=_INT)
    count = graph.add("AddV2", step, graph.constant(1, f"^{step}"), dtype=_INT)
    for merge, new in zip(merges, [count, graph.add("Tanh", f"{switches[1]}:1")], strict=True):
        merge.input[1] = graph.add("NextIteration", new, dtype=merge.attr["T"].type)
    return graph.add("Exit", switches[1])


def _loops(graph: _Graph, nodes: int) -> str:
    """TensorFlow 1 loops, one after another."""
    value = "x"
    while len(graph.proto.node) < nodes:
        value = _loop(graph, value)
    return value


_KINDS: dict[str, Callable[[_Graph, int], str]] = {"chain": _chain, "wide": _wide, "loops": _loops}


def _write(kind: str, nodes: int, model: Path) -> None:
    graph = _Graph()
    graph.add("Identity", _KINDS[kind](graph, nodes))
    graph.proto.node[-1].name = "y"
    model.write_bytes(graph.proto.SerializeToString())


def _tensorflow_seconds(model: Path) -> float:
    start = time.process_time()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(v1.GraphDef.FromString(model.read_bytes()), name="")
        graph.add_to_collection("train_op", graph.get_operation_by_name("y"))
        imported = time.process_time() - start
        # Only Python needs this copy, so it is not counted.
        meta = v1.train.export_meta_graph()
        start = time.process_time()
        tf_optimizer.OptimizeGraph(v1.ConfigProto(), meta)
    return imported + time.process_time() - start


def _tenfold_seconds(tenfold: Tenfold, model: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    tenfold.call("convert", model, "--fetch", "y", "-o", model.with_name("optimised.pb"))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument(parser)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--kinds", nargs="+", choices=list(_KINDS), default=list(_KINDS))
    parser.add_argument("--rounds", type=int, default=3, help="Tenfold's best of this many")
    parser.add_argument("--alone", action="store_true", help="do not time TensorFlow")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the graphs")
    options = parser.parse_args()
    tenfold, sizes = Tenfold(options.tenfold), (options.nodes // 10, options.nodes)
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.kinds:
            seconds = []
            for nodes in sizes:
                model = (options.keep or Path(scratch)) / f"{kind}{nodes}.pb"
                _write(kind, nodes, model)
                seconds.append(min(_tenfold_seconds(tenfold, model) for _ in range(options.rounds)))
                print(f"{kind}, {nodes} nodes, Tenfold: {seconds[-1]:.3f} s", flush=True)
            small, large = seconds
            print(f"{kind}: ten times the nodes take {large / small:.1f} times as long", flush=True)
            if not options.alone:
                theirs = _tensorflow_seconds(model)
                print(f"{kind}, TensorFlow: {theirs:.3f} s, {theirs / large:.1f} times Tenfold's")
    return 0


if __name__ == "__main__":
    exit_with(main)
