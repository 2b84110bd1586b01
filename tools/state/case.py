"""A model with state, and a series of calls that Tenfold must answer as TensorFlow does."""

import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
Arrays = dict[str, Any]

# Every signature takes rows of three floats and a count.
INPUTS = [tf.TensorSpec([None, 3], name="x"), tf.TensorSpec([], tf.int32, name="n")]


@dataclass
class Case:
    name: str
    signatures: Mapping[str, Callable[[Any, Any], Any]]
    variables: list[Any] = field(default_factory=list)
    counts: tuple[int, ...] = (2, 0, 3)
    constants: list[Any] = field(default_factory=list)


class MismatchError(Exception):
    pass


def tenfold(program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise MismatchError(f"status {done.returncode}: {done.stderr}")
    return done


def expect_close(found: Arrays, expected: Arrays) -> None:
    for name, value in expected.items():
        if name not in found:
            raise MismatchError(f"{name} is missing")
        if found[name].shape != value.shape or not np.allclose(found[name], value, 1e-4, 1e-5):
            raise MismatchError(f"{name} is {found[name]}, but should be {value}")


def values_of(variables: list[Any]) -> Arrays:
    return {variable.name.removesuffix(":0"): variable.numpy() for variable in variables}


def numbered(function: Callable[[Any, Any], Any]) -> Any:
    def outputs(x: Any, n: Any) -> Arrays:
        return {f"y{index}": y for index, y in enumerate(tf.nest.flatten(function(x, n)))}

    return tf.function(outputs, input_signature=INPUTS, autograph=False)


@dataclass(frozen=True)
class Call:
    """What TensorFlow was given, what it gave, and its variables afterwards."""

    signature: str
    inputs: Arrays
    outputs: Arrays
    variables: Arrays


class Replay:
    """Runs the model in `folder` in Tenfold. The variables carry over from call to call."""

    def __init__(self, program: str, folder: Path, saved: Arrays) -> None:
        self.program, self.folder, self.saved = program, folder, saved
        self.inputs, self.outputs, self.state = (
            folder / f"{n}.npz" for n in ["in", "out", "state"]
        )
        np.savez(self.state)

    def run(self, signature: str, inputs: Arrays) -> subprocess.CompletedProcess[str]:
        np.savez(self.inputs, **inputs)
        flags = [f"--signature={signature}", f"--inputs={self.inputs}", f"--output={self.outputs}"]
        flags += [f"--load-variables={self.state}", f"--save-variables={self.state}"]
        return tenfold(self.program, "run", self.folder / "model", "--threads=1", *flags)

    def expect(self, call: Call, done: subprocess.CompletedProcess[str]) -> None:
        try:
            if done.returncode != 0:
                raise MismatchError(done.stderr)
            expect_close(dict(np.load(self.outputs)), call.outputs)
            expect_close({**self.saved, **np.load(self.state)}, call.variables)
        except MismatchError as error:
            raise MismatchError(f"{call.signature}({call.inputs['n']}): {error}") from None


def replay_exported(program: str, folder: Path, calls: list[Call]) -> None:
    """TensorFlow must answer alike after Tenfold has optimised and written the model."""
    done = tenfold(program, "convert", folder / "model", "-o", folder / "exported")
    if done.returncode != 0:
        raise MismatchError(f"export: {done.stderr}")
    try:
        with v1.Session(graph=tf.Graph()) as session:
            meta = v1.saved_model.load(session, ["serve"], str(folder / "exported"))
            reads = {
                op.name: tf.raw_ops.ReadVariableOp(
                    resource=op.outputs[0], dtype=op.get_attr("dtype")
                )
                for op in session.graph.get_operations()
                if op.type == "VarHandleOp"
            }
            for call in calls:
                signature = meta.signature_def[call.signature]
                given = {info.name: call.inputs[name] for name, info in signature.inputs.items()}
                wanted = {name: info.name for name, info in signature.outputs.items()}
                expect_close(session.run(wanted, given), call.outputs)
                # The export leaves out a variable that nothing uses, and freezes unwritten ones.
                found = session.run(reads)
                expect_close(found, {k: v for k, v in call.variables.items() if k in found})
    except (MismatchError, ValueError, tf.errors.OpError) as error:
        raise MismatchError(f"after the export: {str(error)[:600]}") from None


def check(program: str, case: Case, folder: Path) -> None:
    """Calls each signature with each count."""
    functions = {name: numbered(function) for name, function in case.signatures.items()}
    root = tf.Module()
    root.state = [*case.variables, *case.constants]
    tf.saved_model.save(root, str(folder / "model"), functions)
    replay, calls = Replay(program, folder, values_of(case.variables)), []
    random = np.random.default_rng(0)
    for step, count in enumerate(case.counts):
        for name, function in functions.items():
            x = random.uniform(-1, 1, (4 - step % 2, 3)).astype(np.float32)
            inputs = {"x": x, "n": np.int32(count)}
            done = replay.run(name, inputs)
            before = [variable.numpy() for variable in case.variables]
            try:
                expected = {key: y.numpy() for key, y in function(x, count).items()}
            except tf.errors.OpError as error:
                if done.returncode == 0 or "not supported" in done.stderr:
                    message = f"{name}({count}) should fail: {error.message[-200:]} {done.stderr}"
                    raise MismatchError(message) from None
                # A failed call of Tenfold changes nothing, while TensorFlow stops halfway.
                for variable, value in zip(case.variables, before, strict=True):
                    variable.assign(value)
                continue
            calls.append(Call(name, inputs, expected, values_of(case.variables)))
            replay.expect(calls[-1], done)
    replay_exported(program, folder, calls)
