"""The fastest ways we know to do each job with NumPy, SciPy and scikit-learn.

They skip input checks and guards against cancellation, so they are rivals and not oracles.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.preprocessing import KernelCenterer

Array = NDArray[Any]
Pairwise = Callable[[Array, Array], Array]

TILE = 512


def scaled_squared_distances(x: Array, y: Array, factor: float) -> Array:
    """factor·‖x - y‖² from one product: the squared norms are appended as two more columns."""
    x_squares, y_squares = (np.einsum("ij,ij->i", z, z) for z in (x, y))
    left = np.column_stack([-2 * x, x_squares, np.ones_like(x_squares)])
    right = np.column_stack([y, np.ones_like(y_squares), y_squares])
    left *= factor
    return left @ right.T


def rbf(x: Array, y: Array, gamma: float) -> Array:
    exponents = scaled_squared_distances(x, y, -gamma)
    return np.exp(exponents, out=exponents)


def laplacian(x: Array, y: Array, bandwidth: float) -> Array:
    exponents = cdist(x, y, "cityblock")
    exponents *= -1 / bandwidth
    return np.exp(exponents, out=exponents)


def matern(x: Array, y: Array, bandwidth: float) -> Array:
    """ν = 2.5."""
    s = _scaled_distances(x, y, 5 / bandwidth**2)
    values = s * (1 / 3)
    values += 1
    values *= s
    values += 1
    values *= np.exp(np.negative(s, out=s), out=s)
    return values


def linear(x: Array, y: Array) -> Array:
    # For x @ x.T NumPy fills one triangle and mirrors it, which is slower at few columns.
    return x @ y.T.copy()


def cosine(x: Array, y: Array) -> Array:
    return linear(unit_rows(x), unit_rows(y))


def quadratic(x: Array, y: Array) -> Array:
    values = linear(x, y)
    values += 1
    return np.square(values, out=values)


def distance(x: Array, y: Array) -> Array:
    values = _scaled_distances(x, y, 0.25)
    np.subtract(np.linalg.norm(x, axis=1, keepdims=True) / 2, values, out=values)
    values += np.linalg.norm(y, axis=1) / 2
    return values


def delta(x: Array, y: Array) -> Array:
    return np.equal.outer(x, y).astype(np.float64)


def unit_rows(x: Array) -> Array:
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def median_distance(x: Array) -> float:
    return float(np.median(pdist(x), overwrite_input=True))


def sampled_median(x: Array, cityblock: bool = False) -> float:
    """Of the non-zero distances within 1,000 evenly spread rows."""
    x = x[np.linspace(0, len(x) - 1, 1000, dtype=int)] if len(x) > 1000 else x
    if cityblock or len(x) * x.shape[1] < 2000 or x.shape[1] < 12:
        distances = pdist(x, "cityblock" if cityblock else "sqeuclidean")
    else:
        products = x @ x.T
        halves = products.diagonal() / 2
        products -= halves
        products -= halves[:, None]
        distances = -2 * squareform(products, checks=False)
    zeros = len(distances) - np.count_nonzero(distances)
    middle = (len(distances) + zeros) // 2
    distances.partition(middle)
    upper = distances[middle]
    lower = upper if (len(distances) - zeros) % 2 else distances[:middle].max()
    power = 1 if cityblock else 0.5
    return (float(lower) ** power + float(upper) ** power) / 2


def matrix_cka(k: Array, l: Array) -> float:
    """From uncentred sums, so that no centred copy is made."""
    ones = np.ones(len(k), dtype=k.dtype)
    return _cka_from_moments(_inner_products(k, l), k @ ones, l @ ones)


def label_kta(k: Array, labels: Array) -> float:
    """From the sums by class, so that no target matrix is made."""
    classes, flat = one_hot(labels).astype(k.dtype), k.ravel("K")
    sums = k @ classes
    return float(2 * np.vdot(sums, classes) - sums.sum()) / len(k) / float(flat @ flat) ** 0.5


def centred(k: Array) -> Array:
    result = k - k.mean(axis=0)
    result -= result.mean(axis=1, keepdims=True)
    return result


def tiled_cka(x: Array, y: Array, kernel_x: Pairwise, kernel_y: Pairwise) -> float:
    """Visits the tiles of one triangle, and never holds an n × n matrix."""
    bands = [slice(start, start + TILE) for start in range(0, len(x), TILE)]
    products, k_sums, l_sums = np.zeros(3), np.zeros(len(x)), np.zeros(len(x))
    ones = np.ones(TILE, dtype=x.dtype)
    for rows, columns in combinations_with_replacement(bands, 2):
        k, l = kernel_x(x[rows], x[columns]), kernel_y(y[rows], y[columns])
        mirrored = rows != columns
        products += (1 + mirrored) * _inner_products(k, l)
        for tile, sums in (k, k_sums), (l, l_sums):
            sums[rows] += tile @ ones[: tile.shape[1]]
            if mirrored:
                sums[columns] += ones[: len(tile)] @ tile
    return _cka_from_moments(products, k_sums, l_sums)


def feature_cka(x: Array, y: Array) -> float:
    """Linear CKA from the covariances of the columns."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    xy, xx, yy = (np.linalg.norm(left.T @ right) for left, right in ((x, y), (x, x), (y, y)))
    return float((xy / xx) * (xy / yy))


def feature_stderr(x: Array, y: Array) -> float:
    """The standard error of linear CKA, from each row's share of the three inner products."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return _stderr(*(np.einsum("ij,ij->i", a @ (a.T @ b), b) for a, b in ((x, y), (x, x), (y, y))))


def matrix_stderr(k: Array, l: Array) -> float:
    k, l = centred(k), centred(l)
    return _stderr(*(np.einsum("ij,ij->i", a, b) for a, b in ((k, l), (k, k), (l, l))))


def tiled_mmd(x: Array, y: Array, kernel: Pairwise) -> float:
    """Biased MMD², from the tiles of one triangle of the pooled rows."""
    rows, sizes = np.concatenate([x, y]), [len(x), len(y)]
    signs = np.repeat([1 / len(x), -1 / len(y)], sizes).astype(x.dtype)
    bands = [slice(start, start + TILE) for start in range(0, len(rows), TILE)]
    return sum(
        (1 + (a != b)) * float(signs[a] @ kernel(rows[a], rows[b]) @ signs[b])
        for a, b in combinations_with_replacement(bands, 2)
    )


def contingency_cka(a: Array, b: Array, permutations: int = 0) -> float:
    """Of two columns of class numbers. As a test does, it also tabulates some shuffles."""
    rng, a_counts, b_counts = np.random.default_rng(0), np.bincount(a), np.bincount(b)
    expected, cells = np.outer(a_counts, b_counts).ravel() / len(a), a * len(b_counts)
    orders = (rng.permutation(b) if draw else b for draw in range(1 + permutations))
    sums = [
        np.square(np.bincount(cells + z, minlength=expected.size) - expected).sum() for z in orders
    ]
    own = (np.linalg.norm(np.diag(c) - np.outer(c, c) / len(a)) for c in (a_counts, b_counts))
    return float(sums[0] / np.prod(list(own)))


def one_hot(labels: Array) -> Array:
    return delta(labels, np.unique(labels))


def sklearn_cka(k: Array, l: Array) -> float:
    kl, kk, ll = _inner_products(*(KernelCenterer().fit_transform(each) for each in (k, l)))
    return float(kl / np.sqrt(kk * ll))


def _scaled_distances(x: Array, y: Array, squared_factor: float) -> Array:
    squares = scaled_squared_distances(x, y, squared_factor)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _stderr(kl: Array, kk: Array, ll: Array) -> float:
    influence = 2 * kl - kl.sum() * (kk / kk.sum() + ll / ll.sum())
    return float(np.linalg.norm(influence) / np.sqrt(kk.sum()) / np.sqrt(ll.sum()))


def _inner_products(k: Array, l: Array) -> Array:
    return np.array([np.vdot(k, l), np.vdot(k, k), np.vdot(l, l)], dtype=np.float64)


def _cka_from_moments(products: Array, k_sums: Array, l_sums: Array) -> float:
    n = len(k_sums)
    k_total, l_total = float(k_sums.sum()), float(l_sums.sum())
    kl, kk, ll = products.tolist()
    kl += (k_total * l_total / n - 2 * float(k_sums @ l_sums)) / n
    kk += (k_total * k_total / n - 2 * float(k_sums @ k_sums)) / n
    ll += (l_total * l_total / n - 2 * float(l_sums @ l_sums)) / n
    return kl / (kk * ll) ** 0.5
