"""Files of images and sound, and spectra."""

import io
import struct
import zlib
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tools.differential.draw import Draw, cases
from tools.differential.graph import Array, Edge


def _noise(d: Draw) -> np.random.Generator:
    return np.random.default_rng(d.between(0, 1 << 30))


def _pixels(d: Draw, channels: int, most: int = 36) -> Array:
    """Slopes, with no, some or much noise."""
    noise, shape = _noise(d), [d.between(1, most), d.between(1, most), channels]
    slopes = np.indices(shape[:2]).transpose(1, 2, 0) @ noise.uniform(-9, 9, [2, channels])
    values = 128 + slopes * d.pick(0, 1, 1) + noise.normal(0, d.pick(0, 8, 100), shape)
    return np.array(values.clip(0, 255), "uint8")


def _saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def _picture(d: Draw, most: int = 12) -> Image.Image:
    return Image.fromarray(_pixels(d, 4, most))


def _jpeg(d: Draw) -> bytes:
    mode = d.pick("RGB", "RGB", "RGB", "RGB", "L", "CMYK")
    options: dict[str, Any] = {"quality": d.pick(20, 75, 90, 100), "progressive": d.flag()}
    options.update(optimize=d.flag(), restart_marker_blocks=d.pick(0, 0, 1, 3))
    if mode == "RGB":
        options.update({"keep_rgb": True} if d.rarely() else {"subsampling": d.between(0, 2)})
    file = _saved(_picture(d, 36).convert("RGB").convert(mode), "JPEG", **options)
    at = file.find(b"\x03\x01\x21\x00") + 2
    if at > 1 and not options["progressive"] and d.flag():
        # Turning the frame over makes 4:4:0, which Pillow does not write.
        size = file[at - 4 : at - 2] + file[at - 6 : at - 4]
        file = file[: at - 6] + size + b"\x03\x01\x12" + file[at + 1 :]
    return file


def _png(d: Draw) -> bytes:
    def chunk(name: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    kind, samples = d.pick((0, 1), (2, 3), (3, 1), (4, 2), (6, 4))
    bits = d.pick(*{0: [1, 2, 4, 8, 16], 3: [1, 2, 4, 8]}.get(kind, [8, 16]))
    noise, height, width = _noise(d), d.between(1, 5), d.between(1, 9)
    rows = [b"\0" + noise.bytes((width * samples * bits + 7) // 8) for _ in range(height)]
    chunks = [chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, 0))]
    if bits <= 8 and d.flag():
        chunks.append(d.pick(chunk(b"gAMA", struct.pack(">I", 45455)), chunk(b"sRGB", b"\0")))
    if kind == 3:
        chunks.append(chunk(b"PLTE", noise.bytes(3 << bits)))
    if kind < 4 and d.flag():
        first = rows[0][1 : 1 + 2 * samples]
        if bits < 16:
            first = b"".join(bytes([0, byte >> (8 - bits)]) for byte in first[:samples])
        chunks.append(chunk(b"tRNS", noise.bytes(2) if kind == 3 else first))
    chunks += [chunk(b"IDAT", zlib.compress(b"".join(rows))), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def _frames(d: Draw, mode: str) -> tuple[Image.Image, dict[str, Any]]:
    """An image, and the options that add frames in which a part of it changes."""
    frames = [_picture(d).convert(mode)]
    for _ in range(d.pick(0, 0, 2)):
        frames.append(frames[-1].copy())
        frames[-1].paste(_picture(d, 4).convert(mode), (d.between(0, 3), d.between(0, 3)))
    return frames[0], {"save_all": True, "append_images": frames[1:]}


def _gif(d: Draw) -> bytes:
    image, options = _frames(d, "RGB")
    return _saved(image, "GIF", interlace=d.flag(), **options)


def _bmp(d: Draw) -> bytes:
    return _saved(_picture(d).convert(d.pick("L", "RGB", "RGBA")), "BMP")


def _webp(d: Draw) -> bytes:
    image, options = _frames(d, d.pick("RGB", "RGBA"))
    if options["append_images"]:
        image, options = _frames(d, "RGB")
    return _saved(image, "WEBP", lossless=d.flag(), **options)


_WRITERS = {"Jpeg": _jpeg, "Png": _png, "Gif": _gif, "Bmp": _bmp, "WebP": _webp}


def _file(d: Draw, kind: str) -> Edge:
    """A file of this kind or, rarely, of another, or the first half of one."""
    others = [other for other in _WRITERS if other != "WebP" or kind in ("", other)]
    file = _WRITERS[kind if kind and not d.rarely() else d.pick(*others)](d)
    return d.strings(file[: d.pick(0, len(file) // 2)] if d.rarely() else file)


def _channels(d: Draw, *usual: int) -> int:
    return d.pick(1, 2, 4) if d.rarely() else d.pick(*usual)


@cases("DecodeJpeg DecodeAndCropJpeg")
def decode_jpeg(d: Draw) -> list[Edge]:
    file, ratio = _file(d, "Jpeg"), 3 if d.rarely() and d.flag() else d.pick(1, 1, 1, 2, 4, 8)
    operands = [file]
    if "Crop" in d.name:
        contents = file.value.item()
        is_whole = contents.endswith(b"\xff\xd9")
        size = -(-tf.io.extract_jpeg_shape(contents).numpy()[:2] // ratio) if is_whole else [1, 1]
        corner = [d.between(0, length - 1) for length in size]
        extent = [d.between(1, length - start) for length, start in zip(size, corner, strict=True)]
        operands.append(d.operand(np.array(d.nudge(corner + extent), "int32")))
    method = d.pick("", "INTEGER_FAST", "INTEGER_ACCURATE")
    options = {"ratio": ratio, "fancy_upscaling": d.pick(True, True, False), "dct_method": method}
    return d.run(*operands, channels=_channels(d, 0, 3, 3, 1), **options)


@cases("ExtractJpegShape")
def jpeg_shape(d: Draw) -> list[Edge]:
    return d.run(_file(d, "Jpeg"), output_type=d.pick(tf.int32, tf.int64))


@cases("DecodePng")
def decode_png(d: Draw) -> list[Edge]:
    dtype = d.pick(tf.uint8, tf.uint16)
    return d.run(_file(d, "Png"), channels=_channels(d, 0, 1, 3, 4), dtype=dtype)


@cases("DecodeGif")
def decode_gif(d: Draw) -> list[Edge]:
    return d.run(_file(d, "Gif"))


@cases("DecodeBmp DecodeWebP")
def decode_others(d: Draw) -> list[Edge]:
    options = {"dtype": tf.uint8} if d.name == "DecodeWebP" else {}
    return d.run(_file(d, d.name[6:]), channels=_channels(d, 0, 0, 3, 4), **options)


@cases("DecodeImage")
def decode_image(d: Draw) -> list[Edge]:
    options = {
        "dtype": d.pick(tf.uint8, tf.uint8, tf.uint16, tf.float32),
        "expand_animations": d.flag(),
    }
    file = _file(d, "")
    # TensorFlow's kernel fails on only the first frame of an animated WebP file.
    options["expand_animations"] |= b"ANIM" in file.value.item()
    return d.run(file, channels=_channels(d, 0, 3), **options)


@cases("EncodeJpeg EncodeJpegVariableQuality")
def encode_jpeg(d: Draw) -> list[Edge]:
    image = d.operand(_pixels(d, _channels(d, 1, 3, 3)))
    quality = 101 if d.rarely() else d.pick(0, 30, 75, 95, 100)
    if d.name != "EncodeJpeg":
        return d.run(image, d.operand(np.array(quality, "int32")))
    flags = {name: d.flag() for name in ("progressive", "optimize_size", "chroma_downsampling")}
    notes = {
        "density_unit": d.pick("in", "cm"),
        "x_density": 72,
        "xmp_metadata": d.pick("", "<x/>"),
    }
    kind = d.pick("rgb", "grayscale") if d.rarely() else ""
    return d.run(image, quality=quality, format=kind, **flags, **notes)


@cases("EncodePng")
def encode_png(d: Draw) -> list[Edge]:
    """Compressors differ, so the pixels of the last file are compared."""
    dtype, shape = (
        d.pick(tf.uint8, tf.uint16),
        [*d.pick([], [2]), *d.sizes(2), d.between(1, 4) + d.rarely()],
    )
    pixels = _noise(d).integers(0, dtype.max, shape, dtype.as_numpy_dtype)
    file = d.run(d.operand(pixels), compression=10 if d.rarely() else d.pick(-1, 0, 9))[0]
    if file.value.ndim:
        file = d.op("GatherV2", file, d.ints(1), d.ints(0))[0]
    return d.op("DecodePng", file, dtype=dtype)


@cases("DecodeWav")
def decode_wav(d: Draw) -> list[Edge]:
    channels, bits = d.between(1, 3), 8 if d.rarely() else 16
    layout = struct.pack(
        "<HHIIHH", 1 + 2 * d.rarely(), channels, 8000, 16000 * channels, 2 * channels, bits
    )
    chunks = [(b"JUNK", bytes(4))] * d.flag() + [(b"fmt ", layout + bytes(d.pick(0, 2)))]
    chunks += [(b"LIST", bytes(6))] * d.flag() + [
        (b"data", _noise(d).bytes(2 * channels * d.between(0, 6)))
    ]
    body = b"WAVE" + b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks)
    file = b"RIFF" + struct.pack("<I", len(body)) + body
    desired = {"desired_channels": d.pick(-1, -1, 1, 4), "desired_samples": d.pick(-1, -1, 3, 9)}
    return d.run(d.strings(file[: -1 if d.rarely() else None]), **desired)


@cases("EncodeWav")
def encode_wav(d: Draw) -> list[Edge]:
    samples = _noise(d).uniform(-1.2, 1.2, d.sizes(2 - d.rarely())).astype("float32")
    return d.run(d.operand(samples), d.operand(np.array(0 if d.rarely() else 16000, "int32")))


@cases("AudioSpectrogram")
def spectrogram(d: Draw) -> list[Edge]:
    window = {"window_size": 1 if d.rarely() else d.between(2, 40), "stride": d.between(1, 12)}
    samples = d.tensor([d.between(1, 70), d.between(1, 2)], "float32")
    return d.run(samples, magnitude_squared=d.flag(), **window)


@cases("Mfcc")
def mfcc(d: Draw) -> list[Edge]:
    powers = np.abs(d.values([d.between(1, 2), d.between(1, 2), d.pick(2, 17, 65)], "float32"))
    filters = d.pick(1, 6, 40)
    return d.run(
        d.operand(powers),
        d.operand(np.array(d.pick(8000, 16000, 44100), "int32")),
        lower_frequency_limit=5000.0 if d.rarely() else d.pick(0.0, 20.0, 300.0),
        upper_frequency_limit=d.pick(4000.0, 3000.0, 7600.0),
        filterbank_channel_count=filters,
        dct_coefficient_count=d.between(1, min(filters, 13)) + filters * d.rarely(),
    )
