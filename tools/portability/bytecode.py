"""Checks that Tenfold reads what jaxlib writes, and the other way round.

Each program is written for the current version and for one older one, in rotation.
"""

import io
import itertools
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tools.errors import ToolError
from tools.tenfold import Tenfold

_CURRENT = "1.17.0"
_OLDER = [f"0.{minor}.0" for minor in range(9, 21)] + [f"1.{minor}.0" for minor in range(17)]
# jaxlib lacks the check and interpreter dialects.
_CHECK_OP = re.compile(r"^\s*check\.expect.*?: *tensor<[^\n]*$", re.MULTILINE | re.DOTALL)
_FUNCTION = re.compile(r"^( *)func\.func .*?^\1}$", re.MULTILINE | re.DOTALL)


def _without_checks(text: str) -> str:
    text = _FUNCTION.sub(lambda found: "" if "interpreter." in found[0] else found[0], text)
    return _CHECK_OP.sub("", text)


def _programs(folder: Path, only: str) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.rglob("*.mlir")):
        for index, text in enumerate(path.read_text().split("// -----")):
            name = f"{path.relative_to(folder)}:{index}"
            if re.search(only, name):
                yield name, _without_checks(text)


def _context() -> Any:
    context = mlir.make_ir_context()
    # This loads the quant dialect.
    empty = stablehlo.serialize_portable_artifact_str("module {}", _CURRENT)
    stablehlo.deserialize_portable_artifact(context, empty)
    context.attach_diagnostic_handler(lambda _: True)
    return context


def _serialize(text: str, version: str) -> bytes | None:
    try:
        return bytes(stablehlo.serialize_portable_artifact(ir.Module.parse(text), version, True))
    except ValueError:
        return None


def _deserialize(artifact: bytes) -> Any:
    return stablehlo.deserialize_portable_artifact(ir.Context.current, artifact)


def _expect_same(found: Any, expected: Any) -> None:
    modules = (found, expected)
    lines = [module.operation.get_asm(print_generic_op_form=True).split("\n") for module in modules]
    for ours, theirs in itertools.zip_longest(*lines, fillvalue=""):
        if ours != theirs:
            raise ToolError(f"expected {theirs.strip()[:300]}\n  but found {ours.strip()[:300]}")


class _Comparison:
    def __init__(self, program: Tenfold, folder: Path) -> None:
        self._program, self._folder = program, folder

    def _convert(self, source: bytes, suffix: str, *options: str) -> bytes:
        given, made = self._folder / "given", self._folder / f"made{suffix}"
        given.write_bytes(source)
        self._program.call("convert", given, "-o", made, *options)
        return made.read_bytes()

    def plain(self, text: str) -> None:
        module, file = ir.Module.parse(text), io.BytesIO()
        module.operation.write_bytecode(file)
        _expect_same(ir.Module.parse(self._convert(file.getvalue(), ".mlir").decode()), module)

    def portable(self, text: str, version: str) -> None:
        theirs = _serialize(text, version)
        try:
            ours = self._convert(text.encode(), ".mlirbc", "--target-version", version)
        except ToolError as error:
            if theirs is None and "needs StableHLO" in str(error):
                return
            raise
        found = _deserialize(ours)
        if "chlo." in text:
            return  # Tenfold decomposes CHLO, where jaxlib keeps it.
        if theirs is None:
            raise ToolError("jaxlib cannot write this, but Tenfold did")
        expected = _deserialize(theirs)
        _expect_same(found, expected)
        _expect_same(ir.Module.parse(self._convert(theirs, ".mlir").decode()), expected)


def main(program: str, only: str, folder: str) -> int:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, _context():
        comparison = _Comparison(Tenfold(program), Path(scratch))
        for (name, text), older in zip(_programs(Path(folder), only), itertools.cycle(_OLDER)):
            try:
                ir.Module.parse(text)
            except ir.MLIRError:
                counts["programs that jaxlib cannot parse"] += 1
                continue
            for version in ("plain", _CURRENT, older):
                try:
                    if version == "plain":
                        comparison.plain(text)
                    else:
                        comparison.portable(text, version)
                    counts["passed"] += 1
                except (ToolError, ValueError, ir.MLIRError) as error:
                    print(f"FAIL  {name} as {version}: {str(error)[:700]}", flush=True)
                    counts["failed"] += 1
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
