"""Holds the `tf_device` dialect and the passes over clusters against TensorFlow's.

Each side must read what the other prints. After a pass, both modules must compute what the
original does, and leave each op in the same kind of place. On mutations, both must fail at the
same line or not at all, and no pass of Tenfold's may crash.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tools.clusters import graphs, library
from tools.clusters.oracle import CRASHED, TensorFlow, in_tenfold
from tools.clusters.programs import Writer, mutate

PASS_TESTS = Path(__file__).parents[2] / "crates/tenfold-cli/tests/passes"
# Each pass starts from what TensorFlow's passes before it have made.
PLACED = [
    [
        "tf-device-cluster-formation",
        "tf-device-launch-outlining",
        "tf-device-convert-launch-func-to-tf-call",
    ],
    ["tf-device-attribute-to-launch", "tf-launch-to-device-attribute"],
]
WRAPPED = [
    [
        "tf-resource-op-lifting",
        "tf-device-constant-sinking",
        "tf-device-cluster-outlining",
        "tf-device-mark-input-output-aliases",
    ],
    ["tf-xla-inline-device-ops"],
    ["tf-launch-to-device-attribute"],
]
# TensorFlow's Python does not have these.
OUTSIDE = [
    "tf-mark-ops-for-outside-compilation",
    "tf-extract-head-tail-outside-compilation",
    "tf-extract-outside-compilation",
    "tf-device-cluster-outlining",
    "tf-tpu-sharding-identification",
]
AUTOMATIC = ["tf-mark-for-compilation=tf_xla_min_cluster_size=1", "tf-encapsulate-subgraphs"]
OTHERS = ["tf-xla-cluster-formation", "tf-tpu-cluster-formation", "tf-device-dissolve"]

Arrays = dict[str, np.typing.NDArray[np.float32]]


def places(text: str) -> Counter[tuple[str, ...]]:
    """Each op of a module that TensorFlow has printed, with its device and the ops around it."""
    found: Counter[tuple[str, ...]] = Counter()
    around: list[str] = []
    for line in text.replace("StatefulPartitioned", "Partitioned").splitlines():
        op = re.search(r'"(tf(?:_device)?\.\w+)"\(', line)
        device = re.search(r'device = "([^"]+)"', line)
        name = f"{op[1]} {device[1] if device else ''}" if op else ""
        if name.startswith("tf."):
            found[*around, name] += 1
        if line.endswith("({"):
            around.append(name)
        elif line.lstrip().startswith("})"):
            around.pop()
    return found


def signatures(text: str) -> list[str]:
    return sorted(re.sub(r"@\w+", "", line) for line in text.splitlines() if "func.func" in line)


def accesses_in_clusters(text: str) -> list[tuple[str, ...]]:
    inside = (place for place in places(text) if place[0].startswith("tf_device.cluster"))
    return [place for place in inside if "VariableOp" in place[-1]]


class Bench:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder, self.tensorflow = program, folder, TensorFlow()
        self.tally: Counter[tuple[str, str]] = Counter()
        self.faults = 0
        first, second = np.array([[0.3, -1, 2], [1, 0.5, -0.2]], np.float32)
        np.savez(folder / "in.npz", arg0=first, arg1=second)

    def note(self, check: str, outcome: str, fault: str = "") -> None:
        self.tally[check, outcome] += 1
        if fault:
            self.faults += 1
            print(f"{check}: {outcome}\n{fault}\n")

    def run(self, text: str) -> Arrays | str:
        (self.folder / "module.mlir").write_text(text)
        files = ["--inputs", "in.npz", "--output", "out.npz", "--save-variables", "state.npz"]
        command = [self.program, "run", "module.mlir", "--backend", "reference", *files]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            return done.stderr
        return {**np.load(self.folder / "out.npz"), **np.load(self.folder / "state.npz")}

    def fault_of(self, text: str, expected: Arrays) -> str:
        """Why a module that a pass has made is wrong, if it is."""
        if (reread := self.tensorflow.run(text)).error_line is not None:
            return f"TensorFlow refuses it: {reread.text[:400]}"
        found = self.run(text)
        if isinstance(found, str):
            return found
        # A pass may drop a variable whose writes can never run, or write one that it only reads.
        shared = found.keys() & expected.keys()
        agree = all(np.allclose(found[key], expected[key], atol=1e-6) for key in shared)
        return "" if agree else f"expected {expected}, found {found}"

    def compare(self, text: str, name: str, expected: Arrays) -> str:
        """Gives the module for the next pass."""
        theirs, ours = self.tensorflow.run(text, name), in_tenfold(self.program, text, name)
        if (
            fault := ours.text
            if ours.error_line is not None
            else self.fault_of(ours.text, expected)
        ):
            self.note(name, "wrong", f"{fault}\n{text}")
            return text
        if theirs.error_line is not None:
            self.note(name, "TensorFlow's fails")
            return ours.text
        if self.fault_of(theirs.text, expected):
            self.note(name, "TensorFlow's changes the values")
            return ours.text
        printed = self.tensorflow.run(ours.text).text
        if name == "tf-resource-op-lifting":
            is_alike = accesses_in_clusters(printed) == accesses_in_clusters(theirs.text)
        else:
            is_alike = places(printed) == places(theirs.text)
            is_alike &= signatures(printed) == signatures(theirs.text)
        self.note(name, "equivalent" if is_alike else "same values, other places")
        return theirs.text

    def alone(self, text: str, names: list[str], expected: Arrays) -> None:
        for name in names:
            result = in_tenfold(self.program, text, name)
            fault = (
                result.text
                if result.error_line is not None
                else self.fault_of(result.text, expected)
            )
            self.note(
                name.split("=")[0],
                "wrong" if fault else "keeps the values",
                fault and f"{fault}\n{text}",
            )
            if fault:
                return
            text = result.text

    def verifiers(self, text: str, check: str) -> bool:
        theirs, ours = self.tensorflow.run(text), in_tenfold(self.program, text)
        if theirs.error_line == CRASHED:
            self.note(check, "TensorFlow crashes")
        elif (theirs.error_line is None) != (ours.error_line is None):
            self.note(
                check, "differ", f"TensorFlow: {theirs.text[:300]}\nTenfold: {ours.text[:300]}"
            )
        elif theirs.error_line != ours.error_line:
            self.note(check, "both refuse, at other lines")
        elif ours.error_line is None:
            reread = [self.tensorflow.run(ours.text), in_tenfold(self.program, theirs.text)]
            fault = "".join(each.text[:400] for each in reread if each.error_line is not None)
            self.note(check, "differ" if fault else "both accept", fault)
        else:
            self.note(check, "both refuse, at one line")
        return ours.error_line is None

    def mutations(self, text: str, chance: random.Random, count: int) -> None:
        chains = [*PLACED, *WRAPPED, OUTSIDE, AUTOMATIC, OTHERS]
        for mutant in [mutate(text, chance) for _ in range(count)]:
            for chain in chains if self.verifiers(mutant, "mutations") else []:
                if (result := in_tenfold(self.program, mutant, *chain)).error_line == CRASHED:
                    self.note("mutations", "a pass crashes", f"{result.text}\n{mutant}")

    def program_of(self, writer: Writer) -> tuple[str, Arrays]:
        text = writer.module()
        expected = self.run(text)
        if isinstance(expected, str):
            sys.exit(f"{expected}\n{text}")
        self.verifiers(text, "parse and print")
        return text, expected

    def check(self, seed: int) -> None:
        chance = random.Random(seed)
        wrapped = Writer(chance, wrappers=("cluster", "cluster", "launch"))
        for writer, chains in [(Writer(chance, devices=True), PLACED), (wrapped, WRAPPED)]:
            module, expected = self.program_of(writer)
            self.alone(module, AUTOMATIC, expected)
            for chain in chains:
                text = module
                for name in chain:
                    text = self.compare(text, name, expected)
        module, expected = self.program_of(Writer(chance, wrappers=("cluster",), marks=True))
        self.alone(module, OUTSIDE, expected)
        self.mutations(module, chance, 2)
        self.mutations((PASS_TESTS / "device_forms.mlir").read_text(), chance, 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", type=Path, default=Path("target/release/tenfold"))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(str(arguments.tenfold.resolve()), Path(folder))
        for path in sorted([*PASS_TESTS.glob("device_*.out"), *PASS_TESTS.glob("cluster_*.out")]):
            bench.verifiers(path.read_text(), "parse and print")
        for part in (PASS_TESTS / "device_invalid.mlir").read_text().split("// -----"):
            bench.verifiers(part, "invalid modules")
        for seed in range(arguments.seeds):
            bench.check(seed)
        agrees = library.check(bench.program, bench.folder)
        bench.note("op library", "same values" if agrees else "wrong", "" if agrees else "values")
        for seed in range(arguments.seeds):
            fault = graphs.check(bench.program, bench.folder, seed, AUTOMATIC)
            bench.note("clustered graphs", "wrong" if fault else "same values", fault)
    for (check, outcome), count in sorted(bench.tally.items()):
        print(f"{count:5}  {check}: {outcome}")
    sys.exit(1 if bench.faults else 0)


if __name__ == "__main__":
    main()
