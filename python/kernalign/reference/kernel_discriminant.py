"""Kernel discriminant analysis, by whole matrices and by refitting."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernalign.reference.kernels import Floats, as_samples


def leave_one_out_errors(features: ArrayLike, y: ArrayLike, ridges: Sequence[float]) -> Floats:
    """For each ridge, the squared error of the class indicators as a share of their variance."""
    x, labels = as_samples(features), np.asarray(y)
    indicators, errors = 1.0 * (labels[:, None] == np.unique(labels)), np.zeros(len(ridges))
    penalty = len(x) * x.var(axis=0).sum() * np.eye(x.shape[1])
    for row, others in enumerate(~np.eye(len(x), dtype=bool)):
        mean, shares = x[others].mean(axis=0), indicators[others].mean(axis=0)
        centred = x[others] - mean
        for place, ridge in enumerate(ridges):
            scatter = centred.T @ centred + ridge * penalty
            slopes = np.linalg.solve(scatter, centred.T @ indicators[others])
            errors[place] += np.sum((shares + (x[row] - mean) @ slopes - indicators[row]) ** 2)
    return np.asarray(errors / (len(x) * indicators.var(axis=0).sum()))


def kernel_discriminant_scores(
    k: Floats, y: ArrayLike, new: Floats, shrinkage: float, priors: ArrayLike | None = None
) -> Floats:
    """The log-probabilities of new rows, before any temperature, and with every row a landmark.

    `k` is the kernel matrix of the training rows, and `new` holds the values against those.
    """
    basis, codes = _basis(k), np.unique(np.asarray(y), return_inverse=True)[1]
    x = k @ basis
    return _log_probabilities(x, codes, new @ basis, shrinkage, x.var(axis=0).sum(), priors)


def best_temperature(
    k: Floats, y: ArrayLike, shrinkage: float, priors: ArrayLike | None = None
) -> float:
    """The power of 2^¼ whose tempered probabilities suit the rows of three held-out folds best."""
    x, (_, firsts, codes) = k @ _basis(k), np.unique(np.asarray(y), True, True)
    shares = np.bincount(codes) if priors is None else np.asarray(priors)
    folds, logs = np.empty(len(x), int), np.empty((len(x), len(shares)))
    folds[np.argsort(codes, kind="stable")] = np.arange(len(x)) % 3
    folds[firsts] = -1
    for out in folds == np.arange(3)[:, None]:
        variance = x.var(axis=0).sum()
        logs[out] = _log_probabilities(x[~out], codes[~out], x[out], shrinkage, variance, shares)
    logs, codes = logs[folds >= 0][:, shares > 0], codes[folds >= 0]
    doubt = 1 / (len(codes) + 2)
    targets = (1 - doubt) * (codes[:, None] == np.flatnonzero(shares)) + doubt / logs.shape[1]
    targets *= (shares[codes] / np.bincount(codes)[codes])[:, None]
    temperatures = 2 ** np.arange(0, 12, 0.25)
    return float(max(temperatures, key=lambda each: np.sum(targets * _log_softmax(logs / each))))


def _basis(k: Floats) -> Floats:
    """What turns kernel values into features."""
    values, vectors = np.linalg.eigh(k)
    kept = values > 1e-13 * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


def _log_probabilities(
    x: Floats,
    codes: NDArray[np.intp],
    new: Floats,
    shrinkage: float,
    variance: float,
    priors: ArrayLike | None,
) -> Floats:
    means = np.array([x[codes == code].mean(axis=0) for code in range(codes.max() + 1)])
    within = x - means[codes]
    covariance = (1 - shrinkage) * within.T @ within / len(x)
    covariance += shrinkage * variance * np.eye(x.shape[1])
    weights = np.linalg.solve(covariance, means.T)
    scores = new @ weights - np.sum(means.T * weights, axis=0) / 2
    with np.errstate(divide="ignore"):
        scores += np.log(np.bincount(codes) if priors is None else np.asarray(priors))
    return _log_softmax(scores)


def _log_softmax(scores: Floats) -> Floats:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
