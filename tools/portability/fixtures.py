"""Writes the files that the tests read. Run it as a module, in JAX's environment."""

import io

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tools import cache

_FOLDER = cache.REPOSITORY / "crates/tenfold-hlo/tests/it/portable/fixtures"


def main() -> None:
    text = (_FOLDER / "ops.mlir").read_text()
    # One version for each format of the container.
    for version in ("0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.17.0"):
        artifact = stablehlo.serialize_portable_artifact_str(text, version)
        (_FOLDER / f"ops_{version}.mlirbc").write_bytes(artifact)
    with mlir.make_ir_context():
        file = io.BytesIO()
        ir.Module.parse(text).operation.write_bytecode(file)
        (_FOLDER / "ops_plain.mlirbc").write_bytes(file.getvalue())

    jax.config.update("jax_traceback_in_locations_limit", 0)
    rows = NamedSharding(Mesh(np.array(jax.devices()[:1]), ("x",)), PartitionSpec("x"))
    pairs = jax.jit(lambda x: jax.lax.with_sharding_constraint(x, rows).reshape(-1, 2).sum(1))
    even = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*n"), np.float32)
    (_FOLDER / "pairs.jax_exported").write_bytes(jax.export.export(pairs)(even).serialize())

    factor = jax.jit(lambda unused, a: jnp.linalg.cholesky(a))
    export = jax.export.export(factor, platforms=("cuda", "cpu"))
    exported = export(np.zeros(3, np.int32), np.eye(2, dtype=np.float32))
    (_FOLDER / "platforms.jax_exported").write_bytes(exported.serialize())


if __name__ == "__main__":
    main()
