"""Subgraphs, variables and tables."""

from typing import Any

from tools.lite.draw import BOOL, F32, I32, I64, STRING, Draw, Kind, generates

_RESOURCE = (Kind("resource"), ())


@generates("IF")
def _branch(d: Draw, name: str) -> None:
    operands = [d.input([1], BOOL), d.input([2, 3]), d.input([3])]
    d.op(name, operands, F32, "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    d.subgraph()
    d.op("MUL", [d.input([2, 3]), d.input([3])], F32, "Mul")
    d.subgraph()
    d.op("SUB", [d.input([2, 3]), d.input([3])], F32, "Sub")


@generates("WHILE WHILE/growing")
def _loop(d: Draw, name: str) -> None:
    counter = d.pick([], [1])
    operands = [d.input(counter, I32, d.whole(0, 4)), d.input([2])]
    d.op(name, operands, [I32, F32], "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    d.subgraph()
    count, _ = d.input(counter, I32), d.input([2])
    d.op("LESS", [count, d.constant(4)], (BOOL, counter))
    d.subgraph()
    count, x = d.input(counter, I32), d.input([2])
    following = d.op("ADD", [count, d.constant(1)], (I32, counter), "Add")
    if "growing" in d.label:
        x = d.op("CONCATENATION", [x, d.weights([1])], F32, "Concatenation")
    d.graph.outputs = [following, d.op("TANH", [x], F32)]


@generates("ASSIGN_VARIABLE ASSIGN_VARIABLE/computed")
def _variable(d: Draw, name: str) -> None:
    def handle() -> Any:
        return d.op("VAR_HANDLE", [], _RESOURCE, "VarHandle", container="", sharedName="total")

    d.calls += [{}, {}]
    d.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    variable = handle()
    total = d.op(
        "ADD", [d.op("READ_VARIABLE", [variable], (F32, [3])), d.input([3])], (F32, [3]), "Add"
    )
    d.op(name, [variable, total], [])
    d.op("READ_VARIABLE", [variable], (F32, [3]))
    d.subgraph()
    first = d.weights([3])
    d.op(name, [handle(), d.op("EXP", [first], (F32, [3])) if "computed" in d.label else first], [])


@generates("HASHTABLE_FIND")
def _table(d: Draw, name: str) -> None:
    def handle() -> Any:
        options = {"tableId": 7, "keyDtype": 5, "valueDtype": 4}
        return d.op("HASHTABLE", [], (Kind("resource"), [1]), "Hashtable", **options)

    d.calls.append({})
    d.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    table = handle()
    found = d.op(name, [table, d.input([2, 3], STRING), d.constant([-1], I64)], I64)
    d.graph.outputs = [found, d.op("HASHTABLE_SIZE", [table], I64)]
    d.subgraph()
    keys = d.constant([b"w0", b"w2", b"w3"], STRING)
    d.op("HASHTABLE_IMPORT", [handle(), keys, d.constant([10, 20, 30], I64)], [])
