"""Sorts TensorFlow's public ops with CPU kernels into supported, excluded and missing ones.

Run it in the environment that has TensorFlow. It fails if an op is missing that the manual does
not list, and `--refresh` rewrites the manual's tables.
"""

import argparse
import fnmatch
import json
from collections import defaultdict
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tools import cache, tenfold
from tools.errors import exit_with

_MANUAL = cache.REPOSITORY / "docs" / "op-coverage.md"
_START, _END = "<!-- coverage -->\n", "<!-- end -->\n"


def public_ops() -> list[str]:
    registered = kernels.get_all_registered_kernels().kernel
    names = {k.op for k in registered if k.device_type in ("CPU", "DEFAULT") and not k.label}
    return sorted(name for name in names if name[0] != "_" and hasattr(tf.raw_ops, name))


def signature(name: str) -> str:
    op = op_def_registry.get(name)
    inputs, outputs = (", ".join(p.name for p in ports) for ports in (op.input_arg, op.output_arg))
    attributes = ", ".join(f"{attribute.name}: {attribute.type}" for attribute in op.attr)
    return f"{name}({inputs}) {{{attributes}}} -> {outputs}"


def unknown_attributes(op: dict[str, Any]) -> list[str]:
    """The attributes that Tenfold's op lacks, but for those that its inputs and outputs imply."""
    theirs = op_def_registry.get(op["name"])
    ports = [*theirs.input_arg, *theirs.output_arg]
    known = {name for p in ports for name in (p.type_attr, p.number_attr, p.type_list_attr)}
    known |= {attribute["name"] for attribute in op["attributes"]}
    return [attribute.name for attribute in theirs.attr if attribute.name not in known]


def refused_types(op: dict[str, Any]) -> list[str]:
    """The kinds of element that an input of a CPU kernel takes, and Tenfold's op does not."""
    registered = kernels.get_registered_kernels_for_op(op["name"]).kernel
    limits = [c for k in registered if k.device_type == "CPU" and not k.label for c in k.constraint]
    theirs, refused = op_def_registry.get(op["name"]), []
    for port, ours in zip(theirs.input_arg, op["inputs"], strict=False):
        types = {n for c in limits if c.name == port.type_attr for n in c.allowed_values.list.type}
        declared = [a.allowed_values.list.type for a in theirs.attr if a.name == port.type_attr]
        kinds = {_kind(tf.as_dtype(n)) for n in types if not any(declared) or n in declared[0]}
        takes = ours["takes"].replace("of numbers", "of integers, floats, complex")
        takes = takes.replace("i32", "integers")
        if " of " in takes and "the type of" not in takes:
            refused += [f"{kind} in {port.name}" for kind in sorted(kinds) if kind not in takes]
    return refused


def _kind(dtype: Any) -> str:
    kinds = {"b": "booleans", "i": "integers", "u": "integers", "c": "complex", "f": "floats"}
    return kinds.get(dtype.name[0], "") if dtype.name != "bfloat16" else "floats"


def sort(catalog: dict[str, Any]) -> dict[str, list[str]]:
    """The public ops, under how they run, their excluded family, or "missing"."""
    runs = {op["name"]: op["runs"] for op in catalog["ops"]}
    groups = defaultdict(list)
    for name in public_ops():
        families = (
            family["family"]
            for family in catalog["excluded"]
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in family["patterns"])
        )
        groups[runs.get(name) or next(families, "missing")].append(name)
    return groups


def tables(catalog: dict[str, Any], groups: dict[str, list[str]]) -> str:
    kinds = ["compiled", "host", "rewritten"]
    total, supported = sum(map(len, groups.values())), sum(len(groups[kind]) for kind in kinds)
    parts = ", ".join(f"{len(groups[kind])} {kind}" for kind in kinds)
    lines = [
        f"TensorFlow {tf.__version__} has {total} public ops with a CPU kernel.",
        f"Tenfold runs {supported} of them: {parts}.",
        "",
        "| left out | ops | why |",
        "|---|---|---|",
        *(
            f"| {f['family']} | {len(groups[f['family']])} | {f['reason']} |"
            for f in catalog["excluded"]
        ),
        "",
        f"In none of these families, and not supported: {', '.join(groups['missing']) or 'none'}.",
    ]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.coverage", description=__doc__)
    parser.add_argument("--list", metavar="GROUP", help="print the signatures of one group")
    parser.add_argument("--refresh", action="store_true", help="rewrite the manual's tables")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    catalog = json.loads(tenfold.Tenfold(options.tenfold).call("ops", "--json").stdout)
    groups = sort(catalog)
    if options.list:
        print(*map(signature, groups[options.list]), sep="\n")
        return 0
    found = tables(catalog, groups)
    print(found)
    for op in (op for op in catalog["ops"] if "inputs" in op and op_def_registry.get(op["name"])):
        if lacking := unknown_attributes(op) + refused_types(op):
            print(f"{op['name']} does not declare {', '.join(lacking)}")
    before, _, rest = _MANUAL.read_text().partition(_START)
    listed, _, after = rest.partition(_END)
    if options.refresh:
        _MANUAL.write_text(before + _START + found + _END + after)
        return 0
    return int(any(name not in listed for name in groups["missing"]))


if __name__ == "__main__":
    exit_with(main)
