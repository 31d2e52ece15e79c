"""Kernel matrices and the median rule, by their definitions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernalign._errors import InvalidInputError, NumericalError
from kernalign._kernels import (
    RBF,
    Cosine,
    Delta,
    Distance,
    Kernel,
    KernelLike,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    as_kernel,
)

Floats = NDArray[np.float64]
RowNorms = Callable[[Floats], Floats]

MEDIAN_ROWS = 1000
LABEL_TOLERANCE = 1e-10


def median_bandwidth(x: ArrayLike) -> float:
    """The median of the non-zero Euclidean distances between the rows of ``x``."""
    median = _median_distance(as_samples(x), _l2_norms)
    if median is None:
        raise NumericalError("all rows of x are equal, so it has no median; give a bandwidth")
    return median


def kernel_matrix(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    kernel: KernelLike = "rbf",
    progress: bool | None = None,
) -> Floats:
    """K[i, j] = kernel(x[i], y[j]). ``y`` defaults to ``x``, and a median comes from it."""
    y = x if y is None else y
    kernel = kernel_for(x, kernel)
    if isinstance(kernel, Delta):
        rows, others = _as_table(x), _as_table(y)
        return np.array([(others == row).all(axis=1) for row in rows], dtype=np.float64)
    return _numeric_kernel_matrix(as_samples(x), as_samples(y), kernel)


def from_labels(labels: ArrayLike) -> Floats:
    """+1 for the same class and -1 otherwise. Floats closer than 1e-10 chain into one class."""
    values = np.asarray(labels)
    distinct, classes = np.unique(values, return_inverse=True)
    if values.dtype.kind == "f":
        starts_class = np.diff(distinct.astype(np.float64), prepend=-np.inf) >= LABEL_TOLERANCE
        classes = np.cumsum(starts_class, dtype=np.intp)[classes]
    return np.where(classes[:, None] == classes, 1.0, -1.0)


def kernel_for(x: ArrayLike, kernel: KernelLike) -> Kernel:
    """The kernel asked for, except that strings and categoricals always get ``Delta``."""
    categorical = str(getattr(x, "dtype", "")) == "category"
    values = np.asarray(x)
    strings = values.dtype.kind in "OSTU" and isinstance(values.flat[0], str | bytes)
    return Delta() if categorical or strings else as_kernel(kernel)


def as_samples(x: ArrayLike) -> Floats:
    """One float64 row per sample."""
    return _as_table(x).astype(np.float64)


def split_exponent(values: Floats) -> tuple[Floats, int]:
    """(m, e) with values = m·2ᵉ exactly and |m| < 1, so that products of m stay in range."""
    exponent = math.frexp(np.abs(values).max())[1]
    return np.ldexp(values, -exponent), exponent


def euclidean_distances(x: Floats, y: Floats) -> Floats:
    """‖x[i] - y[j]‖, from differences."""
    return _distances(x, y, _l2_norms)


def unit_rows(x: Floats) -> Floats:
    """Each row divided by its length; a zero row stays zero."""
    lengths = _l2_norms(x)[:, None]
    return x / np.where(lengths > 0, lengths, 1.0)


def _numeric_kernel_matrix(x: Floats, y: Floats, kernel: Kernel) -> Floats:
    if isinstance(kernel, RBF):
        return np.exp(-(_distances_in_bandwidths(x, y, kernel) ** 2) / 2)
    if isinstance(kernel, Laplacian):
        return np.exp(-_distances_in_bandwidths(x, y, kernel))
    if isinstance(kernel, Matern):
        s = math.sqrt(2 * kernel.nu) * _distances_in_bandwidths(x, y, kernel)
        s = np.minimum(s, 1e3)  # The value is 0 by then; farther out it would be ∞ times 0.
        factor = {0.5: np.ones_like(s), 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[kernel.nu]
        return np.asarray(factor * np.exp(-s))
    if isinstance(kernel, Linear):
        return x @ y.T
    if isinstance(kernel, Cosine):
        return unit_rows(x) @ unit_rows(y).T
    if isinstance(kernel, Polynomial):
        return (kernel.scale * (x @ y.T) + kernel.offset) ** kernel.degree
    if isinstance(kernel, Distance):
        return (_l2_norms(x)[:, None] + _l2_norms(y) - euclidean_distances(x, y)) / 2
    raise InvalidInputError(f"the reference does not define {kernel!r}; use a built-in kernel")


def _distances_in_bandwidths(x: Floats, y: Floats, kernel: RBF | Laplacian | Matern) -> Floats:
    widths = bandwidths(y, kernel)
    return _distances(x, y, lambda differences: _norms_of(kernel)(differences / widths))


def _norms_of(kernel: Kernel) -> RowNorms:
    return _l1_norms if isinstance(kernel, Laplacian) else _l2_norms


def bandwidths(y: Floats, kernel: RBF | Laplacian | Matern) -> Floats:
    """σ as numbers, with a median taken from ``y``."""
    bandwidth: Any = kernel.bandwidth
    if isinstance(kernel, RBF) and kernel.gamma is not None:
        bandwidth = 1 / math.sqrt(2 * kernel.gamma)
    elif bandwidth == "median":
        # Without a median all distances within y are 0, and any bandwidth gives ones.
        bandwidth = _median_distance(y, _norms_of(kernel)) or math.inf
    return np.asarray(bandwidth, dtype=np.float64)


def _median_distance(x: Floats, norms: RowNorms) -> float | None:
    rows = x[_spread_rows(len(x))] if len(x) > MEDIAN_ROWS and x.shape[1] > 1 else x
    distances = np.triu(_distances(rows, rows, norms))
    if not distances.any():
        distances = norms(x - rows[0])
    return float(np.median(distances[distances > 0])) if distances.any() else None


def _spread_rows(n: int) -> list[int]:
    """One row from each of 1,000 equal stretches, at an offset that no periodic data follows."""
    starts = [i * n // MEDIAN_ROWS for i in range(MEDIAN_ROWS + 1)]
    return [
        starts[i] + (i * 2654435761 % 2**32) * (starts[i + 1] - starts[i]) // 2**32
        for i in range(MEDIAN_ROWS)
    ]


def _distances(x: Floats, y: Floats, norms: RowNorms) -> Floats:
    return np.array([norms(y - row) for row in x])


def _l1_norms(rows: Floats) -> Floats:
    return np.asarray(np.abs(rows).sum(axis=1))


def _l2_norms(rows: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    # Where squares may have overflowed or underflowed, use hypot, which is safe but slow.
    unsafe = (norms < 1e-140) | (norms > 1e140)
    norms[unsafe] = np.hypot.reduce(rows[unsafe], axis=1, initial=0.0)
    return norms


def _as_table(x: ArrayLike) -> NDArray[Any]:
    values = np.asarray(x)
    return values.reshape(len(values), -1)
