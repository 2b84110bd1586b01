"""Saves TensorFlow functions and Keras models, with their cases."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools.lite.sources import save_case

#: Writes a model into a folder.
Maker = Callable[[Path], None]

RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> Any:
    return RANDOM.normal(0, 1, shape).astype(np.float32)


def function(body: Callable[..., Any], *samples: Any, owned: Any = None) -> Maker:
    """Each sample is an input `x`, or a dictionary of inputs. A size in which the samples differ is
    unknown. The cases follow each other, so a model's variables carry over."""

    def save(folder: Path) -> None:
        named = [it if isinstance(it, dict) else {"x": it} for it in samples]
        calls = [{name: tf.constant(x) for name, x in inputs.items()} for inputs in named]
        specs = []
        for name, first in calls[0].items():
            axes = zip(*(call[name].shape for call in calls), strict=True)
            shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
            specs.append(tf.TensorSpec(shape, first.dtype, name))

        def serve(*inputs: Any) -> Any:
            results = tf.nest.flatten(body(*inputs))
            return {f"output_{at}": result for at, result in enumerate(results)}

        module, signature = tf.Module(), tf.function(serve).get_concrete_function(*specs)
        module.owned = owned
        tf.saved_model.save(module, str(folder / "saved_model"), signature)
        for index, (inputs, call) in enumerate(zip(named, calls, strict=True)):
            save_case(folder, index, inputs, signature(*call.values()))

    return save


def variables(weights: Iterable[Any]) -> list[Any]:
    """TensorFlow's variables for these weights. They leave their first values: at 0 and 1, a bias
    or a scale that is dropped would not show."""
    found = [it if isinstance(it, tf.Variable) else it.value for it in weights]
    for variable in found:
        if variable.dtype == tf.float32 and len(np.unique(variable.numpy())) == 1:
            variable.assign_add(RANDOM.uniform(0, 0.1, variable.shape).astype(np.float32))
    return found


def save_all(makers: Iterable[tuple[str, Maker]]) -> None:
    """Into the folder that the command line names."""
    for name, save in makers:
        save(Path(sys.argv[1]) / name)
