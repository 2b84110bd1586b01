"""The JAX functions that are compared, with their arguments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    arguments: list[Any]
    shapes: str | None = None
    constraints: tuple[str, ...] = ()
    platforms: tuple[str, ...] | None = None
    unstable_targets: tuple[str, ...] = ()


def cases() -> Iterator[Case]:
    yield from _conventions()
    yield from _polymorphic()
    for dtype in ("float32", "float64"):
        yield from _special_functions(dtype)
    for dtype in ("float32", "float64", "complex64", "complex128"):
        yield from _trigonometry(dtype)
        yield from _linear_algebra(dtype)


def _random(*shape: int, dtype: str = "float32") -> Any:
    imaginary = 1j * _rng.standard_normal(shape) if dtype.startswith("complex") else 0
    return (_rng.standard_normal(shape) + imaginary).astype(dtype)


def _conventions() -> Iterator[Case]:
    x, seed = _random(4, 4), np.array([1, 2], np.uint32)
    mesh = Mesh(np.array(jax.devices()[:1]), ("x",))
    rows = PartitionSpec("x")
    yield Case("dropped", lambda a, b, c: {"y": b + 1, "z": (b, 2)}, [x, x[0], seed])
    yield Case("gpu", lambda a: jnp.tanh(a @ a), [x], platforms=("cuda",))
    yield Case("tpu_lu", lambda a: lax.linalg.lu(a), [x], platforms=("tpu",))
    yield Case("tpu_qr", lambda a: jnp.linalg.qr(a), [x], platforms=("tpu",))
    yield Case("gpu_random", lambda k: jax.random.bits(k, (5,)), [seed], platforms=("cuda",))
    yield Case("platforms", jnp.linalg.inv, [x], platforms=("cuda", "cpu", "tpu"))
    yield Case("platforms_batch", jnp.linalg.det, [x[None]], "b, 4, 4", platforms=("cuda", "cpu"))
    constrain = partial(lax.with_sharding_constraint, shardings=NamedSharding(mesh, rows))
    yield Case("sharding", lambda a: constrain(a * 2) + 1, [x])
    yield Case("sharding_batch", lambda a: constrain(a * 2) + 1, [x], "b, 4")
    total = jax.shard_map(lambda a: a + lax.psum(a, "x"), mesh=mesh, in_specs=rows, out_specs=rows)
    yield Case("shard_map", total, [x])
    yield Case("normal", lambda k: jax.random.normal(k, (3, 50)), [seed])
    sizes = np.array([1, 0, 3], np.int32)
    yield Case("ragged_dot", lax.ragged_dot, [x, _random(3, 4, 2), sizes])


def _polymorphic() -> Iterator[Case]:
    def noise(a: Any) -> Any:
        return jax.random.uniform(jax.random.key(1), a.shape) + a

    functions: dict[str, Callable[[Any], Any]] = {
        "reshape": lambda a: a.reshape(-1, 2).sum(0) / a.shape[0],
        "pad": lambda a: jnp.pad(a, ((1, a.shape[0]), (0, 2))),
        "slice": lambda a: a[1::2, : a.shape[1] - 1],
        "roll": lambda a: jnp.roll(a, 2, 0) + jnp.tril(a),
        "scan": lambda a: lax.scan(lambda c, r: (jnp.tanh(c + r), c * r), a[0], a),
        "cond": lambda a: lax.cond(a.sum() > 0, jnp.sin, lambda b: b[::-1], a),
        "while": lambda a: lax.while_loop(lambda b: jnp.abs(b).sum() < 99, lambda b: b * 2, a),
        "cumsum": lambda a: jnp.cumsum(a, 0),
        "window": lambda a: lax.reduce_window(a, 0.0, lax.add, (a.shape[0] - 1, 1), (1, 1), "SAME"),
        "sort": lambda a: jnp.take_along_axis(a, jnp.argsort(a, 0), 0),
        "top_k": lambda a: (lax.top_k(a, 2), lax.top_k(a.T, a.shape[0] - 1)),
        "approx_top_k": lambda a: (lax.approx_max_k(a, 2), lax.approx_min_k(a.T, a.shape[0] - 1)),
        "random": noise,
        "gelu": lambda a: jax.nn.gelu(a, approximate=False) + jnp.arcsinh(a) + lax.lgamma(a),
        "conv": lambda a: lax.conv(a[None, None], jnp.ones((1, 1, 3, 3), a.dtype), (2, 2), "SAME"),
        "gradient": jax.grad(lambda a: jax.nn.logsumexp(a[jnp.array([0, 2, 0])] @ a.T)),
        "solve": lambda a: jnp.linalg.solve(a @ a.T + jnp.eye(a.shape[0], dtype=a.dtype), a),
        "qr": lambda a: jnp.linalg.qr(a[:, :3]),
    }
    for name, function in functions.items():
        yield Case(f"batch_{name}", function, [_random(5, 6)], "a, 2*b", ("a >= 3",))


def _edges(dtype: str) -> Any:
    edges = [0, 1e-20, 1e-3, 0.5, 0.999, 1, 2, 7.5, 9, 30.25, 88.9, 1e20, np.inf, np.nan]
    return np.concatenate([edges, np.negative(edges), 3 * _random(100)]).astype(dtype)


def _special_functions(dtype: str) -> Iterator[Case]:
    x, positive = _edges(dtype), _rng.uniform(0.1, 20, 100).astype(dtype)
    for function in (lax.bessel_i1e, lax.digamma, lax.erf, lax.erfc, lax.erf_inv, lax.lgamma):
        yield Case(f"{function.__name__}_{dtype}", function, [x])
    near_one = (1 - np.logspace(-15 if dtype == "float64" else -7, 0, 60)).astype(dtype)
    yield Case(f"erf_inv_tail_{dtype}", lambda a: lax.erfc(lax.erf_inv(a)), [near_one])
    yield Case(f"zeta_{dtype}", lax.zeta, [positive[::-1] / 3, positive])
    yield Case(f"polygamma_{dtype}", lax.polygamma, [np.floor(positive[::-1] / 4), positive])
    bits = partial(lax.bitcast_convert_type, new_dtype=dtype.replace("float", "int"))
    numbers = x[~np.isnan(x)]
    yield Case(
        f"nextafter_{dtype}", lambda a, b: bits(lax.nextafter(a, b)), [numbers, numbers[::-1]]
    )


def _trigonometry(dtype: str) -> Iterator[Case]:
    x = _edges(dtype) if dtype.startswith("float") else 2 * _random(200, dtype=dtype)
    hyperbolic = (lax.acosh, lax.asinh, lax.atanh, lax.cosh, lax.sinh)
    for function in (lax.acos, lax.asin, lax.atan, lax.square, *hyperbolic):
        yield Case(f"{function.__name__}_{dtype}", function, [x])


def _linear_algebra(dtype: str) -> Iterator[Case]:
    # Singular vectors and eigenvectors are not unique, so what they multiply to is compared.
    def svd(a: Any) -> Any:
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        full = jnp.linalg.svd(a)[0]
        return (u * s[:, None]) @ vh, full @ full.mT.conj(), jnp.linalg.svd(a, compute_uv=False)

    def eigh(a: Any) -> Any:
        values, vectors = jnp.linalg.eigh(a, UPLO="U", symmetrize_input=False)
        return values, jnp.abs(vectors)

    def eig(a: Any) -> Any:
        values, left, right = lax.linalg.eig(a)
        errors = a @ right - right * values[:, None], left.mT.conj() @ a
        left_error = errors[1] - values[..., None] * left.mT.conj()
        return jnp.sort(jnp.abs(values)), errors[0], left_error, jnp.linalg.norm(right, axis=1)

    square, tall = _random(2, 5, 5, dtype=dtype), _random(2, 6, 3, dtype=dtype)
    definite = square @ square.mT.conj() + np.eye(5, dtype=dtype)
    bands = [_random(2, 6, dtype=dtype) for _ in range(3)]
    adjoint_solve = partial(lax.linalg.triangular_solve, transpose_a=True, conjugate_a=True)
    functions: dict[str, tuple[Callable[..., Any], list[Any]]] = {
        "cholesky": (lambda a: jnp.linalg.cholesky(a * jnp.array([[[1]], [[-1]]])), [definite]),
        "lu": (lambda a: (lax.linalg.lu(a), lax.linalg.lu(a.mT)), [tall]),
        "singular": (lax.linalg.lu, [np.ones((4, 4), dtype)]),
        "qr": (lambda a: (jnp.linalg.qr(a, "complete"), jnp.linalg.qr(a.mT)), [tall]),
        "pivoted_qr": (partial(jax.scipy.linalg.qr, pivoting=True), [square]),
        "trsm": (adjoint_solve, [definite, square]),
        "hessenberg": (lax.linalg.hessenberg, [square]),
        "tridiagonal": (
            lambda a: [lax.linalg.tridiagonal(a, lower=x) for x in (True, False)],
            [definite],
        ),
        "gtsv": (lax.linalg.tridiagonal_solve, [*bands, tall]),
        "svd": (lambda a: (svd(a), svd(a.mT)), [tall]),
        "eigh": (eigh, [definite]),
        "eig": (eig, [square]),
    }
    pivoted = tuple(f"lapack_{letter}geqp3_ffi" for letter in "sdcz")
    for name, (function, arguments) in functions.items():
        yield Case(f"{name}_{dtype}", function, arguments, unstable_targets=pivoted)
