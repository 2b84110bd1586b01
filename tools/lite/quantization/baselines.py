"""Makes each SUBJECT:MODE given: its data, its training if it needs any, and TensorFlow's file."""

import json
import sys
import time
from collections.abc import Iterator
from pydoc_data.topics import topics

import numpy as np
import tensorflow as tf
from PIL import Image
from tokenizers import Tokenizer

from tools import wheels
from tools.lite.converted import configure
from tools.lite.quantization import mobile
from tools.lite.quantization.subjects import Subject
from tools.lite.runners import Arrays

_CALIBRATION_ROWS = 32
_SEEN_PHOTOS = ["astronaut.png", "coffee.png", "motorcycle_left.png", "camera.png", "grass.png"]
_UNSEEN_PHOTOS = ["chelsea.png", "rocket.jpg", "motorcycle_right.png", "coins.png"]
_TOKENS = 64


def _photos(names: list[str], count: int) -> Arrays:
    """Random crops of the photographs in scikit-image, normalised as for ImageNet."""
    folder, random = wheels.unpacked("scikit-image", "0.25.2"), np.random.default_rng(count)
    crops = []
    for index in range(count):
        photo = Image.open(folder / "skimage" / "data" / names[index % len(names)]).convert("RGB")
        side = int(min(photo.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(size - side + 1)) for size in photo.size)
        crops.append(np.array(photo.crop((left, top, left + side, top + side)).resize((224, 224))))
    pixels = (np.array(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"pixel_values": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)}


def _sentences() -> Arrays:
    """Paragraphs of Python's manual, padded or cut to one length."""
    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.enable_truncation(_TOKENS)
    tokenizer.enable_padding(length=_TOKENS)
    paragraphs = {each for text in topics.values() for each in text.split("\n\n")}
    prose = sorted(each for each in paragraphs if each[:1].isupper() and each.endswith("."))
    chosen = np.random.default_rng(0).choice(prose, 2 * _CALIBRATION_ROWS, replace=False)
    encoded = tokenizer.encode_batch(chosen.tolist())
    return {
        "input_ids": np.array([each.ids for each in encoded], np.int32),
        "attention_mask": np.array([each.attention_mask for each in encoded], np.int32),
    }


def _write_data(subject: Subject) -> None:
    subject.folder.mkdir(parents=True, exist_ok=True)
    if subject.name == "resnet50_hub":
        seen, unseen = _photos(_SEEN_PHOTOS, _CALIBRATION_ROWS), _photos(_UNSEEN_PHOTOS, 16)
    else:
        rows = _sentences() if subject.name == "minilm" else mobile.train(subject)
        count = _CALIBRATION_ROWS if subject.name == "minilm" else 100
        seen = {name: values[:count] for name, values in rows.items()}
        unseen = {name: values[count:] for name, values in rows.items()}
    for path, arrays in [(subject.calibration, seen), (subject.unseen, unseen)]:
        np.savez(path, allow_pickle=False, **arrays)


def _convert(subject: Subject, mode: str, rows: Arrays) -> bytes:
    def samples() -> Iterator[Arrays]:
        for row in range(len(next(iter(rows.values())))):
            yield {name: values[row : row + 1] for name, values in rows.items()}

    converter = tf.lite.TFLiteConverter.from_saved_model(str(subject.saved_model))
    configure(converter, mode, None if subject.has_ranges else samples)
    return bytes(converter.convert())


def main() -> None:
    for name, mode in (argument.split(":") for argument in sys.argv[1:]):
        subject = Subject(name)
        if not subject.unseen.exists():
            _write_data(subject)
        rows = dict(np.load(subject.calibration))
        wall, cpu = time.perf_counter(), time.process_time()
        converted = _convert(subject, mode, rows)
        times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        subject.theirs(mode).parent.mkdir(parents=True, exist_ok=True)
        subject.theirs(mode).write_bytes(converted)
        subject.theirs(mode).with_suffix(".json").write_text(json.dumps(times))


if __name__ == "__main__":
    main()
