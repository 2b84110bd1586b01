"""`python -m tools.peers.convert MODEL tflite|onnx`: converts a SavedModel for the peers.

The shapes are fixed to the benchmark's, since every peer is fastest that way.
"""

import resource
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx

from tools import cache
from tools.catalog import MODELS

# tf2onnx can exhaust a machine's memory. Under a cap, it fails instead.
_MEMORY_CAP = 10 << 30


def to_tflite(function: Any, specs: list[Any], owner: Any, path: Path) -> None:
    concrete = function.get_concrete_function(*specs)
    path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([concrete], owner).convert())


def to_onnx(function: Any, specs: list[Any], path: Path) -> None:
    tf2onnx.convert.from_function(function, specs, opset=18, output_path=str(path))


def main(name: str, file_format: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP, _MEMORY_CAP))
    model = MODELS[name]
    loaded = tf.saved_model.load(str(model.paths[0]))
    signature = loaded.signatures["serving_default"]
    inputs = dict(np.load(model.benchmark_case.inputs))
    specs = [tf.TensorSpec(value.shape, value.dtype, key) for key, value in inputs.items()]
    function = tf.function(lambda *values: signature(**dict(zip(inputs, values, strict=True))))

    target = model.converted(file_format)
    with cache.staged(target.parent) as folder:
        if file_format == "tflite":
            to_tflite(function, specs, loaded, folder / target.name)
        else:
            to_onnx(function, specs, folder / target.name)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
