"""Language models that decode: one step, or the loop of `generate` inside the graph."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tools.export import graphs, samples
from tools.export.hub_models import TOKENS, load, save_function


def _export(class_name: str, repository: str, folder: Path, **settings: Any) -> None:
    model = load(class_name, repository)

    def generate(feed: Any) -> Any:
        return {"sequences": model.generate(**feed, do_sample=False, **settings)}

    save_function(folder, model, TOKENS, generate)
    rng = np.random.default_rng(1)
    lengths = [[8], [3], [5, 5, 5]]
    graphs.record_saved_model(folder, lambda _: [samples.tokens(rng, 3000, it) for it in lengths])


def distilgpt2_step(folder: Path) -> None:
    """The next token's logits, from the keys and values of the tokens before it."""
    model = load("TFGPT2LMHeadModel", "distilbert/distilgpt2")
    layers = range(model.config.n_layer)
    names = [f"{kind}_{layer}" for layer in layers for kind in ("key", "value")]
    heads, width = model.config.n_head, model.config.n_embd // model.config.n_head

    def step(feed: Any) -> Any:
        past = [(feed[f"key_{layer}"], feed[f"value_{layer}"]) for layer in layers]
        result = model(feed["input_ids"], past_key_values=past, use_cache=True)
        grown = [part for pair in result.past_key_values for part in tf.unstack(pair, 2)]
        outputs = {f"next_{name}": value for name, value in zip(names, grown, strict=True)}
        return {"logits": result.logits, **outputs}

    caches = dict.fromkeys(names, (tf.float32, [None, heads, None, width]))
    save_function(folder, model, {"input_ids": (tf.int32, [None, 1]), **caches}, step)
    rng = np.random.default_rng(1)

    def case(batch: int, past: int) -> Any:
        token = rng.integers(model.config.vocab_size, size=(batch, 1), dtype=np.int32)
        shape = (batch, heads, past, width)
        return {"input_ids": token} | {it: rng.standard_normal(shape, np.float32) for it in names}

    graphs.record_saved_model(folder, lambda _: [case(1, 63), case(2, 5)])


distilgpt2_generate = partial(
    _export, "TFGPT2LMHeadModel", "distilbert/distilgpt2", pad_token_id=50256, max_new_tokens=24
)
t5_generate = partial(_export, "TFT5ForConditionalGeneration", "google-t5/t5-small", max_length=16)
