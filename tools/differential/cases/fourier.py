"""Fourier transforms."""

from tools.differential.draw import Draw, cases
from tools.differential.graph import Edge


def _axes(d: Draw) -> int:
    return int(d.name[-2]) if d.name.endswith("D") else 1


def _lengths(d: Draw) -> list[int]:
    # TensorFlow aborts on a real transform of length 0.
    return [d.between(1, {1: 40, 2: 7, 3: 4}[_axes(d)]) for _ in range(_axes(d))]


def _with_batch(d: Draw, read: list[int]) -> list[int]:
    sizes = d.like([size + d.pick(0, 0, 2) for size in read])
    return d.shape(0, 1) + [max(size, 1) for size in sizes]


@cases("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D")
def complex_transform(d: Draw) -> list[Edge]:
    shape = (d.shape(0, 2) + _lengths(d))[d.rarely() :]
    return d.run(d.tensor(shape, d.dtype("Tcomplex")))


@cases("RFFT RFFT2D RFFT3D")
def real_transform(d: Draw) -> list[Edge]:
    real, spectrum = d.pick(("float32", "complex64"), ("float64", "complex128"))
    lengths = _lengths(d)
    shape = _with_batch(d, lengths)
    return d.run(d.tensor(shape, real), d.ints(lengths, "int32"), Tcomplex=spectrum)


@cases("IRFFT IRFFT2D IRFFT3D")
def inverse_real_transform(d: Draw) -> list[Edge]:
    real, spectrum = d.pick(("float32", "complex64"), ("float64", "complex128"))
    lengths = _lengths(d)
    read = [*lengths[:-1], lengths[-1] // 2 + 1]
    shape = _with_batch(d, read)
    return d.run(d.tensor(shape, spectrum), d.ints(lengths, "int32"), Treal=real)
