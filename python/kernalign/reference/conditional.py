"""The test of independence given other columns, from whole kernel matrices."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kernalign._independence.result import HSICTestResult
from kernalign._kernels import (
    RBF,
    Auto,
    Distance,
    Kernel,
    KernelLike,
    Laplacian,
    Matern,
    Mixed,
    as_kernel,
)
from kernalign.reference.columns import Column, columns_of
from kernalign.reference.confounders import Models, models, refined, scores_of, splines, spread
from kernalign.reference.detail import Detail, axes_of
from kernalign.reference.kernels import (
    MAX_LEVELS,
    Floats,
    bandwidths,
    kernel_for,
    kernel_matrix,
    mixed_bandwidths,
    mixed_matrix,
)


class Side(NamedTuple):
    features: Floats
    """The leading eigenvectors of the residual kernel matrix, times the roots of their values."""
    error: float
    kernel: Kernel
    free: Floats
    """One minus the leverage of each row."""
    needs_spare: bool


class Fit(NamedTuple):
    residuals: Floats
    """Studentised."""
    fitted: Floats
    indices: list[Floats]
    needs_spare: bool


def conditional_test(
    pair: tuple[Any, Any], given: list[Column], kernels: Any, unbiased: bool
) -> HSICTestResult:
    """The test of two variables of samples, given columns that all vary."""
    usual = models(given)
    modifiers, set_weights = _modifiers(usual.bases)
    x, y = (_refined_side(v, k or "auto", usual, given) for v, k in zip(pair, kernels, strict=True))
    f, g = x.features, y.features
    free, freedom = np.maximum(x.free, y.free), min(x.free.sum(), y.free.sum())
    while f.shape[1] * g.shape[1] > 256:
        most = max(f.shape[1], g.shape[1]) - 1
        f, g = f[:, :most], g[:, :most]
    statistic, cka, pvalue = 0.0, 0.0, 1.0
    if f.size and g.size:
        products = _products(f, g, modifiers)[free > 1e-4]
        squares = np.sum(products.sum(axis=0) ** 2)
        inflated = products / np.sqrt(free[free > 1e-4, None])
        moments = inflated.T @ inflated
        statistic = (squares - unbiased * np.trace(moments)) / freedom**2
        own = [
            np.linalg.norm(_products(s.features, s.features, modifiers).sum(axis=0)) / s.free.sum()
            for s in (x, y)
        ]
        cka = min(statistic / (own[0] * own[1]), 1.0)
        # Each variance is raised towards that of independent factors, by up to four large products.
        second, fourth = (
            freedom
            / x.free.sum()
            / y.free.sum()
            * np.outer(np.sum(f**k, axis=0), np.sum(g**k, axis=0))
            for k in (2, 4)
        )
        gaps = second - np.diag(moments)[: second.size].reshape(second.shape)
        plain = np.clip(gaps, 0, 4 * fourth / second)
        raised = np.r_[plain.ravel(), np.outer(plain[:2, :2], set_weights).ravel()]
        weights = np.linalg.eigvalsh(moments + np.diag(raised))
        # The variance under random signs of the rows lacks the product of each row with itself.
        lacking = min(np.sum(np.sum(inflated**2, axis=1) ** 2) / np.sum(weights**2), 0.25)
        excess = (squares - weights.sum()) / math.sqrt(1 - lacking)
        pvalue = saddlepoint_tail(weights, weights.sum() + excess)
    kept = [np.sum(v**2) / np.sum(s.features**2) if v.size else 1 for v, s in ((f, x), (g, y))]
    return HSICTestResult(
        statistic=float(statistic),
        cka=float(cka),
        pvalue=pvalue,
        null_distribution=None,
        method="nystrom",
        null="spectral",
        unbiased=unbiased,
        kernels=(x.kernel, y.kernel),
        ranks=(f.shape[1], g.shape[1]),
        n_samples=len(free),
        error=(1 - (1 - x.error) * kept[0], 1 - (1 - y.error) * kept[1]),
    )


def saddlepoint_tail(weights: Floats, statistic: float) -> float:
    """P(Σ wχ² ≥ statistic), by the formula of Kuonen (1999)."""
    if statistic <= 0:
        return 1.0
    weights, statistic = weights[weights > 0] / weights.max(), statistic / weights.max()
    low, high = -len(weights) / statistic, 0.5
    for _ in range(200):
        t = (low + high) / 2
        low, high = (t, high) if np.sum(weights / (1 - 2 * weights * t)) < statistic else (low, t)
    w = math.copysign(math.sqrt(2 * t * statistic + np.log1p(-2 * weights * t).sum()), t)
    v = t * math.sqrt(2 * np.sum((weights / (1 - 2 * weights * t)) ** 2))
    return math.erfc((w + math.log(v / w) / w) / math.sqrt(2)) / 2


def _modifiers(bases: list[Floats]) -> tuple[Floats, list[float]]:
    """The linear and quadratic terms, if few, with far rows drawn in; and their weights."""
    n, linear = bases[0].shape
    found, weights = [np.zeros((n, 0))], []
    for q, start, most, weight in (bases[0], 1, 20, 0.4), (bases[1], linear, 14, 0.2):
        if start < q.shape[1] <= most + 1:
            w = q[:, start:]
            w = w / np.sqrt(w.shape[1] / n + np.sum(w**2, axis=1, keepdims=True))
            weights += [weight / math.sqrt(w.shape[1])] * w.shape[1]
            found.append(w * np.sqrt(weights[-1] / np.mean(w**2)))
    return np.hstack(found), weights


def _products(f: Floats, g: Floats, modifiers: Floats) -> Floats:
    plain = np.einsum("ia,ib->iab", f, g)
    modified = np.einsum("ia,ib,ic->iabc", f[:, :2], g[:, :2], modifiers)
    return np.hstack([plain.reshape(len(f), -1), modified.reshape(len(f), -1)])


def _regress(values: Floats, nested: Models, width: int) -> Fit:
    """The regression of a column, as it is or warped, in the best model."""
    scores, n, bases = scores_of(values), len(values), nested.bases
    targets = [(scores.standard, 0.0)]
    targets += [] if scores.log_jacobian is None else [(scores.warped, scores.log_jacobian)]

    choices = []
    for target, log_jacobian in targets:
        terms = np.array([q.shape[1] for q in bases])
        left = np.array([np.sum((target - q @ (q.T @ target)) ** 2) for q in bases])
        left = np.maximum(left, 1e-13 * np.sum(target**2) + 1e-300)
        added, unused = terms[5] - terms[4], n - terms[5]
        by_chance = added + 2.5 * math.sqrt(2 * added * (1 + added / unused))
        needs_spare = bool(left[4] - left[5] > by_chance * left[5] / unused)
        losses = n * np.log(left / (n - terms)) + terms - 2 * log_jacobian
        choices += [(losses[k], target, bases[k], needs_spare) for k in range(5 + needs_spare)]
    _, target, q, needs_spare = min(choices, key=lambda choice: choice[0])
    fitted, free = q @ (q.T @ target), 1 - np.sum(q**2, axis=1)
    residuals = (target - fitted) * (free > 1e-4) / np.sqrt(np.maximum(free, 1e-4))
    residuals *= np.linalg.norm(residuals) > 1e-9 * np.linalg.norm(target)
    indices = [fitted] * (q is not bases[0] or nested.has_band)
    indices += [bases[0] @ (bases[0].T @ target)] * (width > 1)
    indices = [np.round(index * 2**30) for index in indices]
    return Fit(scores.unit * residuals, scores.unit * fitted, indices, needs_spare)


def _is_step_function(codes: Any, given: list[Column]) -> bool:
    """Whether cuts of one confounder separate the values of a variable."""
    for z in (values for values, kind in given if kind != "category"):
        ends = np.array(sorted((z[codes == c].min(), z[codes == c].max()) for c in set(codes)))
        if 2 * len(ends) <= len(codes) and (ends[:-1, 1] < ends[1:, 0]).all():
            return True
    return False


def _refined_side(x: Any, kernel: KernelLike, usual: Models, given: list[Column]) -> Side:
    """With further terms, for as long as the default kernel's residuals show a pattern along z."""
    probe = "auto" if hasattr(as_kernel(kernel), "bandwidth") else kernel
    detail, nested, side = Detail(axes_of(given)), usual, _side(x, probe, usual, given)
    count = 5 + side.needs_spare
    for _ in range(12):
        if not detail.extend(side.features, round(side.free.sum())):
            break
        nested = refined(usual, count, *detail.terms())
        side = _side(x, probe, nested, given)
    return side if probe is kernel else _side(x, kernel, nested, given)


def _side(x: Any, kernel: KernelLike, nested: Models, given: list[Column]) -> Side:
    columns, spare = columns_of(x), False
    q = nested.bases[4]
    n, asked = len(q), as_kernel(kernel)
    knots = min(int(n**0.25), 8)
    has_indices = len(columns) <= min(4, (n - q.shape[1]) / (5 * (knots + 4)))
    replaces = isinstance(asked, Auto | Mixed | RBF | Laplacian | Matern | Distance)
    bare, restored, indices, is_determined = list(columns), list(columns), [], True
    for j, (values, kind) in enumerate(columns):
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if kind == "category" and len(counts) > 2:
            is_determined &= _is_step_function(codes, given)
            continue
        residuals, fitted, own, needs_spare = _regress(
            codes.astype(float) if kind == "category" else values, nested, len(given)
        )
        is_single = getattr(x, "dtype", None) == np.float32
        if (is_single and np.linalg.norm(residuals) <= 1e-6 * np.linalg.norm(fitted)) or (
            len(counts) <= MAX_LEVELS and _is_step_function(codes, given)
        ):
            residuals = np.zeros(n)
        is_determined &= not residuals.any()
        spare |= needs_spare
        for index in own if has_indices and residuals.any() else []:
            indices += splines(index, knots) if len(np.unique(index)) > MAX_LEVELS else []
        is_measured = len(counts) > MAX_LEVELS and counts.max() <= 2 / 3 * n
        if replaces and (is_measured or not residuals.any()):
            share = min(1.5 * spread(residuals) / (spread(fitted) or 1e-300), 1)
            bare[j], restored[j] = Column(residuals, kind), Column(residuals + share * fitted, kind)
    q = nested.bases[4 + spare]
    free = 1 - np.sum(q**2, axis=1)
    if is_determined:
        return Side(np.zeros((n, 0)), 0.0, asked, free, spare)
    if all(a is b for a, b in zip(bare, columns, strict=True)):
        used, k = kernel_for(x, asked), kernel_matrix(x, kernel=asked)
    else:
        used, k = _mean_kernel(
            [restored, bare] if has_indices and len(bare) == 1 else [bare], asked
        )
    rest = np.eye(n) - q @ q.T
    if indices:
        further = rest @ np.transpose(indices)
        ridged = further.T @ further + 1e-6 * np.diag(np.sum(np.square(indices), axis=1))
        rest -= further @ np.linalg.solve(ridged, further.T)
    variances, vectors = (each[..., ::-1] for each in np.linalg.eigh(rest @ k @ rest))
    variances = variances[variances > 1e-11 * np.trace(k)]
    if not variances.size:
        return Side(np.zeros((n, 0)), 0.0, used, free, spare)
    shares = np.cumsum(variances) / variances.sum()
    count = min(int(np.searchsorted(shares, 0.99)) + 1, 32 if len(columns) == 1 else 64)
    features = vectors[:, :count] * np.sqrt(variances[:count])
    return Side(features, 1 - shares[count - 1], used, free, spare)


def _mean_kernel(views: list[list[Column]], kernel: Kernel) -> tuple[Kernel, Floats]:
    """The kernel with the bandwidth of the first view, and the mean of its matrices."""
    if isinstance(kernel, Auto | Mixed):
        fixed = isinstance(getattr(kernel, "bandwidth", "median"), float | tuple)
        mixed = kernel if fixed else Mixed(tuple(mixed_bandwidths(views[0])))
        assert isinstance(mixed, Mixed)
        return mixed, np.mean([mixed_matrix(view, view, mixed) for view in views], axis=0)
    arrays = [np.transpose([column.values for column in view]) for view in views]
    if isinstance(kernel, RBF | Laplacian | Matern) and getattr(kernel, "gamma", None) is None:
        kernel = replace(kernel, bandwidth=tuple(np.ravel(bandwidths(arrays[0], kernel))))
    return kernel, np.mean([kernel_matrix(each, kernel=kernel) for each in arrays], axis=0)
