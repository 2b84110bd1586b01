"""Times import and optimisation of a large graph, in Tenfold and in TensorFlow with Grappler.

Both are given in seconds of processor time. Tenfold's include starting the process and writing
the result; TensorFlow's leave out starting Python and loading TensorFlow.
"""

import argparse
import random
import resource
import tempfile
import time
from pathlib import Path

import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

from tools.errors import exit_with
from tools.tenfold import Tenfold, add_argument

v1 = tf.compat.v1


def _graph(nodes: int) -> bytes:
    """A chain of arithmetic with short cuts, constants and identities, from `n0` to `y`."""
    graph, generator = v1.GraphDef(), random.Random(0)
    graph.versions.producer = tf.version.GRAPH_DEF_VERSION
    float_type, last = tf.float32.as_datatype_enum, "n0"
    first = graph.node.add(name=last, op="Placeholder")
    first.attr["dtype"].type = float_type
    first.attr["shape"].shape.dim.add(size=8)
    for index in range(1, nodes):
        op = generator.choice(["AddV2", "Mul", "Tanh", "Identity", "Const"])
        node = graph.node.add(name=f"n{index}", op=op)
        node.attr["dtype" if op == "Const" else "T"].type = float_type
        if op == "Const":
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(generator.random()))
            continue
        node.input.append(last)
        if op in ("AddV2", "Mul"):
            node.input.append(f"n{max(0, index - generator.randint(1, 8))}")
        last = node.name
    graph.node.add(name="y", op="Identity", input=[last]).attr["T"].type = float_type
    return bytes(graph.SerializeToString())


def _tensorflow_seconds(model: Path) -> float:
    start = time.process_time()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(v1.GraphDef.FromString(model.read_bytes()), name="")
        graph.add_to_collection("train_op", graph.get_operation_by_name("y"))
        tf_optimizer.OptimizeGraph(v1.ConfigProto(), v1.train.export_meta_graph())
    return time.process_time() - start


def _tenfold_seconds(tenfold: Tenfold, model: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    tenfold.call("convert", model, "--fetch", "y", "-o", model.with_name("optimised.pb"))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument(parser)
    parser.add_argument("--nodes", type=int, default=100_000)
    options = parser.parse_args()
    tenfold, seconds = Tenfold(options.tenfold), []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "graph.pb"
        for nodes in (options.nodes // 10, options.nodes):
            model.write_bytes(_graph(nodes))
            seconds.append(min(_tenfold_seconds(tenfold, model) for _ in range(3)))
            print(f"Tenfold, {nodes} nodes: {seconds[-1]:.3f} s", flush=True)
        print(f"ten times the nodes take {seconds[1] / seconds[0]:.1f} times as long", flush=True)
        theirs = _tensorflow_seconds(model)
    print(
        f"TensorFlow, {options.nodes} nodes: {theirs:.3f} s, {theirs / seconds[1]:.1f} times that"
    )
    return 0


if __name__ == "__main__":
    exit_with(main)
