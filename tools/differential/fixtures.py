"""Saves cases with TensorFlow's answers, for the tests that `cargo test` runs without it.

A file is a gzip stream of records. A record is a line of tab-separated fields (label, tolerance,
feeds, fetches, whether TensorFlow refuses, size of the graph) and then a GraphDef. For each feed
and each result `NAME`, the graph has a constant `NAME.value`.
"""

import gzip
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from tools import cache
from tools.differential.case import Case, draw_all
from tools.differential.draw import GENERATORS
from tools.differential.graph import fill_constant

_KEPT = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures" / "tf_ops"
_ACCEPTED, _REFUSED, _DRAWN = 6, 2, 20


def refresh(ops: Sequence[str]) -> None:
    """Rewrites the kept files that hold these ops, with the first few cases of each verdict."""
    families = {_family(op) for op in ops}
    kept = []
    for op in (op for op in GENERATORS if _family(op) in families):
        drawn = draw_all(op, 0, _DRAWN)
        kept += [case for case in drawn if not isinstance(case.expected, str)][:_ACCEPTED]
        kept += [case for case in drawn if isinstance(case.expected, str)][:_REFUSED]
    write(_KEPT, kept)


def write(folder: Path, cases: Sequence[Case]) -> None:
    """Writes a file for each module of generators."""
    folder.mkdir(parents=True, exist_ok=True)
    for family in sorted({_family(case.graph.name) for case in cases}):
        records = [_record(case) for case in cases if _family(case.graph.name) == family]
        partial = folder / f"{family}.partial"
        partial.write_bytes(gzip.compress(b"".join(records), mtime=0))
        print(f"wrote {len(records)} cases to {partial.replace(partial.with_suffix('.gz'))}")


def _family(op: str) -> str:
    return GENERATORS[op].__module__.rpartition(".")[2]


def _record(case: Case) -> bytes:
    graph = tf.compat.v1.GraphDef()
    graph.CopyFrom(case.graph.definition)
    results = [] if isinstance(case.expected, str) else case.expected
    for name, value in [*case.graph.feeds.items(), *((edge.name, edge.value) for edge in results)]:
        fill_constant(graph.node.add(name=f"{name}.value", op="Const"), value)
    data: bytes = graph.SerializeToString(deterministic=True)
    names = [" ".join(case.graph.feeds), " ".join(case.fetches)]
    verdict = "refused" if isinstance(case.expected, str) else "accepted"
    fields = [case.label, str(case.tolerance), *names, verdict, str(len(data))]
    return "\t".join(fields).encode() + b"\n" + data
