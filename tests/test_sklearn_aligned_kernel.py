"""`AlignedKernel`."""

import runpy

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from kernalign import reference
from kernalign.sklearn import AlignedKernel
from sklearn.datasets import make_moons
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from support import ROOT, assert_close, close

X, Y = make_moons(120, noise=0.2, random_state=0)
X /= X.std(axis=0)
STUDY = runpy.run_path(str(ROOT / "examples" / "accuracy_study.py"))
MIXED = [ka.RBF(0.3), "laplacian", "linear"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("options", [{}, {"per_feature": True}, {"kernel": MIXED}], ids=str)
def test_estimator_checks(options):
    results = check_estimator(AlignedKernel(**options), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("per_feature", [False, True])
@pytest.mark.parametrize("use_cka", [False, True])
def test_without_the_cap_it_is_tune_kernel(per_feature, use_cka):
    options = {"kernel": ka.Matern(1.5), "per_feature": per_feature, "use_cka": use_cka}
    step, tuned = AlignedKernel(cap_at_median=False, **options), ka.tune_kernel(X, Y, **options)
    assert_close(step.fit_transform(X, Y), reference.kernel_matrix(X, kernel=tuned.kernel))
    assert_close(
        step.transform(X[:5] + 1), reference.kernel_matrix(X[:5] + 1, X, kernel=tuned.kernel)
    )
    assert (step.kernel_, step.score_) == (tuned.kernel, tuned.score)


@pytest.mark.parametrize(
    "options",
    [{}, {"per_feature": True}, {"kernel": ka.RBF([9, 10])}, {"kernel": ka.RBF(gamma=1e-4)}],
)
def test_the_cap_holds_where_cka_wants_a_nearly_constant_kernel(options):
    step = AlignedKernel(target_kernel="linear", **options).fit(X, X)
    assert ka.median_bandwidth(X / step.kernel_.bandwidth) == close(1)
    assert step.score_ == close(reference.cka(X, X, kernel=(step.kernel_, "linear"), unbiased=True))


def test_the_cap_leaves_a_narrow_kernel_alone():
    y = np.floor(X[:, 0]) % 2
    assert AlignedKernel().fit(X, y).kernel_ == ka.tune_kernel(X, y).kernel


def test_a_mixture_takes_its_medians_from_the_training_rows():
    step, new = AlignedKernel(MIXED).fit(X, Y), 3 * X[:7]
    weights = reference.combine_kernels(MIXED, Y, x=X).weights
    matrices = [reference.kernel_matrix(new, X, kernel=kernel) for kernel in MIXED]
    assert np.count_nonzero(weights) > 1
    assert_close(step.transform(new), np.tensordot(weights, matrices, axes=1))
    with pytest.raises(ka.InvalidInputError, match="single kernel"):
        AlignedKernel(MIXED, per_feature=True).fit(X, Y)


def test_it_serves_kernel_ridge_under_cross_validation(rng):
    x = rng.uniform(-3, 3, (300, 4))
    model = make_pipeline(
        AlignedKernel(per_feature=True), KernelRidge(alpha=0.1, kernel="precomputed")
    )
    assert cross_val_score(model, x, np.sin(3 * x[:, 2]), cv=3).min() > 0.95


def test_the_fit_survives_changed_input_and_a_failed_refit():
    frame = pd.DataFrame(X.copy(), columns=["a", "b"])
    step, new = AlignedKernel().fit(frame, Y), frame[:3].copy()
    before = step.transform(new)
    frame.iloc[:] = 0
    with pytest.raises(ka.NumericalError):
        step.fit(np.ones((120, 5)), Y)
    assert np.array_equal(step.transform(new), before)
    with pytest.raises(ValueError, match="order"):
        step.transform(new[["b", "a"]])


def test_the_default_beats_the_median_on_a_checkerboard_and_cka_on_moons():
    data, methods = dict(STUDY["data_sets"]()), ("default", "median", "CKA")
    for name, loser, margin in ("checkerboard", "median", 0.2), ("moons", "CKA", 0.02):
        accuracy = dict(
            zip(methods, STUDY["trial"](*data[name], SVC(), methods, 1)[0], strict=True)
        )
        assert accuracy["default"] >= max(accuracy["median"], accuracy[loser] + margin)


def tables_that_need_correlated_columns():
    rng, data = np.random.default_rng(0), dict(STUDY["regression_sets"]())
    first, own, noise = rng.normal(size=(3, 600))
    second, idle = 0.9 * first + 0.44 * own, rng.normal(size=(600, 3))
    chain = rng.normal(size=(600, 12)).cumsum(axis=1)
    yield from (data[name] for name in ("suppressor", "suppressor in 20 columns", "Friedman 1"))
    yield data["compactness of nuclei"]
    yield np.c_[first, second, idle], first - 0.8 * second + noise / 20
    yield chain, chain @ rng.normal(size=12) + noise / 10
    yield np.c_[first + own, own, idle], first + noise / 10 > 0


@pytest.mark.parametrize(("x", "y"), list(tables_that_need_correlated_columns()))
def test_one_bandwidth_per_column_predicts_as_well_as_a_shared_one(x, y):
    machine = SVC() if y.dtype == bool else KernelRidge(alpha=0.1)
    shared, per_column = STUDY["trial"](x, y, machine, ("default", "per column"), 2)[0]
    assert per_column > max(shared - 0.025, 0.9)


def test_its_tuning_has_the_names_of_the_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    step = AlignedKernel(per_feature=True).fit(frame, Y)
    assert step.tuning_.kernel == step.kernel_
    assert step.tuning_.feature_names == step.kernel_.feature_names == ("a", "b")


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e200])
@pytest.mark.parametrize("outlier", [0, 1e200])
def test_the_cap_takes_only_the_ratios_of_bandwidths(unit, outlier):
    x = np.vstack([X[:-1], X[-1] + outlier])
    plain, scaled = (AlignedKernel(ka.RBF([u, 3 * u])).fit(x, Y) for u in (1.0, unit))
    assert scaled.kernel_.bandwidth == pytest.approx(plain.kernel_.bandwidth, rel=1e-6)


def test_a_small_difference_of_columns_gets_a_wide_kernel():
    from statsmodels.datasets import macrodata

    table = macrodata.load_pandas().data
    table = (table - table.mean()) / table.std()
    y = table.pop("realint").to_numpy()
    x, median = table.to_numpy(), ka.median_bandwidth(table[::2])

    def score(step):
        model = make_pipeline(step, KernelRidge(alpha=0.1, kernel="precomputed"))
        return model.fit(x[::2], y[::2]).score(x[1::2], y[1::2])

    step = AlignedKernel()
    assert score(AlignedKernel(cap_at_median=False)) < 0.85 < 0.93 < score(step)
    assert step.kernel_.bandwidth == pytest.approx(median, rel=1e-12)
    assert step.score_ == pytest.approx(ka.cka(x[::2], y[::2], kernel="rbf", unbiased=True))


@pytest.mark.parametrize(("n", "squares"), [(400, 4), (3000, 16)])
def test_a_fine_pattern_keeps_its_narrow_kernel(rng, n, squares):
    x = rng.uniform(0, squares, (n, 2))
    y = np.floor(x).sum(axis=1) % 2
    assert AlignedKernel().fit(x, y).kernel_.bandwidth < 0.5
