"""Comparisons of samples, by their definitions."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import narwhals as nw
import numpy as np

from kernalign._kernels import Delta, Kernel, KernelLike, Mixed, Ordinal, is_adaptive
from kernalign._samples.result import MMDTestResult
from kernalign.reference.columns import columns_of, complete_rows
from kernalign.reference.independence import TIE_TOLERANCE, _represent, _rows, hsic_test
from kernalign.reference.kernels import Floats, center, kernel_for, kernel_matrix
from kernalign.reference.scores import _u_center


def mmd(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike = "rbf",
    unbiased: bool = True,
    progress: bool | None = None,
) -> float:
    """The mean of the kernel within x, plus that within y, less twice that between them."""
    rows, labels = _join_lone(pooled([x, y]), kernel), np.repeat([0, 1], [len(x), len(y)])
    k = kernel_matrix(rows, kernel=kernel) * _weight(kernel_for(rows, kernel), len(labels))
    return float(pairwise_mmd(k, labels, unbiased)[0, 1])


def mmd_test(
    *samples: Any,
    kernel: KernelLike | None = None,
    method: str = "auto",
    rank: int | None = None,
    null: str = "auto",
    n_permutations: int | None = None,
    unbiased: bool | None = None,
    groups: Any = None,
    clusters: Any = None,
    nan_policy: str = "raise",
    max_memory: float = 4 * 2**30,
    rng: Any = None,
    progress: bool | None = None,
) -> MMDTestResult:
    """The test of the pooled rows against their samples, in the units of MMD²."""
    sizes, rows = tuple(map(len, samples)), pooled(samples)
    labels, kept = np.repeat(range(len(sizes)), sizes), complete_rows(rows)
    scheme = {"groups": groups} if clusters is None else {"clusters": clusters}
    for name, given in list(scheme.items()):
        if given is not None:
            given = np.concatenate(given) if len(given) == len(sizes) else np.asarray(given)
            kept &= complete_rows(given)
            scheme[name] = given[kept]
    rows, labels, generator = _rows(rows, kept), labels[kept], np.random.default_rng(rng)
    method, n, least = (
        "exact" if method == "auto" else method,
        len(labels),
        min(np.bincount(labels)),
    )
    adaptive = is_adaptive(kernel)
    rows = _join_lone(rows, "auto" if adaptive or kernel is None else kernel)
    k, used, rank = _represent(rows, None if adaptive else kernel, rank, method, generator)
    if unbiased is None and least <= min(5, max(n // 5, 1)):
        unbiased = False
    is_lone = len(sizes) == 2 and least == 1
    needs_rows = adaptive or groups is not None
    test = hsic_test(
        rows if needs_rows else k,
        labels,
        kernel=(kernel or "auto" if needs_rows else "precomputed", Delta(balanced=True)),
        null="permutation" if is_lone else null,
        n_permutations=n_permutations,
        unbiased=unbiased,
        rng=generator,
        **scheme,
    )
    if adaptive:
        used = test.kernels[0]
        k = kernel_matrix(rows, kernel=used)
    assert not isinstance(used, str)
    k = k * _weight(used, n)
    statistic, pvalue = mean_mmd(k, labels, test.unbiased), test.pvalue
    values = test.null_distribution
    if is_lone and n_permutations is None and groups is None and clusters is None and not adaptive:
        values = np.diag(center(k)) * (n / (n - 1)) ** 2
        pvalue = float(np.mean(values >= statistic - TIE_TOLERANCE * values.max()))
        values = np.delete(values, 0 if labels[1] else -1)
    elif values is not None:
        # Under the delta kernel of the samples, every pair has an MMD² of 2.
        delta = kernel_matrix(labels, kernel="delta")
        centred = _u_center(delta) / (n * (n - 3)) if test.unbiased else center(delta) / n**2
        values = 2 * _weight(used, n) * values / np.sum(centred * delta / delta.sum(axis=0))
    of_rows = None
    if len(sizes) == 2:
        of_rows = np.full(len(kept), np.nan)
        of_rows[kept] = witness(k, labels, test.unbiased)
    return MMDTestResult(
        statistic=statistic,
        pvalue=pvalue,
        pairwise=pairwise_mmd(k, labels, test.unbiased),
        witness=of_rows,
        null_distribution=values,
        method=method,
        null=test.null,
        unbiased=test.unbiased,
        kernels=(used, Delta(balanced=True)),
        sizes=sizes,
        n_samples=n,
        rank=rank,
    )


def pooled(samples: Sequence[Any]) -> Any:
    """The samples, one after another."""
    frames = [nw.from_native(each, eager_only=True, pass_through=True) for each in samples]
    if all(isinstance(each, nw.DataFrame) for each in frames):
        return nw.concat(frames).to_native()
    return np.concatenate([np.asarray(each).reshape(len(each), -1) for each in samples])


def _join_lone(rows: Any, kernel: KernelLike) -> Any:
    """Where `kernel` treats categories as `Auto` does, those that occur once become one."""
    kernel, columns = kernel_for(rows, kernel), columns_of(rows)
    if not (isinstance(kernel, Mixed) or (kernel == Delta(balanced=True) and len(columns) == 1)):
        return rows
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    frame = frame if isinstance(frame, nw.DataFrame) else np.array(rows)
    for at, (values, kind) in enumerate(columns):
        is_lone = (values == values[:, None]).sum(axis=1) == 1
        if (kind == "category" or isinstance(kernel, Delta)) and 0 < is_lone.mean() < 0.9:
            sources = np.where(is_lone, is_lone.argmax(), np.arange(len(values)))
            if isinstance(frame, nw.DataFrame):
                frame = frame.with_columns(frame[frame.columns[at]][sources])
            else:
                frame[:, at] = frame[sources, at]
    return nw.to_native(frame, pass_through=True)


def _weight(kernel: Kernel, n: int) -> int:
    """Undoes the 1/n in the entries of two kernels."""
    return n if isinstance(kernel, Ordinal) or kernel == Delta(balanced=True) else 1


def pairwise_mmd(k: Floats, labels: Any, unbiased: bool) -> Floats:
    """MMD² of each two samples, given the kernel matrix of all rows and the sample of each."""
    count, counted = labels.max() + 1, ~np.eye(len(k), dtype=bool) | (not unbiased)

    def mean(a: int, b: int) -> float:
        return float(k[np.outer(labels == a, labels == b) & counted].mean())

    values = np.zeros((count, count))
    for a, b in combinations(range(count), 2):
        values[a, b] = values[b, a] = mean(a, a) + mean(b, b) - 2 * mean(a, b)
    return values


def mean_mmd(k: Floats, labels: Any, unbiased: bool) -> float:
    """The weighted mean of `pairwise_mmd` that is the statistic of the test."""
    sizes, n = np.bincount(labels), len(labels)
    weights = np.outer(sizes, sizes).astype(float)
    if unbiased:
        weights *= 1 + (len(sizes) - 1) / (n - 1) - np.add.outer(1 / sizes, 1 / sizes)
    return float(np.average(pairwise_mmd(k, labels, unbiased), weights=np.triu(weights, 1)))


def witness(k: Floats, labels: Any, unbiased: bool) -> Floats:
    """Each row's mean of the centred kernel over the first sample, less that over the second."""
    k, counted = (
        _u_center(k) if unbiased else center(k),
        ~np.eye(len(k), dtype=bool) | (not unbiased),
    )
    first, second = (k.mean(axis=1, where=counted & (labels == each)) for each in (0, 1))
    return np.asarray(first - second)
