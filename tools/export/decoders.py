"""Language models with the loop of `generate` inside the graph."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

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


distilgpt2_generate = partial(
    _export, "TFGPT2LMHeadModel", "distilbert/distilgpt2", pad_token_id=50256, max_new_tokens=24
)
t5_generate = partial(_export, "TFT5ForConditionalGeneration", "google-t5/t5-small", max_length=16)
