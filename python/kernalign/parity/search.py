"""Parity cases for choosing and mixing kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernalign import _kernalign, _search, reference
from kernalign._kernels import RBF, Laplacian, Matern
from kernalign.parity._report import TOLERANCES, Comparison, relative_error
from kernalign.reference.kernel_discriminant import leave_one_out_errors
from kernalign.reference.search import target_matrix, tuning_score

KERNELS = (RBF(), Laplacian(), Matern(nu=0.5), Matern(nu=1.5), Matern(nu=2.5))


def comparisons(rng: np.random.Generator) -> Iterator[Comparison]:
    """Each search at both precisions. Errors are relative to 1, the largest score and weight."""
    for precision in TOLERANCES:
        x = rng.normal(size=(40, 5)).astype(precision)
        y = x[:, 0] + x[:, 1] ** 2
        labels = np.digitize(y, np.quantile(y, [0.3, 0.6]))
        for function, actual, expected in _answers(x, y, labels):
            yield Comparison(function, precision, relative_error(actual, expected, scale=1.0))


def _answers(x: Any, y: Any, labels: Any) -> Iterator[tuple[str, Any, Any]]:
    def rbf(params: Any) -> Any:
        return reference.kernel_matrix(x, kernel=RBF(gamma=params[0]))

    for use_cka in True, False:
        for name, arguments, options in (
            ("grid_search_alignment", [0.01, 0.1, 1], {}),
            ("gradient_ascent_alignment", [2.0], {"max_iterations": 2, "tolerance": 0}),
        ):
            ours, theirs = (
                getattr(module, name)(rbf, labels, arguments, use_cka=use_cka, **options)
                for module in (_search, reference)
            )
            yield name, ours.score_history, theirs.score_history
            yield name, ours.best_params, theirs.best_params

    # Two optimisers stop at slightly different points, so this checks the score that each reports.
    for index, kernel in enumerate(KERNELS):
        target, use_cka = (labels, y)[index % 2], index % 3 != 2
        for per_feature in False, True:
            tuned = _search.tune_kernel(
                x, target, kernel=kernel, per_feature=per_feature, use_cka=use_cka
            )
            matrix = target_matrix(target, None)
            expected = [tuning_score(x, matrix, each, use_cka) for each in (tuned.kernel, kernel)]
            yield "tune_kernel", [tuned.score, tuned.initial_score], expected

    ridges = [1.0, 0.03, 0.001]
    errors = leave_one_out_errors(x, labels, ridges)
    chosen = _kernalign.best_ridge(x, labels.astype("int64"), ridges)[:2]
    yield "KernelDiscriminantAnalysis", chosen, [errors.min(), ridges[errors.argmin()]]

    for unbiased in False, True:
        ours, theirs = (
            module.combine_kernels([RBF(0.7), "rbf", "cosine"], labels, x=x, unbiased=unbiased)
            for module in (_search, reference)
        )
        yield "combine_kernels", ours.weights, theirs.weights
        yield "combine_kernels", [ours.score, *ours.scores], [theirs.score, *theirs.scores]
