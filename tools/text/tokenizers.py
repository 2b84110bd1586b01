"""A model with a signature for each way to use TensorFlow Text. Each takes a vector of texts."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_text as text
from tensorflow_text.python.ops import unicode_script_tokenizer, whitespace_tokenizer

from tools.text import vocabularies

Use = Callable[[Any], Any]


def _wordpiece(model: Any, real: bool) -> dict[str, Use]:
    pieces = vocabularies.wordpiece(real)
    ids = tf.range(len(pieces), dtype=tf.int64)
    model.table = tf.lookup.StaticVocabularyTable(
        tf.lookup.KeyValueTensorInitializer(pieces, ids), num_oov_buckets=1
    )
    bert = text.BertTokenizer(model.table, lower_case=True)
    cased = text.BertTokenizer(model.table, normalization_form="NFC", token_out_type=tf.string)
    lenient = text.WordpieceTokenizer(
        model.table, max_chars_per_token=4, split_unknown_characters=True, token_out_type=tf.string
    )
    words = text.WhitespaceTokenizer().tokenize
    fast = text.FastWordpieceTokenizer(pieces, support_detokenization=True)
    single = text.FastWordpieceTokenizer(pieces, no_pretokenization=True, token_out_type=tf.string)
    normalizer = text.FastBertNormalizer(lower_case_nfd_strip_accents=real)

    def packed(texts: Any) -> Any:
        """What the preprocessors of BERT models do."""
        segments = [bert.tokenize(part).merge_dims(1, 2) for part in (texts, texts[::-1])]
        trimmer = text.RoundRobinTrimmer(13)
        joined = text.combine_segments(trimmer.trim(segments), 101, 102)
        return [text.pad_model_inputs(part, 16) for part in joined], trimmer.generate_mask(segments)

    def both_ways(texts: Any) -> Any:
        found = fast.tokenize_with_offsets(texts)
        return found, fast.detokenize(tf.cast(found[0], tf.int32))

    uses: dict[str, Use] = {
        "bert": packed,
        "cased": cased.tokenize_with_offsets,
        "wordpiece": lambda texts: lenient.tokenize_with_offsets(words(texts)),
        "fast": both_ways,
        "fast_words": lambda texts: single.tokenize_with_offsets(words(texts)),
        "fast_normal": normalizer.normalize_with_offsets,
    }
    if real:
        uses["fast_bert"] = text.FastBertTokenizer(pieces).tokenize_with_offsets
    return uses


def _sentencepiece(model: Any, name: str, proto: bytes) -> dict[str, Use]:
    # T5 has no marker for the start.
    framing = {"add_bos": name != "t5", "add_eos": True, "reverse": True}
    ids = text.SentencepieceTokenizer(proto, **framing)
    pieces = text.SentencepieceTokenizer(proto, out_type=tf.string)
    setattr(model, name, [ids, pieces])

    # TensorFlow keeps the framing in a resource that both share, so each has its own signature.
    def as_ids(texts: Any) -> Any:
        found = ids.tokenize_with_offsets(texts)
        return found, ids.id_to_string(found[0]), ids.detokenize(found[0]), ids.vocab_size()

    def as_pieces(texts: Any) -> Any:
        found = pieces.tokenize(texts)
        return found, pieces.string_to_id(found), pieces.detokenize(found)

    uses: dict[str, Use] = {f"{name}_ids": as_ids, f"{name}_pieces": as_pieces}
    if name in ("unigram", "t5"):
        fast = text.FastSentencepieceTokenizer(proto, add_eos=True)
        uses[f"{name}_fast"] = lambda texts: (found := fast.tokenize(texts), fast.detokenize(found))
    return uses


def _plain() -> dict[str, Use]:
    def by_code_points(texts: Any) -> Any:
        codes = tf.strings.unicode_decode(texts, "UTF-8")
        operands = codes.values, codes.row_splits
        spaces = whitespace_tokenizer.gen_whitespace_tokenizer.whitespace_tokenize_with_offsets
        return list(spaces(*operands))

    scripts = [unicode_script_tokenizer.UnicodeScriptTokenizer(keeps) for keeps in (False, True)]
    forms = ["NFC", "nfd", "NFKC", "NFKD"]
    return {
        "normal": lambda texts: [text.normalize_utf8(texts, form) for form in forms],
        "folded": text.case_fold_utf8,
        "whitespace": text.WhitespaceTokenizer().tokenize_with_offsets,
        "old_whitespace": by_code_points,
        "scripts": lambda texts: [each.tokenize_with_offsets(texts) for each in scripts],
        "bytes": text.ByteSplitter().split_with_offsets,
        "regex": lambda texts: text.regex_split_with_offsets(texts, r"\s+|\pP|^t", r"[,!t]"),
    }


def build(real: bool) -> tuple[Any, dict[str, Any]]:
    """The model and its signatures, whose outputs are the parts of any ragged tensors."""
    model = tf.Module()
    uses = _plain() | _wordpiece(model, real)
    for name, proto in vocabularies.sentencepiece_models(real).items():
        uses |= _sentencepiece(model, name, proto)

    def signature(use: Use) -> Any:
        def parts(texts: Any) -> dict[str, Any]:
            flat = tf.nest.flatten(use(texts), expand_composites=True)
            return {f"part{index}": part for index, part in enumerate(flat)}

        return tf.function(parts, [tf.TensorSpec([None], tf.string, "texts")], autograph=False)

    return model, {name: signature(use) for name, use in uses.items()}
