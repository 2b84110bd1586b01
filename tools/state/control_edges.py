"""Compares the order that each side's control edges give to reads and writes of variables."""

import random
import re

_VALUE, _HANDLE = "tensor<f32>", "tensor<!tf_type.resource<tensor<f32>>>"
_NAME = re.compile(r"%\w+")


def module(seed: int) -> str:
    """A function that reads and writes three variables, with a number on each of those ops."""
    chance, value = random.Random(seed), "%x"
    lines = [f"func.func @main(%x: {_VALUE}, %v0: {_HANDLE}, %v1: {_HANDLE}) -> {_VALUE} {{"]
    lines.append(
        f'%v2 = "tf.VarHandleOp"() {{container = "", shared_name = "v"}} : () -> {_HANDLE}'
    )
    for step in range(12):
        handle, mark = f"%v{chance.randrange(3)}", f"{{step = {step}}}"
        if chance.random() < 0.5:
            lines.append(
                f'%r{step} = "tf.ReadVariableOp"({handle}) {mark} : ({_HANDLE}) -> {_VALUE}'
            )
            value = chance.choice([value, f"%r{step}"])
        else:
            op = chance.choice(["AssignVariableOp", "AssignAddVariableOp"])
            lines.append(f'"tf.{op}"({handle}, {value}) {mark} : ({_HANDLE}, {_VALUE}) -> ()')
    return "\n".join([*lines, f"return {value} : {_VALUE}", "}"])


def order(text: str) -> dict[str, set[str]]:
    """For each numbered op, those that run before it. For the fetch, the writes that do."""
    before: dict[str, set[str]] = {}
    found, writes = {}, set[str]()
    for line in text.splitlines():
        defined, _, rest = line.rpartition(" = tf_executor.island")
        earlier = set().union(*(before.get(name, set()) for name in _NAME.findall(rest)))
        if "tf_executor.fetch" in line:
            found["fetch"] = earlier & writes
        if step := re.search(r"step = \d+", rest):
            found[step[0]], earlier = earlier, earlier | {step[0]}
            writes |= {step[0]} if "Assign" in rest else set()
        before.update(dict.fromkeys(_NAME.findall(defined), earlier))
    return found
