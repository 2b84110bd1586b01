"""Architectures of the `transformers` package, with few layers and random weights."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tf_keras
import transformers

from tools.lite.sources.saving import RANDOM, Maker, floats, function, save_all, variables

_TEXT = {"vocab_size": 100, "hidden_size": 128, "num_attention_heads": 4, "num_hidden_layers": 1}
_WIDE = {**_TEXT, "intermediate_size": 256}
_STAGES = {"depths": [1, 1], "image_size": 64}

_TOKENS = [RANDOM.integers(3, 100, shape, np.int32) for shape in [(1, 64), (2, 9)]]
_SENTENCES = [{"input_ids": it, "attention_mask": (it > 9).astype(np.int32)} for it in _TOKENS]
_PAIRS = [{**it, "decoder_input_ids": it["input_ids"][:, ::2]} for it in _SENTENCES]
_IMAGES = [{"pixel_values": floats(batch, 3, 64, 64)} for batch in (1, 2)]
_SOUNDS = [{"input_values": floats(batch, 2000)} for batch in (1, 2)]

_MODELS: dict[str, tuple[list[Any], dict[str, Any]]] = {
    "bert": (_SENTENCES, _WIDE),
    "deberta-v2": (_SENTENCES, {**_WIDE, "relative_attention": True, "pos_att_type": ["c2p"]}),
    "gpt2": (_SENTENCES, _TEXT),
    "mistral": (_SENTENCES, {**_WIDE, "num_key_value_heads": 2}),
    "mobilebert": (_SENTENCES, _WIDE),
    "t5": (_PAIRS, {**_TEXT, "d_ff": 256, "d_kv": 32, "num_decoder_layers": 1}),
    "vit": (_IMAGES, {**_WIDE, "image_size": 64, "patch_size": 8}),
    "swin": (_IMAGES, {**_STAGES, "depths": [2], "num_heads": [3], "window_size": 4}),
    "convnext": (_IMAGES, {**_STAGES, "num_stages": 2, "hidden_sizes": [32, 64]}),
    "segformer": (_IMAGES, {**_STAGES, "num_encoder_blocks": 2}),
    "wav2vec2": (
        _SOUNDS,
        {**_WIDE, "conv_dim": [32, 32], "conv_kernel": [10, 3], "conv_stride": [5, 2]},
    ),
}


def _maker(name: str, samples: list[Any], options: dict[str, Any]) -> Maker:
    def save(folder: Path) -> None:
        tf_keras.utils.set_random_seed(0)
        config = transformers.AutoConfig.for_model(name, **options)
        model = transformers.TFAutoModel.from_config(config)

        def call(*inputs: Any) -> Any:
            return model(**dict(zip(samples[0], inputs, strict=True))).last_hidden_state

        call(*samples[0].values())
        function(call, *samples, owned=variables(model.weights))(folder)

    return save


def makers() -> Iterator[tuple[str, Maker]]:
    return ((name, _maker(name, *model)) for name, model in _MODELS.items())


if __name__ == "__main__":
    save_all(makers())
