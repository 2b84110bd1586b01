"""Pretrained models from the Hugging Face hub, through `transformers`."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import transformers

from tools.export import graphs, samples
from tools.export.records import Arrays

TOKENS = {name: (tf.int32, [None, None]) for name in ("input_ids", "attention_mask")}
_PIXELS = {"pixel_values": (tf.float32, [None, 3, 224, 224])}


def minilm(folder: Path) -> None:
    model = load("TFBertModel", "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)
    save(folder, model, TOKENS, "last_hidden_state")
    lengths = [[128], [1], [7], [33, 20, 5], [256, 101]]
    graphs.record_saved_model(folder, lambda _: _token_cases(model, lengths))


def distilgpt2(folder: Path) -> None:
    model = load("TFGPT2LMHeadModel", "distilbert/distilgpt2", use_cache=False)
    save(folder, model, TOKENS, "logits")
    lengths = [[64], [1], [9], [21, 13, 4]]
    graphs.record_saved_model(folder, lambda _: _token_cases(model, lengths))


def bert_base(folder: Path) -> None:
    model = load("TFBertForMaskedLM", "google-bert/bert-base-uncased")
    save(folder, model, TOKENS, "logits")
    graphs.record_saved_model(folder, lambda _: _token_cases(model, [[64], [1], [19, 6]]))


def t5_small(folder: Path) -> None:
    model = load("TFT5ForConditionalGeneration", "google-t5/t5-small", use_cache=False)
    save(folder, model, {**TOKENS, "decoder_input_ids": TOKENS["input_ids"]}, "logits")
    sources = _token_cases(model, [[64], [1], [19, 6]])
    targets = _token_cases(model, [[16], [2], [5, 5]])
    pairs = zip(sources, targets, strict=True)
    cases = [{**source, "decoder_input_ids": target["input_ids"]} for source, target in pairs]
    graphs.record_saved_model(folder, lambda _: cases)


def vit_base(folder: Path) -> None:
    model = load("TFViTForImageClassification", "google/vit-base-patch16-224")
    save(folder, model, _PIXELS, "logits")
    graphs.record_saved_model(folder, lambda _: _image_cases())


def resnet50(folder: Path) -> None:
    model = load("TFResNetForImageClassification", "microsoft/resnet-50")
    save(folder, model, _PIXELS, "logits")
    graphs.record_saved_model(folder, lambda _: _image_cases())


def distilbert_pretrained(folder: Path) -> None:
    """Saved by `transformers` itself, with the signatures that it chooses."""
    model = load(
        "TFDistilBertForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    )
    model.save_pretrained(str(folder / "pretrained"), saved_model=True)
    (folder / "pretrained" / "saved_model" / "1").rename(folder / "saved_model")
    shutil.rmtree(folder / "pretrained")
    graphs.record_saved_model(folder, lambda _: _token_cases(model, [[64], [5], [40, 17, 3]]))


def load(class_name: str, repository: str, **options: bool) -> Any:
    return getattr(transformers, class_name).from_pretrained(
        repository, use_safetensors=True, **options
    )


def save(folder: Path, model: Any, inputs: dict[str, tuple[Any, Any]], output: str) -> None:
    save_function(
        folder, model, inputs, lambda feed: {output: model(**feed, training=False)[output]}
    )


def save_function(
    folder: Path, model: Any, inputs: dict[str, tuple[Any, Any]], function: Callable[[Any], Any]
) -> None:
    specs = {name: tf.TensorSpec(shape, dtype, name) for name, (dtype, shape) in inputs.items()}
    serve = tf.function(function)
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
