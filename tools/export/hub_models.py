"""Pretrained models from the Hugging Face hub, through `transformers`."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import transformers

from tools.export import graphs, samples
from tools.export.records import Arrays

_TOKENS = {name: (tf.int32, [None, None]) for name in ("input_ids", "attention_mask")}
_PIXELS = {"pixel_values": (tf.float32, [None, 3, 224, 224])}


def minilm(folder: Path) -> None:
    model = _load("TFBertModel", "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)
    _save(folder, model, _TOKENS, "last_hidden_state")
    lengths = [[128], [1], [7], [33, 20, 5], [256, 101]]
    graphs.record_saved_model(folder, lambda _: _token_cases(model, lengths))


def distilgpt2(folder: Path) -> None:
    model = _load("TFGPT2LMHeadModel", "distilbert/distilgpt2", use_cache=False)
    _save(folder, model, _TOKENS, "logits")
    lengths = [[64], [1], [9], [21, 13, 4]]
    graphs.record_saved_model(folder, lambda _: _token_cases(model, lengths))


def vit_base(folder: Path) -> None:
    model = _load("TFViTForImageClassification", "google/vit-base-patch16-224")
    _save(folder, model, _PIXELS, "logits")
    graphs.record_saved_model(folder, lambda _: _image_cases())


def resnet50(folder: Path) -> None:
    model = _load("TFResNetForImageClassification", "microsoft/resnet-50")
    _save(folder, model, _PIXELS, "logits")
    graphs.record_saved_model(folder, lambda _: _image_cases())


def distilbert_pretrained(folder: Path) -> None:
    """Saved by `transformers` itself, with the signatures that it chooses."""
    model = _load(
        "TFDistilBertForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    )
    model.save_pretrained(str(folder / "pretrained"), saved_model=True)
    (folder / "pretrained" / "saved_model" / "1").rename(folder / "saved_model")
    shutil.rmtree(folder / "pretrained")
    graphs.record_saved_model(folder, lambda _: _token_cases(model, [[64], [5], [40, 17, 3]]))


def _load(class_name: str, repository: str, **options: bool) -> Any:
    return getattr(transformers, class_name).from_pretrained(
        repository, use_safetensors=True, **options
    )


def _save(folder: Path, model: Any, inputs: dict[str, tuple[Any, Any]], output: str) -> None:
    specs = {name: tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in inputs.items()}
    serve = tf.function(lambda feed: {output: model(**feed, training=False)[output]})
    # Saving the Keras model itself would also trace every layer, for training too.
    module = tf.Module()
    module.weights = list(model.variables)
    tf.saved_model.save(module, str(folder / "saved_model"), serve.get_concrete_function(specs))


def _token_cases(model: Any, all_lengths: list[list[int]]) -> list[Arrays]:
    rng = np.random.default_rng(1)
    return [samples.tokens(rng, model.config.vocab_size, lengths) for lengths in all_lengths]


def _image_cases() -> list[Arrays]:
    rng = np.random.default_rng(1)
    return [
        {"pixel_values": np.ascontiguousarray(samples.images(rng, batch).transpose(0, 3, 1, 2))}
        for batch in (1, 2, 3)
    ]
