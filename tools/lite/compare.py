"""Compares Tenfold with LiteRT's reference kernels: on random models of single ops, or on files."""

import argparse
import gzip
from collections import Counter
from pathlib import Path

from tools import cache, tenfold
from tools.errors import ToolError, exit_with
from tools.lite import cases, models, runners
from tools.lite.draw import GENERATORS, Draw, Kind, pack

_KEPT = cache.REPOSITORY / "crates" / "tenfold" / "tests" / "fixtures" / "lite_ops.gz"


def _draw(op: str, number: int) -> tuple[Draw, bytes, list[runners.Arrays] | str]:
    draw = Draw(f"{op} {number}")
    GENERATORS[op](draw, op.partition("/")[0])
    model = pack(draw.model)
    return draw, model, runners.litert(model, draw.calls, draw.kernels)


def _compare(
    program: tenfold.Tenfold, op: str, numbers: range, arguments: argparse.Namespace
) -> int:
    tally, faults, refusals = Counter[str](), [], Counter[str]()
    for number in numbers:
        draw, model, expected = _draw(op, number)
        if arguments.save:
            (arguments.save / f"{op.replace('/', '_')}_{number}.tflite").write_bytes(model)
        if isinstance(expected, str):
            refusals[expected[:200]] += 1
            continue
        try:
            found = runners.tenfold(program, model, draw.calls[0], "--backend", arguments.backend)
            lost = models.round_trip(program, model) if number == numbers.start else None
        except ToolError as error:
            faults.append(f"{draw.label}: {error}".replace("\n", " "))
            continue
        verdict = "agree"
        for name, value in expected[0].items():
            gap, is_integer = runners.error(found[name], value), value.dtype.kind in "biu"
            if lost or gap > (draw.steps if is_integer else runners.TOLERANCE):
                verdict = "differ"
                shown = (
                    f"{value.dtype} {value.shape}, found {found[name].dtype} {found[name].shape}"
                )
                faults.append(f"{draw.label}: {lost or f'{name} is off by {gap:.2g}: {shown}'}")
            elif is_integer and gap and verdict == "agree":
                verdict = "are within a step"
        tally[verdict] += 1
    counts = [f"{count} {verdict}" for verdict, count in tally.items()]
    counts += [f"LiteRT refuses {refusals.total()}"] if refusals else []
    print(f"{op}: {', '.join(counts)}", *faults[:3], sep="\n  ")
    if refusals and (arguments.verbose or not tally):
        print("  LiteRT:", refusals.most_common(1)[0][0])
    return len(faults)


def _refresh() -> None:
    """Keeps a few cases of each generator, for `cargo test`.

    A record is a line of tab-separated fields (label, steps allowed, calls, two sizes), the model,
    and a second model whose outputs `CALL/NAME` are the inputs and LiteRT's results.
    """
    records = []
    for op in GENERATORS:
        drawn = (_draw(op, number) for number in range(30))
        accepted = (case for case in drawn if not isinstance(case[2], str))
        for _, (draw, model, expected) in zip(range(cases.kept(op)), accepted, strict=False):
            values = Draw("values")
            assert not isinstance(expected, str)
            for call, (inputs, outputs) in enumerate(zip(draw.calls, expected, strict=True)):
                for name, value in (inputs | outputs).items():
                    index = values.constant(value, Kind(value.dtype.name), name=f"{call}/{name}")
                    values.graph.outputs.append(index)
            data = pack(values.model)
            fields = [draw.label, draw.steps, len(draw.calls), len(model), len(data)]
            records.append("\t".join(map(str, fields)).encode() + b"\n" + model + data)
    _KEPT.write_bytes(gzip.compress(b"".join(records), mtime=0))
    print(f"wrote {len(records)} cases to {_KEPT}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.lite", description=__doc__)
    tenfold.add_argument(parser)
    parser.add_argument("--ops", nargs="+", metavar="OP", help="these ops (default: all)")
    parser.add_argument("--cases", type=int, default=20, help="how many models for each op")
    parser.add_argument("--first", type=int, default=0, help="the number of the first model")
    parser.add_argument("--backend", default="cpu", choices=["cpu", "reference"])
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write the models there")
    parser.add_argument("--verbose", action="store_true", help="say why LiteRT refuses models")
    parser.add_argument(
        "--refresh", action="store_true", help="rewrite the cases that tests replay"
    )
    parser.add_argument(
        "--models", nargs="*", type=Path, metavar="FILE", help="whole files (default: known ones)"
    )
    arguments = parser.parse_args()
    if arguments.refresh:
        _refresh()
        return 0
    program = tenfold.Tenfold(arguments.tenfold)
    if arguments.models is not None:
        passed = [models.check(program, path) for path in arguments.models or models.known_models()]
        return int(not all(passed))
    ops = [
        op for op in GENERATORS if not arguments.ops or {op, op.split("/")[0]} & {*arguments.ops}
    ]
    if not ops:
        raise ToolError(f"the ops are {', '.join(GENERATORS)}")
    numbers = range(arguments.first, arguments.first + arguments.cases)
    faults = sum(_compare(program, op, numbers, arguments) for op in ops)
    print(f"{faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    exit_with(main)
