"""Random modules with devices, clusters, variables, branches and loops."""

import random
import re
from dataclasses import dataclass, field

VALUE = "tensor<3xf32>"
HANDLE = f"tensor<!tf_type.resource<{VALUE}>>"
DEVICES = ["", "/device:CPU:0", "/device:CPU:0", "/device:CPU:1"]
VARIABLES = 2
# TensorFlow's `tf-device-attribute-to-launch` aborts unless something has loaded the dialect.
LOADS_DIALECT = """func.func private @unused() {
"tf_device.cluster"() ({ tf_device.return }) {num_cores_per_replica = 1} : () -> ()
return
}"""


@dataclass
class Writer:
    """Writes `main`, which takes two vectors and gives three."""

    chance: random.Random
    devices: bool = False
    """Whether plain ops name devices."""
    wrappers: tuple[str, ...] = ()
    """The kinds of `tf_device` op that the top level may have."""
    marks: bool = False
    """Whether ops in clusters may be marked for outside compilation."""
    lines: list[str] = field(default_factory=list)
    count: int = 0

    def module(self) -> str:
        self.lines.append(
            f"func.func @main(%a: {VALUE}, %b: {VALUE}) -> ({VALUE}, {VALUE}, {VALUE}) {{"
        )
        for index in range(VARIABLES):
            value = f"_value = dense<[0.5, -1.0, {index}.0]> : {VALUE}"
            names = f'container = "", shared_name = "v{index}"'
            self.lines.append(
                f'%v{index} = "tf.VarHandleOp"() {{{names}, {value}}} : () -> {HANDLE}'
            )
        values = self.block(["%a", "%b"], 14, depth=0, in_cluster=False)
        results = ", ".join([values[-1], *self.chance.choices(values, k=2)])
        self.lines += [f"return {results} : {VALUE}, {VALUE}, {VALUE}", "}", LOADS_DIALECT, ""]
        return "\n".join(self.lines)

    def name(self) -> str:
        self.count += 1
        return f"%x{self.count}"

    def op(self, op: str, operands: list[str], types: str, attributes: str = "") -> str:
        name = self.name()
        result = "" if types.endswith("()") else f"{name} = "
        self.lines.append(f'{result}"tf.{op}"({", ".join(operands)}) {{{attributes}}} : {types}')
        return name

    def pick(self, values: list[str]) -> str:
        return self.chance.choice(values[-4:] if self.chance.random() < 0.7 else values)

    def block(self, visible: list[str], length: int, depth: int, in_cluster: bool) -> list[str]:
        values = list(visible)
        for _ in range(length):
            kind = self.chance.random()
            if depth == 0 and self.wrappers and kind < 0.25:
                values += self.wrapper(values)
            elif in_cluster and depth < 3 and kind < 0.2:
                values.append(self.chance.choice([self.branch, self.loop])(values, depth))
            else:
                values += self.plain(values, in_cluster)
        return values

    def plain(self, values: list[str], in_cluster: bool) -> list[str]:
        extra = f'device = "{self.chance.choice(DEVICES)}"' if self.devices else ""
        if self.marks and in_cluster and self.chance.random() < 0.4:
            extra = '_xla_outside_compilation = "0"'
        x, y = self.pick(values), self.pick(values)
        handle, kind = f"%v{self.chance.randrange(VARIABLES)}", self.chance.random()
        if kind < 0.15:
            value = f"value = dense<{self.chance.uniform(-1, 1):.3f}> : {VALUE}"
            return [self.op("Const", [], f"() -> {VALUE}", value)]
        if kind < 0.3:
            return [self.op("ReadVariableOp", [handle], f"({HANDLE}) -> {VALUE}", extra)]
        if kind < 0.45:
            self.op("AssignVariableOp", [handle, x], f"({HANDLE}, {VALUE}) -> ()", extra)
            return []
        if kind < 0.7:
            op = self.chance.choice(["Sin", "Tanh", "Cos"])
            return [self.op(op, [x], f"({VALUE}) -> {VALUE}", extra)]
        op = self.chance.choice(["AddV2", "Sub", "Maximum"])
        return [self.op(op, [x, y], f"({VALUE}, {VALUE}) -> {VALUE}", extra)]

    def wrapper(self, values: list[str]) -> list[str]:
        kind, name = self.chance.choice(self.wrappers), self.name()
        self.lines.append(f'{name}:2 = "tf_device.{kind}"() ({{')
        inner = self.block(values, 7, depth=1, in_cluster=kind == "cluster")
        self.lines.append(f"tf_device.return {inner[-1]}, {self.pick(inner)} : {VALUE}, {VALUE}")
        attributes = {
            "cluster": "allow_soft_placement = true, num_cores_per_replica = 1",
            "launch": f'device = "{self.chance.choice(DEVICES[1:])}"',
        }
        self.lines.append(f"}}) {{{attributes[kind]}}} : () -> ({VALUE}, {VALUE})")
        return [f"{name}#0", f"{name}#1"]

    def integer(self, value: int) -> str:
        return self.op("Const", [], "() -> tensor<i32>", f"value = dense<{value}> : tensor<i32>")

    def branch(self, values: list[str], depth: int) -> str:
        types = f"({VALUE}, tensor<i32>) -> tensor<f32>"
        sums = [self.op("Sum", [self.pick(values), self.integer(0)], types) for _ in range(2)]
        condition = self.op("Less", sums, "(tensor<f32>, tensor<f32>) -> tensor<i1>")
        name = self.name()
        self.lines.append(f'{name} = "tf.IfRegion"({condition}) ({{')
        for end in ["}, {", f"}}) {{is_stateless = false}} : (tensor<i1>) -> {VALUE}"]:
            inner = self.block(values, 3, depth + 1, in_cluster=True)
            self.lines += [f'"tf.Yield"({inner[-1]}) : ({VALUE}) -> ()', end]
        return name

    def loop(self, values: list[str], depth: int) -> str:
        state = f"(tensor<i32>, {VALUE})"
        start, name, index, carried = self.integer(0), self.name(), self.name(), self.name()
        label = f"^bb0({index}: tensor<i32>, {carried}: {VALUE}):"
        self.lines += [f'{name}:2 = "tf.WhileRegion"({start}, {self.pick(values)}) ({{', label]
        limit = self.integer(self.chance.randrange(4))
        goes_on = self.op("Less", [index, limit], "(tensor<i32>, tensor<i32>) -> tensor<i1>")
        self.lines += [f'"tf.Yield"({goes_on}) : (tensor<i1>) -> ()', "}, {", label]
        inner = self.block([*values, carried], 3, depth + 1, in_cluster=True)
        step = self.op(
            "AddV2", [index, self.integer(1)], "(tensor<i32>, tensor<i32>) -> tensor<i32>"
        )
        self.lines.append(f'"tf.Yield"({step}, {inner[-1]}) : {state} -> ()')
        self.lines.append(f"}}) {{is_stateless = false}} : {state} -> {state}")
        return f"{name}#1"


def mutate(text: str, chance: random.Random) -> str:
    """Changes a line that has to do with `tf_device`: a value, a type, a number or an attribute."""
    lines = text.split("\n")
    candidates = [
        at
        for at, line in enumerate(lines)
        if "tf_device." in line or line.lstrip().startswith("})")
    ]
    while True:
        at = chance.choice(candidates)
        pattern, others = chance.choice(_MUTATIONS)
        found = list(re.finditer(pattern, lines[at]))
        if found:
            old, new = chance.choice(found), chance.choice(others or re.findall(pattern, text))
            if new != old[0]:
                lines[at] = lines[at][: old.start()] + new + lines[at][old.end() :]
                return "\n".join(lines)


_MUTATIONS: list[tuple[str, list[str]]] = [
    (r"(?<=[(\[ ])%[\w#]+(?=[,)\]]| :)", []),
    (r"tensor<[^<>]*>", ["tensor<i32>", "tensor<*xf32>"]),
    (r"(?<=n = )\d", ["0", "1", "2", "3"]),
    (r"@\w+", ["@main", "@missing"]),
    (r"\b(?:device|func|n|policy) =", ["other ="]),
    (r'"[/\w:]*"', ["1", '""']),
    (r"(?<=tf_device\.)(?:cluster|launch)", ["cluster", "launch"]),
    (r"tf_device\.return.*", ["tf_device.return", ""]),
]
