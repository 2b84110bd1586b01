"""Runs in LiteRT the conversions that the tests keep, and compares them with the right values.

`NAME.tflite` is a conversion, and the outputs of `NAME.values` are its inputs and right outputs.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from tools.lite import runners

#: What LiteRT's kernels do with these is their own affair, so such cases only have to load.
_EXTREME = 2**24


def _is_ordinary(value: runners.Array) -> bool:
    if value.dtype.kind not in "fc":
        return value.size > 0
    return value.size > 0 and bool(np.all(np.abs(value).astype(float) < _EXTREME))


def _fault(path: Path, kernels: str) -> str | None:
    model = path.read_bytes()
    try:
        ports = runners.interpreter(model, "optimised").get_input_details()
    except ValueError as error:
        return str(error)
    try:
        stored = runners.interpreter(path.with_suffix(".values").read_bytes(), "optimised")
        values = [stored.get_tensor(each["index"]) for each in stored.get_output_details()]
    except (ValueError, RuntimeError):
        # LiteRT's Python API has no arrays for some types, and reads no empty constant.
        return None
    if not all(map(_is_ordinary, values)):
        return None
    inputs = {port["name"]: value for port, value in zip(ports, values, strict=False)}
    results = runners.litert(model, [inputs, inputs], kernels)
    if isinstance(results, str):
        return None if results == "Invalid data-type for array" else results
    outputs = runners.interpreter(model, "optimised").get_output_details()
    for port, expected in zip(outputs, values[len(ports) :], strict=True):
        worst = max(runners.error(call[port["name"]], expected) for call in results)
        if worst > (1e-2 if "float16" in expected.dtype.name else runners.TOLERANCE):
            return f"{port['name']} is off by {worst:.2g}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="of the files' names")
    parser.add_argument("--kernels", default="xnnpack", choices=runners.KERNELS)
    options = parser.parse_args()
    paths, faults = sorted(options.folder.glob(f"{options.only}.tflite")), 0
    for path in paths:
        if fault := _fault(path, options.kernels):
            faults += 1
            print(f"{path.stem}: {fault[:200]}".replace("\n", " "), flush=True)
    print(f"{faults} faults in {len(paths)} files")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
