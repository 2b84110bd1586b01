"""Each built-in layer of Keras 2 and 3, as a model of its own."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
import tf_keras

from tools.export import keras_layers
from tools.lite.sources.saving import Maker, function, save_all, variables


def _alone(use: keras_layers.Use) -> Maker:
    def save(folder: Path) -> None:
        names = list(dict.fromkeys(keras_layers.input_names(use)))
        samples = [{name: case[name] for name in names} for case in keras_layers.cases()[:2]]

        def call(*inputs: Any) -> Any:
            return keras_layers.call(use, dict(zip(names, inputs, strict=True)))

        call(*map(tf.constant, samples[0].values()))
        layer = use[0]
        owned = variables(getattr(layer, "weights", [])), getattr(layer, "lookup_table", None)
        is_text = hasattr(layer, "_lookup_layer")
        function(call, *samples, owned=layer._lookup_layer.lookup_table if is_text else owned)(
            folder
        )

    return save


def makers() -> Iterator[tuple[str, Maker]]:
    for prefix, library in [("keras3", keras), ("keras2", tf_keras)]:
        # Some layers of Keras 2 reach for `tf.keras`.
        os.environ["TF_USE_LEGACY_KERAS"] = str(int(library is tf_keras))
        library.utils.set_random_seed(0)
        for name, use in keras_layers.all_uses(library):
            # In inference mode, these do nothing.
            if not name.startswith(("Rand", "MixUp")) and "Dropout" not in name:
                yield f"{prefix}_{name}", _alone(use)


if __name__ == "__main__":
    save_all(makers())
