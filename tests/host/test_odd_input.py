"""On odd but valid input, every entry point gives the reference's answer, or says there is none."""

import contextlib
import itertools

import kernalign as ka
import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st
from kernalign import _kernalign, reference
from kernalign import sklearn as ks
from kernalign._parameters import seed_from
from kernalign.parity.independence import moved_rungs
from kernalign.reference.independence import grouped_test, hsic_scale, permutation_test
from kernalign.reference.joint import dhsic
from kernalign.reference.kernel_discriminant import kernel_discriminant_scores
from kernalign.reference.samples import pairwise_mmd
from kernalign.reference.screening import adjust_pvalues
from kernalign.reference.search import target_matrix, tuning_score

from .entry_points import ENTRY_POINTS
from .strategies import KERNELS, RADIAL, ROWS, SEEDS, Samples, classes, samples

NO_ANSWER = (ka.NumericalError, ka.InsufficientDataError, ka.SingularMatrixError)
CHECKS = {}


def checks(*names):
    """Registers a check for these functions, or for all methods of these classes."""
    return lambda check: CHECKS.update(dict.fromkeys(names, check)) or check


def assert_near(actual, expected, tolerance, scale=None):
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=0, atol=tolerance * scale)


def varies(k, unbiased=True):
    """Whether centring leaves more of a matrix than the reference's own rounding."""
    if len(k) < (4 if unbiased else 2):
        return False
    return np.sqrt(reference.hsic(k, k, unbiased=unbiased)) > 1e-6 * np.ptp(k)


def can_show_dependence(k, l, groups):
    """Neither is an identifier or constant within the groups, and most rows share a group."""
    codes = np.zeros(len(k), int) if groups is None else groups.codes
    same = np.equal.outer(codes, codes)
    return 2 * np.sum(same.sum(axis=0) == 1) <= len(k) and not any(
        np.array_equal(m, np.eye(len(m))) or np.allclose(m, m[same.argmax(axis=0)]) for m in (k, l)
    )


def answer(call, *, exists):
    """Where no answer may exist, the call may say so; and the example is not counted."""
    try:
        result = call()
    except NO_ANSWER:
        if exists:
            raise
    if not exists:
        reject()
    return result


def gram(x, kernel):
    """A matrix that centres to that of the kernel, with nothing to cancel."""
    centred = isinstance(kernel, ka.Linear | ka.Distance)
    return reference.kernel_matrix(x.values - x.values[0] if centred else x.values, kernel=kernel)


@checks("kta", "cka", "hsic", "kernel_target_alignment", "centered_kernel_alignment")
@checks("alignment_stats")
def scores(draw, n):
    x, y, kernel = draw(samples(n)), draw(samples(n)), (draw(KERNELS), draw(KERNELS))
    unbiased, tolerance = draw(st.booleans()), max(x.tolerance, y.tolerance)
    k, l, pair = gram(x, kernel[0]), gram(y, kernel[1]), (x.given, y.given)
    exists = varies(k, unbiased) and varies(l, unbiased)
    cka = answer(lambda: ka.cka(*pair, kernel=kernel, unbiased=unbiased), exists=exists)
    assert_near(cka, reference.cka(k, l, unbiased=unbiased), tolerance, 1)
    hsic = ka.hsic(*pair, kernel=kernel, unbiased=unbiased)
    assert_near(
        hsic, reference.hsic(k, l, unbiased=unbiased), tolerance, hsic_scale(k, l, unbiased)
    )
    stats = ka.alignment_stats(*pair, kernel=kernel)
    ktas = [stats.kta, ka.kta(*pair, kernel=kernel)]
    ktas.append(ka.kernel_target_alignment(*pair, kernel=kernel).score)
    assert_near(ktas, [reference.kta(x.values, y.values, kernel=kernel)] * 3, tolerance, 1)
    ckas = [stats.cka, ka.centered_kernel_alignment(*pair, kernel=kernel).score]
    assert_near(ckas, [reference.cka(k, l)] * 2, tolerance, 1)


@checks("kernel_matrix", "median_bandwidth")
def kernel_values(draw, n):
    y = draw(samples(n))
    kernel = draw(KERNELS | st.sampled_from([ka.Cosine(), ka.Polynomial(3, 0.5, 2.0)]))
    median = answer(lambda: ka.median_bandwidth(y.given), exists=np.ptp(y.values, axis=0).any())
    assert_near(median, reference.median_bandwidth(y.values), y.tolerance)
    expected = reference.kernel_matrix(y.values, kernel=kernel)
    if y.tolerance == 1e-8 or np.abs(expected).max() < 1e38:
        assert_near(ka.kernel_matrix(y.given, kernel=kernel), expected, y.tolerance)
    rows = slice(draw(st.integers(1, n)))
    between = ka.kernel_matrix(y.values[rows], y.given, kernel=kernel)
    assert_near(between, expected[rows], y.tolerance, np.abs(expected).max())


@checks("KernelMatrix")
def stored_matrices(draw, n):
    x, labels = draw(samples(n, n)), draw(classes(n))
    k, size = ka.KernelMatrix(x.given), np.abs(x.values).max()
    assert_near(ka.KernelMatrix.from_flat(x.values.ravel(), n), np.asarray(k), 0)
    assert_near(k.center(), reference.center(x.values), x.tolerance, np.ptp(x.values))
    assert_near(k.frobenius_norm_sq(), np.sum(x.values**2), 1e-12)
    assert_near(k.frobenius_inner(ka.KernelMatrix.identity(n)), x.values.trace(), 1e-12, n * size)
    target = np.asarray(ka.KernelMatrix.from_labels(labels.given))
    assert_near(target, np.where(labels.codes[:, None] == labels.codes, 1, -1), 0)


@checks("nystrom_factor", "KernelFactor", "Nystroem")
def nystrom(draw, n):
    x, kernel, rank, seed = draw(samples(n)), draw(KERNELS), draw(st.integers(1, 60)), draw(SEEDS)
    options = {"kernel": kernel, "landmarks": draw(st.sampled_from(["pivoted", "uniform"]))}
    k = reference.kernel_matrix(x.values, kernel=kernel)
    factor = answer(
        lambda: ka.nystrom_factor(x.given, rank=rank, rng=seed, **options),
        exists=k.diagonal().all() and np.ptp(k) > 0,
    )
    estimator = ks.Nystroem(n_components=rank, random_state=seed, **options).fit(x.given)
    for features, landmarks in (
        (factor.features, factor.landmarks),
        (factor.transform(x.given), factor.landmarks),
        (estimator.transform(x.given), estimator.component_indices_),
        (estimator.fit_transform(x.given), estimator.component_indices_),
    ):
        features = features.astype(float)
        assert features.shape[1] <= rank
        # Nyström features are defined by reproducing the columns of their landmarks.
        assert_near(features @ features[landmarks].T, k[:, landmarks], 10 * x.tolerance)
    left = 1 - np.sum(factor.features.astype(float) ** 2) / k.trace()
    assert_near(factor.error, left, x.tolerance, 1)


@checks("rff_features", "FourierFeatures")
def fourier(draw, n):
    x, kernel, seed, rank = draw(samples(n)), draw(RADIAL), draw(SEEDS), 3_000
    factor = answer(
        lambda: ka.rff_features(x.given, kernel=kernel, rank=rank, rng=seed),
        exists=np.ptp(x.values, axis=0).any(),
    )
    estimator = ks.FourierFeatures(kernel, n_components=rank, random_state=seed).fit(x.given)
    k = reference.kernel_matrix(x.values, kernel=kernel)
    for features in factor.features, estimator.transform(x.given):
        assert_near(features @ features.T, k, 7 / np.sqrt(rank))
    assert_near(factor.transform(x.given), factor.features, 0)


@checks("hsic_test", "hsic_test_nystrom")
def independence(draw, n):
    x, y, kernel = draw(samples(n)), draw(samples(n)), (draw(KERNELS), draw(KERNELS))
    groups = draw(st.none() | classes(n)) if n > 4 else None
    unbiased, count, seed = draw(st.booleans()), draw(st.integers(1, 20)), draw(SEEDS)
    options = {"kernel": kernel, "unbiased": unbiased, "n_permutations": count, "rng": seed}
    options |= {"groups": groups and groups.given}
    k, l, tolerance = gram(x, kernel[0]), gram(y, kernel[1]), max(x.tolerance, y.tolerance)
    if not can_show_dependence(k, l, groups):
        reject()
    exact = answer(
        lambda: ka.hsic_test(x.given, y.given, **options),
        exists=varies(k, unbiased) and varies(l, unbiased),
    )
    members = groups and _kernalign.Labels(groups.codes)
    orders = _kernalign.permutations(n, members, seed_from(seed), count)
    statistic, scale = reference.hsic(k, l, unbiased=unbiased), hsic_scale(k, l, unbiased)
    if groups and groups.codes.any():
        a, b = map(moved_rungs, (x.values, y.values), kernel, [groups.codes] * 2)
        null = statistic + grouped_test(a, b, groups.codes, orders)[1]
        scale = max(scale, hsic_scale(a[0].matrix, b[0].matrix, False))
    else:
        _, null = permutation_test(k, l, orders, unbiased)
    whole_rank = ka.hsic_test_nystrom(x.given, y.given, rank=n, **options)
    for result, allowed in (exact, tolerance), (whole_rank, max(tolerance, 1e-5)):
        assert_near(
            [result.statistic, *result.null_distribution], [statistic, *null], allowed, scale
        )
        fewest, most = (np.sum(null >= statistic + side * allowed * scale) for side in (1, -1))
        assert fewest <= round(result.pvalue * (count + 1)) - 1 <= most
    spectral = ka.hsic_test(x.given, y.given, null="spectral", **options)
    assert_near(spectral.statistic, statistic, tolerance, scale)
    assert 0 <= spectral.pvalue <= 1


@checks("hsic_screen", "hsic_classif", "hsic_regression")
def screening(draw, n):
    x, labels, y = draw(samples(n, draw(st.integers(1, 5)))), draw(classes(n)), draw(samples(n, 1))
    correction = draw(st.sampled_from(["fdr_bh", "fdr_by", "holm", None]))
    of_labels = reference.kernel_matrix(labels.codes, kernel=ka.Delta(balanced=True))
    of_y = reference.kernel_matrix(y.values, kernel="auto")
    result = answer(
        lambda: ka.hsic_screen(x.given, y.given, correction=correction, rng=0),
        exists=varies(of_labels) and varies(of_y),
    )
    assert_near(result.adjusted_pvalue, adjust_pvalues(result.pvalue, correction), 1e-12)
    for outcome, kernel, (scores, pvalues) in (
        (y.values, "auto", (result.cka, result.pvalue)),
        (y.values, "auto", ks.hsic_regression(x.given, y.given)),
        (labels.codes, ka.Delta(balanced=True), ks.hsic_classif(x.given, labels.given)),
    ):
        assert ((pvalues >= 0) & (pvalues <= 1)).all()
        for column, score in zip(x.values.T, scores, strict=True):
            if varies(reference.kernel_matrix(column, kernel="auto")):
                test = reference.hsic_test(
                    column, outcome, kernel=("auto", kernel), n_permutations=1
                )
                assert_near(score, test.cka, y.tolerance, 1)


@checks("hsic_pairs")
def pairs(draw, n):
    x = draw(samples(n, draw(st.integers(2, 5))))
    result = answer(lambda: ka.hsic_pairs(x.given, rng=0), exists=n >= 4)
    above = np.triu(result.tested)
    assert_near(
        result.adjusted_pvalue[above], adjust_pvalues(result.pvalue[above], "fdr_bh"), 1e-12
    )
    columns = [j for j in range(len(above)) if varies(gram_of(x.values[:, j]))]
    for i, j in itertools.combinations(columns, 2):
        test = reference.hsic_test(x.values[:, i], x.values[:, j], n_permutations=1)
        assert_near(result.cka[i, j], test.cka, x.tolerance, 1)


def gram_of(column):
    return reference.kernel_matrix(column, kernel="auto")


@checks("hsic_lasso", "HSICSelector")
def lasso(draw, n):
    x, y = draw(samples(n, draw(st.integers(1, 5)))), draw(samples(n, 1))
    result = answer(
        lambda: ka.hsic_lasso(x.given, y.given, n_features=2),
        exists=varies(gram_of(y.values), unbiased=False),
    )
    # Few rows make ties, so the weights are checked for being optimal, and not one by one.
    centred = np.array([reference.center(gram_of(v)).ravel() for v in (*x.values.T, y.values)])
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    slack = result.penalties[-1] - units[:-1] @ (units[-1] - result.weights @ units[result.indices])
    assert_near(slack[result.indices], 0 * result.weights, max(x.tolerance, y.tolerance), 1)
    assert slack.min() > -max(x.tolerance, y.tolerance)
    selector = ks.HSICSelector(2).fit(x.given, y.given)
    assert selector.get_support(indices=True).tolist() == sorted(result.indices)


@checks("grid_search_alignment", "gradient_ascent_alignment")
def parameter_searches(draw, n):
    x, labels, use_cka = draw(samples(n)), draw(classes(n)), draw(st.booleans())
    spread = np.ptp(x.values, axis=0).max() or 1.0
    grid = spread * np.array(draw(st.lists(st.floats(0.05, 2), min_size=1, max_size=3)))

    def rbf(params):
        return ka.kernel_matrix(x.given, kernel=ka.RBF(params[0]))

    def score(bandwidth):
        k = reference.kernel_matrix(x.values, kernel=ka.RBF(bandwidth))
        return (reference.cka if use_cka else reference.kta)(k, labels.codes)

    found = answer(
        lambda: ka.grid_search_alignment(rbf, labels.given, grid, use_cka=use_cka),
        exists=labels.codes.any() and np.ptp(x.values, axis=0).any(),
    )
    assert_near(found.score_history, list(map(score, grid)), x.tolerance, 1)
    options = {"use_cka": use_cka, "max_iterations": 2, "fd_step": spread * 1e-3}
    climbed = ka.gradient_ascent_alignment(rbf, labels.given, grid[:1], **options)
    assert_near(climbed.score_history[0], found.score_history[0], 1e-12, 1)
    assert (np.diff(climbed.score_history) >= 0).all()
    assert climbed.best_score == climbed.score_history[-1]


@checks("tune_kernel", "AlignedKernel")
def tuning(draw, n):
    x, labels, kernel = draw(samples(n)), draw(classes(n)), draw(RADIAL)
    options = {"per_feature": draw(st.booleans()) and n < 50, "use_cka": draw(st.booleans())}
    target = target_matrix(labels.codes, None)
    tuned = answer(
        lambda: ka.tune_kernel(x.given, labels.given, kernel=kernel, **options),
        exists=varies(target) and varies(gram(x, kernel)),
    )
    estimator = ks.AlignedKernel(kernel, **options)
    matrices = estimator.fit_transform(x.given, labels.given), estimator.transform(x.given)
    assert tuned.restored or tuned.score >= tuned.initial_score
    for used, score in (
        (kernel, tuned.initial_score),
        (tuned.kernel, tuned.score),
        (estimator.kernel_, estimator.score_),
    ):
        if varies(gram(x, used)):
            assert_near(
                score, tuning_score(x.values, target, used, options["use_cka"]), x.tolerance, 1
            )
    for matrix in matrices:
        assert_near(matrix, gram(x, estimator.kernel_), x.tolerance)


@checks("combine_kernels")
def mixing(draw, n):
    x, labels, unbiased = draw(samples(n)), draw(classes(n)), draw(st.booleans())
    kernels = draw(st.lists(KERNELS, min_size=1, max_size=4))
    matrices, target = [gram(x, kernel) for kernel in kernels], target_matrix(labels.codes, None)
    mixture = answer(
        lambda: ka.combine_kernels(kernels, labels.given, x=x.given, unbiased=unbiased),
        exists=all(varies(k, unbiased) for k in [*matrices, target]),
    )
    best = reference.combine_kernels(matrices, target, unbiased=unbiased)
    assert_near([mixture.score, *mixture.scores], [best.score, *best.scores], x.tolerance, 1)
    mixed = np.tensordot(mixture.weights, matrices, axes=1)
    assert_near(reference.cka(mixed, target, unbiased=unbiased), best.score, x.tolerance, 1)
    assert mixture.weights.min() >= 0
    assert_near(mixture.weights.sum(), 1, 1e-12)


@checks("cka_matrix", "MinibatchCKA")
def layers(draw, n):
    a, b = (draw(st.lists(samples(n), min_size=1, max_size=3)) for _ in "ab")
    kernel, unbiased = draw(KERNELS), draw(st.booleans())
    tolerance = max(x.tolerance for x in a + b)
    given = [[x.given for x in side] for side in (a, b)]
    values = [[x.values for x in side] for side in (a, b)]
    exact = answer(
        lambda: ka.cka_matrix(*given, kernel=kernel, unbiased=unbiased),
        exists=all(varies(gram(x, kernel)) for x in a + b),
    )
    assert_near(
        exact, reference.cka_matrix(*values, kernel=kernel, unbiased=unbiased), tolerance, 1
    )
    reversed_rows = [values[0], [x[::-1] for x in values[1]]]
    merged = (
        ka.MinibatchCKA(kernel).update(*given).merge(ka.MinibatchCKA(kernel).update(*reversed_rows))
    )
    assert_near(
        merged.result(),
        reference.minibatch_cka([values, reversed_rows], kernel=kernel),
        tolerance,
        1,
    )


@checks("LdaModel", "QdaModel", "ClassMoments")
@checks("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis")
def discriminants(draw, n):
    x, labels, linear = draw(samples(n)), draw(classes(n)), draw(st.booleans())
    name, rng = "LdaModel" if linear else "QdaModel", np.random.default_rng(draw(SEEDS))
    weights = draw(st.sampled_from([None, rng.integers(1, 4, n), 1 + rng.random(n)]))
    options = {
        "shrinkage": draw(st.sampled_from([None, 0.1, 1.0, "auto"])),
        "priors": draw(st.sampled_from([None, 0.1 + rng.random(labels.codes.max() + 1)])),
        "unbiased": draw(st.booleans()),
    }
    expected = None
    if 1 < labels.codes.max() + 1 < n and np.ptp(x.values, axis=0).any():
        with contextlib.suppress(ka.SingularMatrixError):
            fit = getattr(reference, name).fit
            expected = fit(x.values, labels.codes, sample_weight=weights, **options)
    kind, data = getattr(ka, name), (x.given, labels.given)
    model = answer(lambda: kind.fit(*data, sample_weight=weights, **options), exists=expected)
    moments = ka.ClassMoments().merge(ka.ClassMoments().update(*data, weights))
    wrapper = ks.LinearDiscriminantAnalysis if linear else ks.QuadraticDiscriminantAnalysis
    estimators = [
        getattr(wrapper(**options), method)(x.given, labels.codes, sample_weight=weights)
        for method in ("fit", "partial_fit")
    ]
    logs, tolerance = expected.predict_log_proba(x.values), max(x.tolerance, 1e-6)
    assert model.dropped_features.tolist() == expected.dropped_features.tolist()
    for each in model, kind.from_moments(moments, **options), *estimators:
        assert_near(each.predict_proba(x.given), np.exp(logs), tolerance, 1)
        np.testing.assert_allclose(each.predict_log_proba(x.given), logs, tolerance, tolerance)
    places = np.searchsorted(model.classes, model.predict(x.given))
    assert_near(logs[np.arange(n), places], logs.max(axis=1), tolerance, 1)
    assert model.predict_row(x.values[0]) == model.classes[places[0]]
    assert estimators[0].predict(x.given).tolist() == places.tolist()
    decision = estimators[0].decision_function(x.given).astype(float).reshape(n, -1)
    odds = decision if decision.shape[1] == 1 else np.diff(decision)
    assert_near(odds, np.diff(logs), tolerance, 1 + np.abs(decision).max())
    with contextlib.suppress(ka.SingularMatrixError, ka.InsufficientDataError):
        held_out = model.loo_proba(*data, sample_weight=weights)
        theirs = expected.loo_proba(x.values, labels.codes, sample_weight=weights)
        assert_near(held_out, theirs, tolerance, 1)
    if linear:
        # Up to their signs, and a rotation where axes are equally strong.
        theirs = expected.transform(x.values)[:, model.explained_variance_ratio > 0]
        for ours in model.transform(x.given), estimators[0].transform(x.given):
            assert_near(ours @ ours.T, theirs @ theirs.T, 10 * tolerance)


@checks("KernelDiscriminantAnalysis")
def kernel_discriminants(draw, n):
    x, labels, kernel = draw(samples(n)), draw(classes(n)), draw(RADIAL)
    estimator = ks.KernelDiscriminantAnalysis(
        kernel, shrinkage=draw(st.sampled_from(["auto", 0.1]))
    )
    answer(
        lambda: estimator.fit(x.given, labels.codes),
        exists=1 < labels.codes.max() + 1 < n and varies(gram(x, kernel), unbiased=False),
    )
    proba, k = estimator.predict_proba(x.given), gram(x, estimator.kernel_)
    assert_near(proba.sum(axis=1), np.ones(n), 1e-12)
    assert_near(proba[np.arange(n), estimator.predict(x.given)], proba.max(axis=1), 1e-12)
    assert np.isfinite(estimator.transform(x.given)).all()
    # Less shrinkage would magnify the share of the kernel that the features leave out.
    if estimator.shrinkage_ >= 0.01:
        logs = kernel_discriminant_scores(k, labels.codes, k, estimator.shrinkage_)
        found = np.diff(estimator.predict_log_proba(x.given)) * estimator.temperature_
        assert_near(found, np.diff(logs), 1e-3, 1 + np.abs(logs).max())


@checks("mmd", "mmd_test")
def two_samples(draw, n):
    x, kernel, unbiased = draw(samples(n)), draw(KERNELS), draw(st.booleans())
    y = draw(samples(draw(ROWS), x.values.shape[1]))
    pool, sides = np.vstack([x.values, y.values]), np.repeat([0, 1], [n, len(y.values)])
    k = gram(Samples(pool, pool, 0), kernel)
    if not can_show_dependence(k, np.equal.outer(sides, sides), None):
        reject()
    options, pair = {"kernel": kernel, "unbiased": unbiased}, (x.given, y.given)
    found = answer(
        lambda: [ka.mmd(*pair, **options), ka.mmd_test(*pair, rng=0, **options).statistic],
        exists=varies(k) and np.bincount(sides).min() > 1,
    )
    expected, tolerance = pairwise_mmd(k, sides, unbiased)[0, 1], max(x.tolerance, y.tolerance)
    assert_near(found, [expected] * 2, tolerance, np.ptp(k))


@checks("cka_interval")
def intervals(draw, n):
    x, y, kernel = draw(samples(n)), draw(samples(n)), (draw(KERNELS), draw(KERNELS))
    k, l = gram(x, kernel[0]), gram(y, kernel[1])
    others = [np.ix_(kept, kept) for kept in ~np.eye(n, dtype=bool)]
    interval = answer(
        lambda: ka.cka_interval(x.given, y.given, kernel=kernel),
        exists=n >= 10 and all(varies(m[rest]) for m in (k, l) for rest in others),
    )
    expected = reference.cka(k, l, unbiased=True)
    assert_near(interval.estimate, expected, max(x.tolerance, y.tolerance), 1)
    assert interval.low <= interval.estimate <= interval.high


@checks("joint_test")
def joint(draw, n):
    variables, kernel = [draw(samples(n)) for _ in range(3)], draw(RADIAL)
    result = answer(
        lambda: ka.joint_test(*(x.given for x in variables), kernel=kernel, rng=0),
        exists=n >= 6 and all(np.ptp(x.values, axis=0).any() for x in variables),
    )
    expected = dhsic([gram(x, kernel) for x in variables])
    assert_near(result.statistic, expected, max(x.tolerance for x in variables), 1)


def test_every_entry_point_has_a_check():
    assert {entry.name.split(".")[0] for entry in ENTRY_POINTS} == CHECKS.keys()


@pytest.mark.parametrize("check", dict.fromkeys(CHECKS.values()))
@given(data=st.data(), n=ROWS)
@settings(suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow])
def test_the_answer_is_that_of_the_reference(check, data, n):
    check(data.draw, n)
