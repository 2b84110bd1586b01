"""`python -m tools.lite.timed_conversion FOLDER SUFFIX MODEL...`: converts with TensorFlow.

With the suffix `-fixed`, the shapes are those of each model's first case. The time leaves out
starting TensorFlow and fixing the shapes, and is the smaller of the wall and the processor time.
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def _with_fixed_shapes(model: Path, folder: str) -> str:
    """A model that has them already stays as it is, since saving it again can hide its LSTMs."""
    loaded = tf.saved_model.load(str(model / "saved_model"))
    signature = loaded.signatures["serving_default"]
    if all(port.shape.is_fully_defined() for port in signature.inputs):
        return str(model / "saved_model")
    inputs = dict(np.load(model / "cases" / "0.inputs.npz"))
    specs = [tf.TensorSpec(value.shape, value.dtype, key) for key, value in inputs.items()]

    def call(*values: Any) -> Any:
        return signature(**dict(zip(inputs, values, strict=True)))

    tf.saved_model.save(loaded, folder, tf.function(call).get_concrete_function(*specs))
    return folder


def _convert(model: Path, output: Path, is_fixed: bool) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        source = _with_fixed_shapes(model, folder) if is_fixed else str(model / "saved_model")
        wall, processor = time.perf_counter(), time.process_time()
        output.write_bytes(tf.lite.TFLiteConverter.from_saved_model(source).convert())
        return {"seconds": min(time.perf_counter() - wall, time.process_time() - processor)}


def main(folder: Path, suffix: str, models: list[Path]) -> None:
    for model in models:
        stem = model.name + suffix
        try:
            record = _convert(model, folder / f"{stem}.tflite", suffix == "-fixed")
        except Exception as error:  # The converter's errors share no narrower type.
            causes = re.findall(r"error: (.*)", str(error)) or [str(error).strip()]
            record = {"error": causes[0][:120]}
        (folder / f"{stem}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], [Path(model) for model in sys.argv[3:]])
