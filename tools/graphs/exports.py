"""Exports the kept cases of every op, and runs the result in TensorFlow."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools import cache
from tools.errors import ToolError
from tools.tenfold import Tenfold

v1 = tf.compat.v1
_CASES = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures" / "tf_ops"


def _accepted(file: Path) -> Iterator[tuple[str, float, list[str], list[str], Any]]:
    """The label, tolerance, feeds, fetches and graph of each case that TensorFlow runs."""
    with gzip.open(file) as records:
        while header := records.readline().decode():
            label, tolerance, feeds, fetches, verdict, size = header.split("\t")
            graph = v1.GraphDef.FromString(records.read(int(size)))
            if verdict == "accepted":
                yield label, float(tolerance), feeds.split(), fetches.split(), graph


def cases() -> list[tuple[str, float, list[str], list[str], Any]]:
    return [case for file in sorted(_CASES.glob("*.gz")) for case in _accepted(file)]


def _fault(
    session: Any, source: Any, tolerance: float, feeds: list[str], fetches: list[str]
) -> str | None:
    nodes = {node.name: node for node in source.node}
    present = {op.name for op in session.graph.get_operations()}

    def value(name: str) -> Any:
        return tf.make_ndarray(nodes[f"{name}.value"].attr["value"].tensor)

    given = {f"{name}:0": value(name) for name in feeds if name in present}
    results = session.run([f"{name}:0" for name in fetches], given)
    for name, found in zip(fetches, results, strict=True):
        expected = value(name)
        if np.shape(found) != expected.shape:
            return f"expected the shape {expected.shape}, but got {np.shape(found)}"
        is_inexact = np.issubdtype(expected.dtype, np.inexact)
        if not (
            np.allclose(found, expected, tolerance, tolerance, equal_nan=True)
            if is_inexact
            else np.array_equal(found, expected)
        ):
            return f"expected {expected}, but got {found}"
    return None


def _run(
    graph: Any, source: Any, tolerance: float, feeds: list[str], fetches: list[str]
) -> str | None:
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    try:
        with v1.Session(graph=tf.Graph(), config=config) as session:
            tf.import_graph_def(graph, name="")
            return _fault(session, source, tolerance, feeds, fetches)
    except (ValueError, tf.errors.OpError) as error:
        return str(error)[:400]


def check(tenfold: Tenfold, folder: Path, every: int) -> Iterator[tuple[str, str | None]]:
    """Checks one case in `every`, but for those whose own graph only XLA can run."""
    model, exported = folder / "case.pb", folder / "exported.pb"
    for label, tolerance, feeds, fetches, source in cases()[::every]:
        model.write_bytes(source.SerializeToString())
        try:
            tenfold.call("convert", model, *(f"--fetch={name}" for name in fetches), "-o", exported)
        except ToolError as error:
            yield "export each op", f"{label}: {error}"
            continue
        graph = v1.GraphDef.FromString(exported.read_bytes())
        fault = _run(graph, source, tolerance, feeds, fetches)
        if fault is None or _run(source, source, tolerance, feeds, fetches) is None:
            yield "export each op", fault and f"{label}: {fault}"
