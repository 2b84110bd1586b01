"""Runs the comparison. It needs TensorFlow Text; `python3 -m tools.text` provides that."""

import argparse
import base64
import gzip
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools import cache, tenfold
from tools.errors import exit_with
from tools.tenfold import Tenfold
from tools.text import tokenizers, vocabularies

_KEPT = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures" / "text"


def _spell(string: bytes) -> Any:
    try:
        return string.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(string).decode()}


def _answer(function: Any, texts: list[bytes]) -> Any:
    """TensorFlow's outputs, as Tenfold writes them in JSON."""
    outputs = function(tf.constant(texts))
    lists = {name: np.asarray(part).tolist() for name, part in outputs.items()}
    return json.loads(json.dumps(lists, default=_spell))


def _run(program: Tenfold, model: Path, signature: str, texts: list[bytes]) -> Any:
    output = model / "outputs.json"
    command: list[str | Path] = [program.program, "run", model, "--signature", signature]
    command += ["--inputs", "-", "--output", output]
    given = json.dumps({"texts": texts}, default=_spell)
    ended = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    return ended.stderr or json.loads(output.read_text())


def _check(program: Tenfold, model: Path, name: str, function: Any, texts: list[bytes]) -> bool:
    """Halves a batch that differs, to show a small one."""
    found, expected = _run(program, model, name, texts), _answer(function, texts)
    if found == expected:
        return True
    halves = [texts[: len(texts) // 2], texts[len(texts) // 2 :]] if len(texts) > 1 else []
    if all(_check(program, model, name, function, half) for half in halves):
        print(f"FAIL  {name} on {texts[:4]}")
        for part in expected if isinstance(found, dict) else []:
            if found[part] != expected[part]:
                print(f"  {part}: expected {expected[part]!a:.300}\n  but got {found[part]!a:.300}")
        print(found if isinstance(found, str) else "")
    return False


def _refresh(model: Path, signatures: dict[str, Any]) -> None:
    texts = [*vocabularies.texts(6, seed=0), "Unaffable, naïve<sep>ﬁ 日本 ##s".encode()]
    answers = {name: _answer(function, texts) for name, function in signatures.items()}
    cases = json.dumps({"inputs": {"texts": texts}, "outputs": answers}, default=_spell)
    files = {"pb": (model / "saved_model.pb").read_bytes(), "json": cases.encode()}
    for suffix, data in files.items():
        (_KEPT / f"tokenizers.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.text", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--texts", type=int, default=500, help="how many (default: 500)")
    parser.add_argument("--broken", action="store_true", help="mix in NULs and broken UTF-8")
    parser.add_argument("--refresh", action="store_true", help="rewrite the cargo tests' model")
    parser.add_argument("--only", default=".*", metavar="REGEX", help="the signatures to run")
    tenfold.add_argument(parser)
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    module, signatures = tokenizers.build(real=not options.refresh)
    signatures = {name: it for name, it in signatures.items() if re.fullmatch(options.only, name)}
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures)
        if options.refresh:
            _refresh(Path(folder), signatures)
            return 0
        program = Tenfold(options.tenfold)
        texts = vocabularies.texts(options.texts, options.seed, options.broken)
        passed = sum(_check(program, Path(folder), *each, texts) for each in signatures.items())
    print(f"{passed} of {len(signatures)} signatures agree with TensorFlow Text")
    return int(passed < len(signatures))


if __name__ == "__main__":
    exit_with(main)
