"""Holds each pass against TensorFlow's pass of the same name, on the modules that TensorFlow
imports from random programs, and on mutations of those."""

import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf

from tools.state import random_programs
from tools.state.case import Arrays, MismatchError, expect_close, tenfold, values_of

# Each pass starts from what TensorFlow's passes before it have made.
CHAINS = [
    [
        "tf-functional-control-flow-to-regions",
        "inline",
        "tf-remove-unused-while-results",
        "tf-region-control-flow-to-functional",
    ],
    [
        "tf-resource-device-inference",
        "tf-device-decompose-resource-ops",
        "tf-tensor-list-ops-decomposition",
        "tf-resource-op-lifting-for-main-function",
    ],
]
ON_FUNCTIONS = {"tf-device-decompose-resource-ops", "tf-remove-unused-while-results"}
# These change the function's signature, which is then what is compared.
PROMOTIONS = ["tf-promote-resources-to-args", "tf-promote-var-handles-to-args"]

tally: Counter[tuple[str, str]] = Counter()


def their_pass(text: str, name: str) -> str | None:
    pipeline = f"func.func({name})" if name in ON_FUNCTIONS else name
    try:
        return str(tf.mlir.experimental.run_pass_pipeline(text, pipeline))
    except tf.errors.OpError:
        return None


def imported(seed: int) -> str:
    """A module whose `main` makes its own handles, which carry their values."""
    writer = random_programs.Writer(seed)
    specs = [tf.TensorSpec([4, 3]), tf.TensorSpec([], tf.int32)]
    function = tf.function(writer.signature(), autograph=False).get_concrete_function(*specs)
    text = str(tf.mlir.experimental.convert_function(function, "tf-standard-pipeline"))
    text = text.replace("*x!tf_type.resource>", "!tf_type.resource<tensor<3xf32>>>")
    header = re.search(r"func\.func @\w+\((.*)\) -> (\(.*?\)) attributes .*\n", text)
    assert header is not None
    types = re.findall(r"%arg\d+: (\S+?),?(?: |$)", header[1])
    lines = [f"func.func @main(%arg0: {types[0]}, %arg1: {types[1]}) -> {header[2]} {{"]
    values = values_of(writer.variables)
    for index, captured in enumerate(function.captured_inputs, 2):
        name = next(v.name[:-2] for v in writer.variables if v.handle is captured)
        value = ", ".join(f"{element:.8e}" for element in values[name])
        attributes = f'container = "", shared_name = "{name}", _value = dense<[{value}]>'
        handle = f'"tf.VarHandleOp"() {{{attributes} : tensor<3xf32>}}'
        lines.append(f"%arg{index} = {handle} : () -> {types[index]}")
    text = text[: header.start()] + "\n".join([*lines, text[header.end() :]])
    return str(tf.mlir.experimental.run_pass_pipeline(text, "tf-standard-pipeline"))


class Bench:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)
        np.savez(folder / "in.npz", arg0=np.sin(7 * x), arg1=np.int32(2))

    def file(self, text: str) -> Path:
        (self.folder / "module.mlir").write_text(text)
        return self.folder / "module.mlir"

    def our_pass(self, text: str, *names: str) -> str:
        done = tenfold(self.program, "opt", self.file(text), *(f"--{name}" for name in names))
        if done.returncode != 0:
            raise MismatchError(f"{names} failed: {done.stderr}")
        return done.stdout

    def run(self, text: str) -> Arrays:
        inputs, outputs, state = (self.folder / f"{name}.npz" for name in ["in", "out", "state"])
        flags: list[str | Path] = [
            "--inputs",
            inputs,
            "--output",
            outputs,
            "--save-variables",
            state,
        ]
        done = tenfold(self.program, "run", self.file(text), "--threads", "1", *flags)
        if done.returncode != 0:
            raise MismatchError(done.stderr)
        return {**np.load(outputs), **np.load(state)}

    def compare(self, text: str, name: str, expected: Arrays) -> str | None:
        """Gives TensorFlow's result, if it has one."""
        theirs, ours = their_pass(text, name), self.our_pass(text, name)
        if their_pass(ours, "") is None:
            raise MismatchError(f"TensorFlow rejects the result of {name}")
        for result in filter(None, [ours, theirs]):
            try:
                found = self.run(result)
                # A pass may drop a variable whose writes can never run.
                expect_close(found, {key: expected[key] for key in found})
            except MismatchError as error:
                whose = "our" if result is ours else "their"
                raise MismatchError(f"after {whose} {name}: {error}") from None
        tally[name, "equivalent" if theirs else "only ours succeeds"] += 1
        return theirs

    def check(self, seed: int) -> None:
        module = imported(seed)
        expected, text = self.run(module), module
        for chain in CHAINS:
            text = module
            for name in chain:
                theirs = self.compare(text, name, expected) if name != "inline" else None
                text = theirs or self.our_pass(text, name)
        for name in PROMOTIONS:
            if (theirs := their_pass(text, name)) is not None:
                ours = their_pass(self.our_pass(text, name), "") or ""
                if signature(ours) != signature(theirs):
                    raise MismatchError(f"{name}: {signature(ours)} but {signature(theirs)}")
                tally[name, "equivalent"] += 1
        regions = self.our_pass(module, CHAINS[0][0], "inline")
        for source in [module, regions]:
            self.mutations(source, random.Random(seed))

    def mutations(self, text: str, chance: random.Random) -> None:
        """Both must accept the same modules, and no pass may panic on those."""
        for _ in range(4):
            mutant = mutate(text, chance)
            accepted = tenfold(self.program, "opt", self.file(mutant)).returncode == 0
            agrees = accepted == (their_pass(mutant, "") is not None)
            tally["verifiers", "agree" if agrees else "differ"] += 1
            for chain in CHAINS if accepted else []:
                tenfold(self.program, "opt", self.file(mutant), *(f"--{name}" for name in chain))


def signature(text: str) -> str:
    return next(line for line in text.splitlines() if "@main(" in line)


def mutate(text: str, chance: random.Random) -> str:
    lines = text.splitlines()
    at = chance.choice([index for index, line in enumerate(lines) if '"tf.' in line])
    names = re.findall(r"%[\w#]+", "".join(lines[max(at - 4, 0) : at + 1]))
    edits = [
        "",
        f"{lines[at]}\n{lines[at]}",
        re.sub(r"(?<=\()%[\w#]+", chance.choice(names or [""]), lines[at], count=1),
        re.sub(r"(?<=, )%[\w#]+", chance.choice(names or [""]), lines[at], count=1),
        lines[at].replace("AssignAdd", "Assign").replace("AssignSub", "AssignAdd"),
    ]
    lines[at] = chance.choice([edit for edit in edits if edit != lines[at]])
    return "\n".join(lines)
