"""Ops that compute on strings."""

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tools.differential.draw import TYPES, Draw, cases
from tools.differential.graph import Edge


def _text(d: Draw, least_rank: int = 0, most_rank: int = 3) -> Edge:
    return d.tensor(d.shape(least_rank, most_rank), object, edges=True)


def _made_by(d: Draw, make: Callable[[], Any]) -> Edge:
    shape = d.shape(0, 2)
    return d.strings(np.array([make() for _ in range(math.prod(shape))], object).reshape(shape))


def _separator(d: Draw) -> str:
    return d.pick("", " ", ", ", "é", "ab")


def splits(d: Draw, count: int) -> Edge:
    """The row splits of `count` values."""
    inner = sorted(d.between(0, count) for _ in range(d.between(0, 3)))
    return d.operand(np.array(d.nudge([0, *inner, count]), d.index_type()))


@cases("StringStrip")
def strip(d: Draw) -> list[Edge]:
    return d.run(_made_by(d, lambda: d.pick(b"", b"\v\f", b"\xa0") + d.string(edges=True) + b"\r"))


@cases("StringLower StringUpper")
def case(d: Draw) -> list[Edge]:
    text = _made_by(d, lambda: d.string(edges=True) + d.pick("", "ΟΔΟΣ", "İß", "ǅ").encode())
    return d.run(text, encoding="latin-1" if d.rarely() else d.pick("", "utf-8"))


@cases("StringLength")
def length(d: Draw) -> list[Edge]:
    return d.run(_text(d), unit=d.pick("BYTE", "UTF8_CHAR"))


@cases("Substr")
def substr(d: Draw) -> list[Edge]:
    shape = d.shape(0, 2)
    strings = [d.string(edges=True) + b"\xc3\xa9yz" for _ in range(math.prod(shape))]
    inner, dtype = d.broadcastable(shape), d.index_type()
    ints = [d.values(inner, dtype) // 2 + more for more in (0, 2)]
    text = d.strings(np.array(strings, object).reshape(shape))
    return d.run(text, *(d.operand(np.array(x)) for x in ints), unit=d.pick("BYTE", "UTF8_CHAR"))


@cases("StringSplit")
def split(d: Draw) -> list[Edge]:
    return d.run(_text(d, 1, 1 + d.rarely()), d.strings(_separator(d)), skip_empty=d.flag())


@cases("StringSplitV2")
def split_v2(d: Draw) -> list[Edge]:
    separator = d.strings(d.pick("", _separator(d)))
    return d.run(_text(d, 1, 1 + d.rarely()), separator, maxsplit=d.pick(-1, -1, 0, 1, 2))


@cases("StringJoin")
def join(d: Draw) -> list[Edge]:
    shape = d.shape()
    parts = [d.tensor(d.pick([], d.like(shape)), object) for _ in range(d.between(1, 3))]
    return d.run(parts, separator=_separator(d))


@cases("ReduceJoin")
def reduce_join(d: Draw) -> list[Edge]:
    text = _text(d, 1)
    rank = text.value.ndim
    axes = [d.axis(rank)] if d.flag() else d.random.sample(range(rank), d.between(0, rank))
    return d.run(text, d.ints(axes, "int32"), keep_dims=d.flag(), separator=_separator(d))


@cases("UnsortedSegmentJoin")
def segment_join(d: Draw) -> list[Edge]:
    shape, count = [d.between(1, 3) for _ in range(d.between(1, 3))], d.between(1, 3)
    ids = d.operand(d.indices(d.like(shape[: d.between(1, len(shape))]), count))
    return d.run(d.tensor(shape, object), ids, d.ints(count), separator=_separator(d))


@cases("StringNGrams")
def ngrams(d: Draw) -> list[Edge]:
    words = _text(d, 1, 1)
    return d.run(
        words,
        splits(d, words.value.size),
        separator=_separator(d),
        ngram_widths=d.nudge([d.between(1, 4) for _ in range(d.between(1, 2))]),
        left_pad=d.pick("", "<"),
        right_pad=">",
        pad_width=d.between(-1, 2),
        preserve_short_sequences=d.flag(),
    )


@cases("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong")
def buckets(d: Draw) -> list[Edge]:
    key = {"key": [d.between(-9, 9), 2**62]} if d.name.endswith("Strong") else {}
    text = _made_by(d, lambda: d.string(edges=True) * d.pick(1, 1, 9))
    return d.run(text, num_buckets=d.pick(1, 10, 1000, 2**63 - 1), **key)


@cases("Fingerprint")
def fingerprint(d: Draw) -> list[Edge]:
    dtype = d.pick(object, object, *(tf.as_dtype(name).as_numpy_dtype for name in TYPES[2:8]))
    data = d.tensor([d.between(1, 4) for _ in range(d.between(not d.rarely(), 3))], dtype)
    return d.run(data, d.strings("md5" if d.rarely() else "farmhash64"))


@cases("AsString")
def as_string(d: Draw) -> list[Edge]:
    dtype = tf.as_dtype(d.pick(*TYPES, "string", "float32", "float64"))
    attributes: dict[str, Any] = {"width": d.pick(-1, 0, 3, 12)}
    attributes["fill"] = "x" if d.rarely() else d.pick("", "", *" +-0#")
    if dtype.is_floating or dtype.is_complex or dtype == tf.string or d.rarely():
        attributes["precision"] = d.pick(-1, 0, 1, 2, 20)
        attributes[d.pick("scientific", "shortest")] = d.flag()
    values = d.values(d.shape(0, 2), dtype.as_numpy_dtype, edges=True)
    if dtype.name in ("float32", "float64"):
        values = np.array(values * d.pick(1, 1e-4, 99999.95, 1e20), values.dtype)
    return d.run(d.operand(values), **attributes)


_INTEGERS = ["0", "-7", "+12", " 5\n", "007", "2147483647", "-0"]
_FLOATS = ["1.5", "-.25", "3.", "1e3", "1E-50", "1e999", "-inf", "Infinity", "nan", "0x1.8p1"]
_RARE_NUMBERS = ["", "1 2", "1,5", "--1", "1f", "0x", "1e", "2147483648", "9223372036854775808"]


@cases("StringToNumber")
def to_number(d: Draw) -> list[Edge]:
    dtype = d.pick(tf.float32, tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64)
    usual = _INTEGERS + _FLOATS * dtype.is_floating
    text = _made_by(d, lambda: d.pick(*_RARE_NUMBERS if d.rarely() and d.flag() else usual))
    return d.run(text, out_type=dtype)


@cases("StringFormat")
def format_tensors(d: Draw) -> list[Edge]:
    dtypes = [tf.as_dtype(d.pick(*TYPES, "string", "string")) for _ in range(d.between(1, 2))]
    inputs = [d.tensor(d.shape(), dtype.as_numpy_dtype, edges=True) for dtype in dtypes]
    template = "x" + "{}, " * d.like([len(inputs)])[0]
    return d.run(inputs, template=template, placeholder="{}", summarize=d.pick(-1, 0, 1, 3))


@cases("Print")
def print_nothing(d: Draw) -> list[Edge]:
    return d.run(d.tensor(d.shape(), d.pick("float32", object)), [_text(d)], first_n=0)


@cases("ShardedFilename ShardedFilespec")
def shard_name(d: Draw) -> list[Edge]:
    numbers = [d.tensor([], "int32", edges=True) for _ in range(1 + d.name.endswith("name"))]
    return d.run(d.strings(d.string()), *numbers)


@cases("EncodeBase64")
def encode_base64(d: Draw) -> list[Edge]:
    return d.run(_text(d), pad=d.flag())


@cases("DecodeBase64")
def decode_base64(d: Draw) -> list[Edge]:
    def encoded() -> bytes:
        text = base64.urlsafe_b64encode(d.string(edges=True))
        text = d.pick(text, text.rstrip(b"="))
        return d.pick(text[:-1], text + b"+", text + b"=", text + b"B") if d.rarely() else text

    return d.run(_made_by(d, encoded))


_ATOMS = r"""
    a b c T é 😀 , \. . . \w \W \d \D \s \S \b \B ^ $ \A \z \C \n \x41 \x{e9} \141 \Qa.\E \pL \PL
    \p{Han} \p{^Latin} \p{Lu} \pC [a-c] [^a] [^\w] [\d,-] []a] [[:alpha:]] [[:^space:]] [[:punct:]]
    [^\p{L}] [&&~~] [\s\S] (?i)t (?i:é) (?s:.) (?m:^) (?m:$) (?U)a+ { a{,2} \- \_
"""
_BAD_ATOMS = r"( ) [a a** \1 \Z \e (?=a) (?x)a \p{Nope} [z-a] a{2,1} a{1001} [[:no:]] \u00e9"


def _pattern(d: Draw, depth: int = 0) -> str:
    def item() -> str:
        if depth < 2 and d.random.random() < 0.25:
            atom = d.pick("(", "(", "(?:", "(?P<n>") + _pattern(d, depth + 1) + ")"
        else:
            atom = d.pick(*(_BAD_ATOMS if d.rarely() and d.flag() else _ATOMS).split())
        return atom + d.pick("", "", "", "*", "+", "?", "+?", "{2}", "{1,2}")

    options = ("".join(item() for _ in range(d.between(1, 2))) for _ in range(d.pick(1, 1, 2)))
    return "|".join(options)


@cases("RegexFullMatch StaticRegexFullMatch")
def full_match(d: Draw) -> list[Edge]:
    text, pattern = d.tensor([8], object, edges=True), d.pick("", ".*") + _pattern(d) + ".*"
    if d.name.startswith("Static"):
        return d.run(text, pattern=pattern)
    return d.run(text, d.strings(pattern))


@cases("RegexReplace StaticRegexReplace")
def replace(d: Draw) -> list[Edge]:
    text, pattern = d.tensor(d.pick([], [8], [2, 3]), object, edges=True), _pattern(d)
    rewrite = d.pick(
        "", "_", r"<\0>", r"<\0>", r"\1|\\", r"\2\1", "$1", r"a\nb" if d.rarely() else "é"
    )
    if d.name.startswith("Static"):
        return d.run(text, pattern=pattern, rewrite=rewrite, replace_global=d.flag())
    return d.run(text, d.strings(pattern), d.strings(rewrite), replace_global=d.flag())


_ENCODINGS = "UTF-8 utf8 UTF-16-BE UTF-16-LE UTF-32-BE UTF-32-LE latin1 US-ASCII windows-1251"
_OUTPUTS = ["UTF-8", "UTF-16-BE", "UTF-32-BE"]


def _errors(d: Draw) -> dict[str, Any]:
    replacement = -1 if d.rarely() else d.pick(0xFFFD, 0, ord("?"), 0x1F600)
    return {"errors": d.pick("strict", "replace", "ignore"), "replacement_char": replacement}


@cases("UnicodeDecode UnicodeDecodeWithOffsets UnicodeTranscode")
def decode(d: Draw) -> list[Edge]:
    encoding = d.pick("UTF-8", "UTF-8", d.pick("UTF-16", "shift_jis"), d.pick(*_ENCODINGS.split()))

    def encoded() -> bytes:
        if d.rarely() and encoding in _ENCODINGS.split():
            return d.string(edges=True) + b"\xd8\x00\xff"
        return ("a" + d.string().decode()).encode(encoding, "ignore")

    attributes = _errors(d) | {"replace_control_characters": d.flag()}
    if d.name == "UnicodeTranscode":
        attributes["output_encoding"] = d.pick(*_OUTPUTS)
    else:
        attributes["Tsplits"] = d.pick(tf.int64, tf.int64 if "Offsets" in d.name else tf.int32)
    # TensorFlow heeds a byte order mark only in its first string.
    text = d.strings(encoded()) if encoding == "UTF-16" else _made_by(d, encoded)
    return d.run(text, input_encoding=encoding, **attributes)


def _code_points(d: Draw, count: int) -> Edge:
    odd = [-1, 0, 0xD800, 0xFFFF, 0x110000]
    highs = [d.pick(127, 0x3000, 0xD7FF, 0x1FFFF) for _ in range(count)]
    codes = [d.pick(*odd) if d.rarely() else d.between(0, high) for high in highs]
    return d.operand(np.array(codes, "int32"))


@cases("UnicodeEncode")
def encode(d: Draw) -> list[Edge]:
    count = d.between(0, 9)
    operands = _code_points(d, count), splits(d, count)
    return d.run(*operands, output_encoding=d.pick(*_OUTPUTS), **_errors(d))


@cases("UnicodeScript")
def script(d: Draw) -> list[Edge]:
    return d.run(_code_points(d, 200))
