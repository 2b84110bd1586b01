"""Runs random graphs in Tenfold, and in TensorFlow before and after Tenfold has exported them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

from tools.errors import ToolError
from tools.graphs.programs import Program
from tools.tenfold import Tenfold

v1 = tf.compat.v1


def run(tenfold: Tenfold, model: Path, x: Any, *flags: str) -> Any:
    """The one output of `model`, whose one input is `x`."""
    inputs, outputs = model.with_name("x.npy"), model.with_name("y.npz")
    np.save(inputs, x)
    name = "arg0" if model.suffix == ".mlir" else "x"
    tenfold.call("run", model, "--input", f"{name}={inputs}", "--output", outputs, *flags)
    return next(iter(np.load(outputs).values()))


def _run_in_tensorflow(model: Path, x: Any) -> Any:
    with v1.Session(graph=tf.Graph()) as session:
        if model.is_dir():
            v1.saved_model.load(session, ["serve"], str(model))
        elif model.suffix == ".pbtxt":
            tf.import_graph_def(text_format.Parse(model.read_text(), v1.GraphDef()), name="")
        else:
            tf.import_graph_def(v1.GraphDef.FromString(model.read_bytes()), name="")
        return session.run("y:0", {"x:0": x})


def save(program: Program, folder: Path) -> Any:
    """Writes `model.meta`, `saved` and `frozen.pbtxt`, and gives TensorFlow's result."""
    with program.graph.as_default(), v1.Session() as session:
        session.run(v1.global_variables_initializer())
        x, y = (program.graph.get_tensor_by_name(name) for name in ["x:0", "y:0"])
        v1.train.Saver().save(session, str(folder / "model"))
        v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        (folder / "frozen.pbtxt").write_text(text_format.MessageToString(frozen))
        return session.run(y, {x: program.x})


def check(
    tenfold: Tenfold, program: Program, folder: Path, expected: Any
) -> Iterator[tuple[str, str | None]]:
    """The name of each check on the saved `program`, with what went wrong if anything did."""

    def exported(source: str, name: str, *flags: str) -> Any:
        tenfold.call("convert", folder / source, "--fetch", "y", "-o", folder / name, *flags)
        return _run_in_tensorflow(folder / name, program.x)

    def imported(source: str) -> Any:
        return run(tenfold, folder / source, program.x, "--fetch", "y")

    checks: dict[str, Callable[[], Any]] = {
        "run .meta": lambda: imported("model.meta"),
        "run SavedModel": lambda: imported("saved"),
        "run .pbtxt": lambda: imported("frozen.pbtxt"),
        "export .pbtxt": lambda: exported("model.meta", "out.pbtxt"),
        "export SavedModel": lambda: exported("saved", "out"),
        "export frames": lambda: exported("frozen.pbtxt", "out.pb", "--dialect", "tf_executor"),
    }
    for name, compute in checks.items():
        try:
            found = compute()
            agrees = np.allclose(found, expected, rtol=1e-4, atol=1e-5)
            yield name, None if agrees else f"expected {expected}, but got {found}"
        except (ToolError, ValueError, tf.errors.OpError) as error:
            yield name, str(error)
