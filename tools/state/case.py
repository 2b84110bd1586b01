"""A model with state, and a series of calls that Tenfold must answer as TensorFlow does."""

import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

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


def check(program: str, case: Case, folder: Path) -> None:
    """Calls each signature with each count. The variables carry over from call to call."""
    functions = {name: numbered(function) for name, function in case.signatures.items()}
    root = tf.Module()
    root.state = [*case.variables, *case.constants]
    tf.saved_model.save(root, str(folder / "model"), functions)
    inputs, outputs, state = (folder / f"{name}.npz" for name in ["in", "out", "state"])
    np.savez(state)
    saved, random = values_of(case.variables), np.random.default_rng(0)
    for step, count in enumerate(case.counts):
        for name, function in functions.items():
            x = random.uniform(-1, 1, (4 - step % 2, 3)).astype(np.float32)
            np.savez(inputs, x=x, n=np.int32(count))
            flags: list[str | Path] = [
                "--signature",
                name,
                "--inputs",
                inputs,
                "--output",
                outputs,
                "--threads",
                "1",
            ]
            flags += ["--load-variables", state, "--save-variables", state]
            done = tenfold(program, "run", folder / "model", *flags)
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
            if done.returncode != 0:
                raise MismatchError(f"{name}({count}): {done.stderr}")
            try:
                expect_close(dict(np.load(outputs)), expected)
                expect_close({**saved, **np.load(state)}, values_of(case.variables))
            except MismatchError as error:
                raise MismatchError(f"{name}({count}): {error}") from None
