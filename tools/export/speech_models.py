"""Models that take sound."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from tools import wheels
from tools.export import graphs, samples
from tools.export.hub_models import load, save
from tools.export.records import Arrays


def whisper_tiny(folder: Path) -> None:
    model = load("TFWhisperForConditionalGeneration", "openai/whisper-tiny", use_cache=False)
    inputs = {
        "input_features": (tf.float32, [None, 80, 3000]),
        "decoder_input_ids": (tf.int32, [None, None]),
    }
    save(folder, model, inputs, "logits")
    rng = np.random.default_rng(1)

    def case(batch: int, length: int) -> Arrays:
        features = samples.sound(rng, batch * 80, 3000).reshape(batch, 80, 3000)
        ids = samples.tokens(rng, 50000, [length] * batch)["input_ids"]
        return {"input_features": features, "decoder_input_ids": ids}

    graphs.record_saved_model(folder, lambda _: [case(1, 16), case(1, 1), case(2, 5)])


def wav2vec2(folder: Path) -> None:
    model = load("TFWav2Vec2ForCTC", "facebook/wav2vec2-base-960h")
    save(folder, model, {"input_values": (tf.float32, [None, None])}, "logits")
    rng = np.random.default_rng(1)
    sizes = [(1, 32000), (1, 4001), (2, 9000)]
    cases = [{"input_values": samples.sound(rng, batch, length)} for batch, length in sizes]
    graphs.record_saved_model(folder, lambda _: cases)


def basic_pitch(folder: Path) -> None:
    """Spotify's note transcriber, as its package ships it."""
    package = wheels.unpacked("basic-pitch", "0.4.0") / "basic_pitch"
    shutil.copytree(package / "saved_models" / "icassp_2022" / "nmp", folder / "saved_model")
    rng = np.random.default_rng(1)
    sounds = [samples.sound(rng, batch, 43844)[..., None] for batch in (1, 2, 3)]
    for sound in sounds:
        # The package starts each recording with this much silence.
        sound[:, :3840] = 0
    graphs.record_saved_model(folder, lambda names: [{names[0]: sound} for sound in sounds])
