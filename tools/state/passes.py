"""Holds each pass against TensorFlow's pass of the same name, on the modules that TensorFlow
imports from random programs, and on mutations of those."""

import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf

from tools.state import control_edges, modules
from tools.state.case import Arrays, MismatchError, expect_close, tenfold

v1 = tf.compat.v1

# Each pass starts from what TensorFlow's passes before it have made.
OPTIMIZING = [
    "tf-shape-inference",
    "sccp",
    "tf-functional-control-flow-to-regions",
    "inline",
    "canonicalize",
    "cse",
    "loop-invariant-code-motion",
    "tf-hoist-loop-invariant",
    "tf-remove-unused-while-results",
    "tf-region-control-flow-to-functional",
    "symbol-dce",
]
DECOMPOSING = [
    "tf-resource-device-inference",
    "tf-device-decompose-resource-ops",
    "tf-tensor-list-ops-decomposition",
    "tf-resource-op-lifting-for-main-function",
]
ON_FUNCTIONS = {
    "tf-device-decompose-resource-ops",
    "tf-executor-split-into-island-per-op",
    "tf-functional-to-executor-conversion",
    "tf-hoist-loop-invariant",
    "tf-optimize",
    "tf-remove-unused-while-results",
}
# These change the function's signature, which is then what is compared.
PROMOTIONS = ["tf-promote-resources-to-args", "tf-promote-var-handles-to-args"]

tally: Counter[tuple[str, str]] = Counter()


def their_pass(text: str, name: str) -> str | None:
    pipeline = f"func.func({name})" if name in ON_FUNCTIONS else name
    try:
        return str(tf.mlir.experimental.run_pass_pipeline(text, pipeline))
    except tf.errors.OpError:
        return None


def standard(text: str) -> str:
    return str(tf.mlir.experimental.run_pass_pipeline(text, "tf-standard-pipeline"))


class Bench:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.x = np.sin(7 * np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3))
        self.results: dict[str, Arrays] = {}
        np.savez(folder / "in.npz", arg0=self.x, arg1=np.int32(2))

    def file(self, text: str) -> Path:
        (self.folder / "module.mlir").write_text(text)
        return self.folder / "module.mlir"

    def call(self, command: str, text: str, *flags: str) -> str:
        done = tenfold(self.program, command, self.file(text), *flags)
        if done.returncode != 0:
            raise MismatchError(f"{command} {flags[0]}: {done.stderr}")
        return done.stdout

    def our_pass(self, text: str, *names: str) -> str:
        return self.call("opt", text, *(f"--{name}" for name in names))

    def run(self, text: str) -> Arrays:
        if text not in self.results:
            inputs, outputs, state = (self.folder / f"{n}.npz" for n in ["in", "out", "state"])
            files = [f"--inputs={inputs}", f"--output={outputs}", f"--save-variables={state}"]
            self.call("run", text, "--threads=1", *files)
            self.results[text] = {**np.load(outputs), **np.load(state)}
        return self.results[text]

    def expect(self, text: str, expected: Arrays, subject: str) -> None:
        try:
            found = self.run(text)
            # A pass may drop a variable whose writes can never run.
            expect_close(found, {key: expected[key] for key in found})
        except MismatchError as error:
            raise MismatchError(f"after {subject}: {error}") from None

    def chain(self, text: str, names: list[str], expected: Arrays, label: str = "") -> str:
        """Compares each pass in turn, and gives the last result."""
        for name in names:
            theirs, ours = their_pass(text, name), self.our_pass(text, name)
            if (reread := their_pass(ours, "")) is None:
                raise MismatchError(f"TensorFlow rejects the result of {name}")
            self.expect(reread, expected, f"our {name}")
            if theirs:
                self.expect(theirs, expected, f"their {name}")
            tally[name + label, "equivalent" if theirs else "only ours succeeds"] += 1
            text = theirs or ours
        return text

    def check(self, seed: int) -> None:
        raw = modules.stateful(seed)
        expected, module = self.run(raw), standard(raw)
        self.chain(raw, OPTIMIZING, expected)
        text = self.chain(module, DECOMPOSING, expected)
        for name in PROMOTIONS:
            if (theirs := their_pass(text, name)) is not None:
                ours = their_pass(self.our_pass(text, name), "") or ""
                if signature(ours) != signature(theirs):
                    raise MismatchError(f"{name}: {signature(ours)} but {signature(theirs)}")
                tally[name, "equivalent"] += 1
        regions = self.our_pass(module, "tf-functional-control-flow-to-regions", "inline")
        for source in [module, regions]:
            self.mutations(source, random.Random(seed))

    def check_algebra(self, seed: int) -> None:
        text = modules.imported(modules.algebra(seed), [], modules.RAW)
        expected = {"result0": modules.algebra(seed)(tf.constant(self.x), 2).numpy()}
        self.expect(text, expected, "the import")
        self.call("convert", text, f"--output={self.folder / 'exported.pb'}")
        with v1.Session(graph=tf.Graph()) as session:
            graph = v1.GraphDef.FromString((self.folder / "exported.pb").read_bytes())
            tf.import_graph_def(graph, name="")
            expect_close(session.run({"result0": "result0:0"}, {"arg0:0": self.x}), expected)
        folded = self.our_pass(text, "tf-shape-inference", "tf-fold-batch-norms")
        self.expect(folded, expected, "tf-fold-batch-norms")
        self.chain(text, ["canonicalize", "cse", "tf-optimize"], expected)

    def check_containers(self, seed: int) -> None:
        for make, name in [(modules.stack, "stack"), (modules.array, "tensor-array")]:
            text = modules.imported(make(seed), [], "tf-standard-pipeline")
            function = tf.function(make(seed), autograph=False)
            expected = {"result0": function(tf.constant(self.x), tf.constant(2)).numpy()}
            self.chain(text, [f"tf-{name}-ops-decomposition"], expected)

    def check_edges(self, seed: int) -> None:
        graph = self.our_pass(control_edges.module(seed), "tf-functional-to-executor-conversion")
        islands = self.our_pass(graph, "tf-executor-split-into-island-per-op")
        names = ["tf-executor-break-up-islands", "tf-executor-update-control-dependencies"]
        for text, name in zip([graph, islands], names, strict=True):
            ours = control_edges.order(self.our_pass(text, name))
            theirs = control_edges.order(their_pass(text, name) or "")
            if ours != theirs:
                raise MismatchError(f"{name} gives the order {ours}, but should give {theirs}")
            tally[name, "same order"] += 1

    def mutations(self, text: str, chance: random.Random) -> None:
        """Both must refuse the same modules at the same line, and agree on the first that runs."""
        is_compared = False
        for _ in range(4):
            mutant = mutate(text, chance)
            message = tenfold(self.program, "opt", self.file(mutant)).stderr
            ours = first_line(message)
            try:
                tf.mlir.experimental.run_pass_pipeline(mutant, "")
                theirs = None
            except tf.errors.OpError as error:
                theirs = first_line(error.message)
            # MLIR looks for a missing value in later functions too, and fails there.
            if ours != theirs and theirs and "is not defined here" in message:
                tally["verifiers", "refuse a missing value at different lines"] += 1
                continue
            if ours != theirs:
                raise MismatchError(f"a mutation is refused at line {ours}, but should at {theirs}")
            tally["verifiers", "agree"] += 1
            if ours is None and not is_compared and self.ends(mutant):
                is_compared = True
                self.chain(mutant, ["sccp", "canonicalize", "cse"], self.run(mutant), ", mutated")

    def ends(self, text: str) -> bool:
        """A mutated loop may run for ever, or read outside a list."""
        inputs = f"--inputs={self.folder / 'in.npz'}"
        command = [self.program, "run", str(self.file(text)), inputs]
        try:
            return (
                subprocess.run(command, capture_output=True, timeout=5, check=False).returncode == 0
            )
        except subprocess.TimeoutExpired:
            return False


def first_line(message: str) -> int | None:
    place = re.search(r":(\d+):\d+", message)
    return int(place[1]) if place else None


def signature(text: str) -> str:
    return next(line for line in text.splitlines() if "@main(" in line)


def mutate(text: str, chance: random.Random) -> str:
    lines = text.splitlines()
    whole = [line.count("{") == line.count("}") and '"tf.' in line for line in lines]
    at = chance.choice([index for index, is_whole in enumerate(whole) if is_whole])
    names = re.findall(r"%[\w#]+", "".join(lines[max(at - 4, 0) : at + 1]))
    edits = [
        "",
        f"{lines[at]}\n{lines[at]}",
        re.sub(r"(?<=\()%[\w#]+", chance.choice(names or [""]), lines[at], count=1),
        re.sub(r"(?<=, )%[\w#]+", chance.choice(names or [""]), lines[at], count=1),
        lines[at].replace("AssignAdd", "Assign").replace("AssignSub", "AssignAdd"),
        lines[at].replace("tf.Sin", "tf.Neg").replace("tf.Mul", "tf.Sub"),
    ]
    lines[at] = chance.choice([edit for edit in edits if edit != lines[at]])
    return "\n".join(lines)
