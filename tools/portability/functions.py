"""Runs functions in JAX, and in Tenfold as an export and as MLIR text, and compares the results."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tools.errors import ToolError
from tools.portability.cases import Case, cases
from tools.tenfold import Tenfold


def _files(case: Case) -> dict[str, bytes]:
    compiled = jax.jit(lambda *arguments: jax.tree.leaves(case.function(*arguments)))
    shapes = jax.export.symbolic_args_specs(case.arguments, case.shapes, case.constraints)
    unchecked = [jax.export.DisabledSafetyCheck.custom_call(name) for name in case.unstable_targets]
    export = jax.export.export(compiled, platforms=case.platforms, disabled_checks=unchecked)
    files = {"model.jax_exported": bytes(export(*shapes).serialize())}
    if case.shapes is None and case.platforms is None:
        # Unlike an export, this keeps the CHLO ops.
        lowered = jax.jit(case.function, keep_unused=True).lower(*case.arguments)
        files["model.mlir"] = lowered.as_text().encode()
    return files


def _compare(found: Any, expected: Any) -> None:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise ToolError(
            f"expected {expected.dtype}{expected.shape}, not {found.dtype}{found.shape}"
        )
    if expected.dtype.kind in "fc":
        tolerance = {6: 1e-4, 15: 1e-10}[np.finfo(expected.dtype).precision]
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 5)
    else:
        np.testing.assert_array_equal(found, expected)


def _check(program: Tenfold, case: Case, folder: Path) -> None:
    expected = jax.tree.leaves(jax.jit(case.function)(*case.arguments))
    inputs, outputs = folder / "inputs.npz", folder / "outputs.npz"
    np.savez(inputs, **{f"arg{index}": array for index, array in enumerate(case.arguments)})
    for name, contents in _files(case).items():
        (folder / name).write_bytes(contents)
        program.call("run", folder / name, "--inputs", inputs, "--output", outputs)
        with np.load(outputs) as found:
            for index, array in enumerate(expected):
                _compare(found[f"result{index}"], np.asarray(array))


def main(program: str, only: str) -> int:
    jax.config.update("jax_enable_x64", True)
    passes = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases():
            if not re.search(only, case.name):
                continue
            try:
                _check(Tenfold(program), case, Path(folder))
                passes.append(True)
            except (ToolError, AssertionError) as error:
                print(f"FAIL  {case.name}: {str(error)[:900]}", flush=True)
                passes.append(False)
    print(f"{sum(passes)} of {len(passes)} functions match JAX")
    return 0 if passes and all(passes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
