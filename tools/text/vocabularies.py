"""Random texts, and vocabularies for them: tiny ones, and those of BERT and T5."""

import io
import random
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from huggingface_hub import hf_hub_download

_WORDS = (
    "the cat sat on a mat The CATS unaffable tokenization naïve ÉTÉ Straße ΟΔΟΣ İ ǅ ﬁne ½ ① 日本語 "
    "한국어 привет مرحبا 😀 e\u0301 \u0345 a\u00adb 12,345.6 "
    "don't ( ) ! ... $ # ## ##s [UNK] <sep> ▁"
)
_GAPS = [" ", " ", " ", " ", "", "", "  ", "\t", "\n", "\u00a0", "\u3000", "\u200b", "\x01"]
_BROKEN = [b"\xff", b"\xe2\x82", b"\0"]


def texts(count: int, seed: int, broken: bool = False) -> list[bytes]:
    draw, words = random.Random(seed), _WORDS.split()

    def word() -> bytes:
        if broken and draw.random() < 0.05:
            return draw.choice(_BROKEN)
        rare = [chr(draw.randrange(0x20, 0x3400)), "long" * 30]
        return (draw.choice(words + rare) + draw.choice(_GAPS)).encode()

    drawn = [b"".join(word() for _ in range(draw.randrange(12))) for _ in range(count)]
    return [b"", b" ", b"  the cat ", *drawn]


def wordpiece(real: bool) -> list[str]:
    if real:
        path = Path(hf_hub_download("google-bert/bert-base-uncased", "vocab.txt"))
        return path.read_text().split("\n")[:-1]
    pieces = "[PAD] [UNK] the cat sat on a mat un token ##aff ##able ##ization ##s ##t 日 , ! # é"
    return pieces.split()


def sentencepiece_models(real: bool) -> dict[str, bytes]:
    size = 250 if real else 110
    models = {
        "unigram": _train(real, vocab_size=size, user_defined_symbols=["<sep>", "ca"]),
        "pairs": _train(real, vocab_size=size + 256, model_type="bpe", byte_fallback=True),
    }
    if real:
        plain = {"add_dummy_prefix": False, "remove_extra_whitespaces": False}
        marked = {"model_type": "bpe", "user_defined_symbols": ["<sep>", "ca"]}
        models["t5"] = Path(hf_hub_download("google-t5/t5-small", "spiece.model")).read_bytes()
        models["plain"] = _train(real, vocab_size=size, **marked, **plain)
        models["suffixed"] = _train(real, vocab_size=size, treat_whitespace_as_suffix=True)
        models["words"] = _train(real, vocab_size=40, model_type="word")
        models["characters"] = _train(real, vocab_size=60, model_type="char")
    return models


def _train(normalizes: bool, **options: Any) -> bytes:
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        # The usual rules take 240 kB.
        rules.write("FB01\t66 69\n9\t20\n3000\t20\n1\t\n65 301\tE9\n")
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts(300, seed=1)),
            model_writer=model,
            character_coverage=0.98,
            hard_vocab_limit=False,
            minloglevel=2,
            num_threads=1,
            **(options if normalizes else options | {"normalization_rule_tsv": rules.name}),
        )
    return model.getvalue()
