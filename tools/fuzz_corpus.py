"""Fills fuzz/corpus with small valid inputs for each fuzz target."""

import argparse
import gzip
import hashlib
import itertools
import re
import subprocess
from collections.abc import Iterable, Iterator

from tools import cache, tenfold
from tools.errors import exit_with
from tools.mlir.programs import repository_programs, suite_programs
from tools.tenfold import Tenfold

_LONGEST_TEXT = 6000
_END_OF_FILE = b"\n--end of file--\n"
_MODEL_FILES = (
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)
_FIXTURES = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures"
_VERSIONS = ("current", "1.0.0", "0.9.0")


def texts() -> Iterator[bytes]:
    """The programs, shortest first, that have a word that no earlier one has."""
    seen: set[str] = set()
    programs = [*repository_programs(), *suite_programs()]
    for text in sorted((program.text for program in programs), key=len):
        words = set(re.findall(r"(?<![\w@%])[a-z_.]{4,}\b", re.sub("//.*", "", text)))
        if len(text) <= _LONGEST_TEXT and not words <= seen:
            seen |= words
            yield text.encode()


def opt(program: Tenfold, text: bytes, *flags: str) -> bytes:
    """The output, which is empty if `text` is refused."""
    command = [program.program, "opt", *flags]
    return subprocess.run(command, input=text, capture_output=True, check=False).stdout


def bytecodes(program: Tenfold, sources: list[bytes]) -> Iterator[bytes]:
    for text, version in zip(sources, itertools.cycle(_VERSIONS)):
        # Artifacts cannot hold the ops with which test programs check themselves.
        plain = re.sub(rb"(?m)^ *check\..*", b"", opt(program, text))
        if written := opt(program, plain, "--emit-bytecode", "--target-version", version):
            yield written
    for suffix in ("mlirbc", "jax_exported"):
        yield from (path.read_bytes() for path in _FIXTURES.rglob(f"*.{suffix}"))


def models() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in _FIXTURES.glob("*.pb"))
    for model in _FIXTURES.glob("*/saved_model.pb"):
        files = [model.parent / name for name in _MODEL_FILES]
        yield b"".join(path.read_bytes() + _END_OF_FILE for path in files if path.exists())


def lite_models() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in _FIXTURES.glob("*.tflite"))
    with gzip.open(_FIXTURES / "lite_ops.gz") as records:
        while line := records.readline():
            model, values = map(int, line.split(b"\t")[-2:])
            yield records.read(model + values)[:model]


def save(target: str, inputs: Iterable[bytes]) -> None:
    folder = cache.REPOSITORY / "fuzz" / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for data in inputs:
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
    print(f"{folder} has {len(list(folder.iterdir()))} inputs")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.fuzz_corpus", description=__doc__)
    tenfold.add_argument(parser)
    program = Tenfold(parser.parse_args().tenfold)
    sources = list(texts())
    save("text", sources)
    save("bytecode", bytecodes(program, sources))
    save("saved_model", models())
    save("tflite", lite_models())
    return 0


if __name__ == "__main__":
    exit_with(main)
