"""Converts models, and compiles and runs the artifacts as any user of jaxlib would."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from jax.interpreters import mlir
from jaxlib import _jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from tools import npz
from tools.catalog import Case
from tools.errors import ToolError
from tools.tenfold import Tenfold

Arrays = dict[str, Any]


def run(artifact: bytes, inputs: Arrays) -> Arrays:
    """Refines the shapes of `@main` for these inputs, and runs it."""
    with mlir.make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, artifact)
        ports = ir.SymbolTable(module.operation)["main"].attributes["tf.entry_function"]
        arguments = [inputs[name] for name in ports["inputs"].value.split(",")]
        names = ports["outputs"].value.split(",")
        with ir.Location.unknown():
            elements = [mlir.dtype_to_ir_type(x.dtype) for x in arguments]
            shaped = zip(arguments, elements, strict=True)
            types = ",".join(str(ir.RankedTensorType.get(x.shape, of)) for x, of in shaped)
        refine = f"builtin.module(stablehlo-refine-arguments{{types='{types}'}})"
        passmanager.PassManager.parse(refine).run(module.operation)
        bytecode = mlir.module_to_bytecode(module)
    static = _jax.mlir.refine_polymorphic_shapes(
        bytecode, enable_shape_assertions=True, validate_static_shapes=True, enable_shardy=False
    )
    client = jax.extend.backend.get_backend("cpu")
    devices = _jax.DeviceList(tuple(client.local_devices()[:1]))
    executable = client.compile_and_load(static, devices, _jax.CompileOptions())
    results = executable.execute([jax.device_put(x) for x in arguments])
    return dict(zip(names, map(np.asarray, results), strict=True))


def relative_error(found: Arrays, expected: Arrays) -> float:
    errors = []
    for name, value in expected.items():
        if (found[name].dtype, found[name].shape) != (value.dtype, value.shape):
            raise ToolError(f"{name} is {found[name].dtype} {found[name].shape}")
        scale = np.abs(value).max(initial=0) or 1
        errors.append(np.abs(found[name].astype(float) - value).max(initial=0) / scale)
    return float(np.max(errors))


def check(program: Tenfold, model: Path, most_cases: int) -> list[bool]:
    """Runs the first case with fixed shapes, and the last ones with unknown sizes."""
    folder = model.parent / "cases"
    cases = [Case(folder, index) for index, _ in enumerate(folder.glob("*.inputs.npz"))]
    first = np.load(cases[0].inputs)
    shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in first.items()]
    passes = []
    for way, flags, chosen in [("fixed", shapes, cases[:1]), ("unknown", [], cases[-most_cases:])]:
        artifact = b""
        for case in chosen:
            inputs = dict(np.load(case.inputs))
            label = f"{model.parent.name} {way} {list(next(iter(inputs.values())).shape)}"
            try:
                artifact = artifact or convert(program, model, flags)
                error = relative_error(run(artifact, inputs), dict(np.load(case.expected)))
                passed, outcome = error <= npz.TOLERANCE, f"{error:.1e}"
            except (ToolError, ValueError, ir.MLIRError, jax.errors.JaxRuntimeError) as failure:
                passed, outcome = False, str(failure)[:1000]
            print(f"{'ok  ' if passed else 'FAIL'}  {label:56} {outcome}", flush=True)
            passes.append(passed)
    return passes


def convert(program: Tenfold, model: Path, flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.mlirbc"
        program.call("convert", model, "-o", output, *flags)
        return output.read_bytes()


def main(program: str, most_cases: str, *models: str) -> int:
    jax.config.update("jax_enable_x64", True)
    stablehlo.register_stablehlo_passes()
    passes = [ok for path in models for ok in check(Tenfold(program), Path(path), int(most_cases))]
    print(f"{sum(passes)} of {len(passes)} runs are within {npz.TOLERANCE:.0e}")
    return 0 if passes and all(passes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
