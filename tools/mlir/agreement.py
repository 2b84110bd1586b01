"""`python -m tools.mlir.agreement TENFOLD`: each parser must read what the other side prints.

A program goes from each of jaxlib's two forms through Tenfold to each of Tenfold's two, and
jaxlib must then see the module that it started with.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from tools.mlir import jaxlib_ir, programs
from tools.mlir.programs import Program

_FORMS = {"custom": [], "generic": ["--mlir-print-op-generic", "--mlir-print-debuginfo"]}
# jaxlib has no such dialects, so it reads their ops in generic form only.
_TEST_OP = re.compile(r"(?<![\w@\"])(check|interpreter)\.\w+ ")


def through_tenfold(tenfold: str, texts: list[str], form: str) -> list[str]:
    """What Tenfold prints for each text; nothing for one that it refuses."""
    command = [tenfold, "opt", "--split-input-file", *_FORMS[form]]
    whole = programs.SEPARATOR.join(texts)
    done = subprocess.run(command, input=whole, stdout=subprocess.PIPE, text=True, check=False)
    return programs.split(done.stdout)


def read_all(tenfold: str, context: Any) -> Iterator[tuple[Program, Any]]:
    """The programs that jaxlib can read, with its module for each."""
    everything = [
        *programs.suite_programs(),
        *programs.repository_programs(),
        *programs.zoo_programs(),
    ]
    generic = through_tenfold(tenfold, [program.text for program in everything], "generic")
    for program, rewritten in zip(everything, generic, strict=True):
        text = rewritten if _TEST_OP.search(program.text) and rewritten.strip() else program.text
        try:
            yield program, jaxlib_ir.parse(text, context)
        except jaxlib_ir.ParseError as error:
            print(f"skip  {program.name}: jaxlib refuses it: {str(error).splitlines()[1][:150]}")


def difference(module: Any, text: str, context: Any) -> str | None:
    if not text.strip():
        return "Tenfold refuses it"
    try:
        found = jaxlib_ir.write(jaxlib_ir.parse(text, context), generic=True)
    except jaxlib_ir.ParseError as error:
        return str(error)[:300]
    expected = jaxlib_ir.write(module, generic=True)
    pairs = itertools.zip_longest(expected.splitlines(), found.splitlines(), fillvalue="")
    return next((f"\n  {a[:300]}\n  {b[:300]}" for a, b in pairs if a != b), None)


def main(tenfold: str) -> int:
    context = jaxlib_ir.new_context()
    names, modules = [], []
    for program, module in read_all(tenfold, context):
        # Under another name, these ops keep their generic form in Tenfold too.
        text = re.sub(r'"(check|interpreter)\.(\w+)"\(', r'"other_\1.\2"(', str(module))
        names.append(program.name)
        modules.append(module if "other_" not in text else jaxlib_ir.parse(text, context))

    failed = set()
    for theirs, ours in itertools.product(_FORMS, _FORMS):
        is_generic = theirs == "generic"
        texts = [jaxlib_ir.write(module, is_generic, not is_generic) for module in modules]
        printed = through_tenfold(tenfold, texts, ours)
        for name, module, text in zip(names, modules, printed, strict=True):
            if fault := difference(module, text, context):
                failed.add(name)
                print(f"FAIL  {name}, from {theirs} to {ours} form: {fault}", flush=True)
    print(f"{len(names) - len(failed)} of {len(names)} programs agree in every form")
    return 1 if failed or not names else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
