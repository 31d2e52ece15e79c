"""`KernelDiscriminantAnalysis`."""

import runpy
import tracemalloc

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign import reference
from kernalign._kernalign import best_ridge
from kernalign.reference.kernel_discriminant import (
    best_temperature,
    kernel_discriminant_scores,
    leave_one_out_errors,
)
from kernalign.sklearn import KernelDiscriminantAnalysis, _kernel_discriminant
from scipy.special import log_softmax
from sklearn.datasets import load_wine, make_circles, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from support import ROOT

STUDY = runpy.run_path(str(ROOT / "examples" / "accuracy_study.py"))
X = np.random.default_rng(0).normal(size=(90, 4))
Y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [-0.5, 0.8])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_checks():
    results = check_estimator(KernelDiscriminantAnalysis(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("kernel", [ka.RBF(1.0), "laplacian", "linear", ka.Polynomial()], ids=str)
@pytest.mark.parametrize("shrinkage", ["auto", 1e-6, 0.003, 0.7, 1.0])
@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_it_is_lda_in_the_feature_space(kernel, shrinkage, priors):
    kda = KernelDiscriminantAnalysis(kernel, shrinkage=shrinkage, priors=priors).fit(X, Y)
    k, new = (reference.kernel_matrix(x, X, kernel=kda.kernel_) for x in (X, X[:20] + 0.3))
    logs = kernel_discriminant_scores(k, Y, new, kda.shrinkage_, priors)
    expected = log_softmax(logs / kda.temperature_, axis=1)
    np.testing.assert_allclose(kda.predict_log_proba(X[:20] + 0.3), expected, rtol=1e-7, atol=1e-9)
    assert kda.predict(X[:20] + 0.3).tolist() == logs.argmax(axis=1).tolist()


@pytest.mark.parametrize(("n", "rank"), [(20, 1), (20, 2), (30, 45), (230, 37)])
@pytest.mark.parametrize("ridge", [1e-6, 0.01])
def test_the_error_of_a_ridge_is_that_of_refitting(n, rank, ridge, rng):
    x, y = rng.normal(size=(n, rank)) * np.geomspace(1, 1e-3, rank) + 100, np.arange(n) % 3
    expected = leave_one_out_errors(x, y, [ridge])[0], ridge, x.var(axis=0).sum()
    for features in x, np.asfortranarray(x):
        np.testing.assert_allclose(best_ridge(features, y, [ridge]), expected, rtol=1e-8)


@pytest.mark.parametrize("priors", [None, [0.5, 0.5, 0.0]])
@pytest.mark.parametrize("shrinkage", [1e-9, 1e-4, 0.05])
def test_the_temperature_is_the_best_for_held_out_folds(shrinkage, priors):
    kernel = ka.Polynomial(3)
    kda = KernelDiscriminantAnalysis(kernel, shrinkage=shrinkage, priors=priors).fit(X, Y)
    k = reference.kernel_matrix(X, kernel=kernel)
    assert kda.temperature_ == pytest.approx(best_temperature(k, Y, shrinkage, priors), rel=1e-12)


def test_features_that_vanish_without_their_landmark():
    kda = KernelDiscriminantAnalysis(ka.RBF(0.04), shrinkage=0.5).fit(X, Y)
    k = reference.kernel_matrix(X, kernel=kda.kernel_)
    expected = log_softmax(kernel_discriminant_scores(k, Y, k, 0.5) / kda.temperature_, axis=1)
    np.testing.assert_allclose(kda.predict_log_proba(X), expected, rtol=1e-9)


def test_without_shrinkage_a_linear_kernel_gives_lda():
    kda = KernelDiscriminantAnalysis("linear", shrinkage=0).fit(X, Y)
    expected = reference.LdaModel.fit(X, Y, unbiased=False).transform(X)
    np.testing.assert_allclose(kda.transform(X), expected, atol=1e-9)
    assert np.array_equal(kda.set_params(n_components=1).fit_transform(X, Y).shape, (90, 1))


@pytest.mark.parametrize(("name", "data"), list(STUDY["data_sets"]()), ids=lambda v: str(v)[:16])
def test_it_is_as_accurate_as_a_default_svc(name, data):
    x, y = (each[:600] for each in data)
    theirs, ours = STUDY["trial"](x, y, SVC(), ("SVC", "KDA"), 2)[0]
    assert ours > theirs + (0.2 if name == "checkerboard" else -0.02)


def test_columns_in_different_units_need_no_scaler():
    x, y = load_wine(return_X_y=True, as_frame=True)
    assert cross_val_score(KernelDiscriminantAnalysis(), x, y).mean() > 0.96
    assert KernelDiscriminantAnalysis().fit(x, y).kernel_.feature_names == tuple(x)


@pytest.mark.parametrize("n", [300, 6000])
def test_its_probabilities_are_as_sure_as_it_is_right(n):
    x, y = make_circles(n + 5000, noise=0.17, factor=0.5, random_state=0)
    kda = KernelDiscriminantAnalysis().fit(x[:n], y[:n])
    assert kda.temperature_ > 1.5
    confidence = kda.predict_proba(x[n:]).max(axis=1).mean()
    assert confidence == pytest.approx(kda.score(x[n:], y[n:]), abs=0.025)


def test_many_rows_spend_no_features_on_idle_columns(rng):
    x = rng.normal(size=(5000, 20))
    y = x[:, 3] * x[:, 11] > 0
    assert (
        KernelDiscriminantAnalysis(rank=100).fit(x[:4000], y[:4000]).score(x[4000:], y[4000:])
        > 0.93
    )


def test_a_rare_class_is_found_among_many_rows(rng):
    x, new = rng.normal(size=(2, 20_000, 2))
    for rows in x, new:
        rows[-8:] = 4.5 + rows[-8:] / 10
    y = np.arange(20_000) >= 19_992
    found = KernelDiscriminantAnalysis().fit(x, y).predict(new)
    assert found[-8:].all()
    assert found.sum() < 12


def test_blocks_change_nothing(monkeypatch):
    x, y = make_moons(2600, noise=0.3, random_state=0)
    x = (50 * x).astype(np.int16)
    whole = KernelDiscriminantAnalysis(rank=40).fit(x, y).predict_proba(x)
    monkeypatch.setattr(_kernel_discriminant, "BLOCK_ENTRIES", 9000)
    monkeypatch.setattr("kernalign._discriminant.samples.BLOCK_ENTRIES", 1400)
    parts = KernelDiscriminantAnalysis(rank=40).fit(x, y).predict_proba(x)
    np.testing.assert_allclose(parts, whole, atol=1e-8)


def test_it_never_holds_the_features_of_all_rows(rng):
    x = rng.normal(size=(300_000, 6))
    kda = KernelDiscriminantAnalysis(ka.RBF(2.0), rank=100)
    tracemalloc.start()
    try:
        kda.fit(x, x[:, 0] * x[:, 1] > 0).predict(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(x) * kda.rank_ / 2


def test_data_as_users_hold_it():
    x, names = X.astype("float32"), np.array(["a", "b", "c"])[Y]
    expected = KernelDiscriminantAnalysis().fit(x.astype(float), Y).predict_proba(x)
    for samples, labels in [
        (x, names.tolist()),
        (np.asfortranarray(x), Y.astype(float)),
        (pd.DataFrame(x), pd.Series(names, dtype="category")),
        (pl.DataFrame(x), pl.Series(names)),
        (1e-150 * x.astype(float), Y),
    ]:
        kda = KernelDiscriminantAnalysis().fit(samples, labels)
        np.testing.assert_allclose(kda.predict_proba(samples), expected, atol=1e-8)


def test_priors_by_label_and_a_class_of_one_row():
    labels = np.array(["a", "b", "c", "lone"])[np.r_[Y[:-1], 3]]
    priors = {"lone": 1, "c": 0, "b": 1, "a": 1}
    proba = KernelDiscriminantAnalysis(priors=priors).fit(X, labels).predict_proba(X)
    assert not proba[:, 2].any()
    np.testing.assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("dtype", [int, str])
def test_many_classes_of_two_rows(dtype, rng):
    y = np.arange(60) // 2
    x, new = rng.normal(size=(30, 5))[y] + 0.05 * rng.normal(size=(2, 60, 5))
    assert KernelDiscriminantAnalysis().fit(x, y.astype(dtype)).score(new, y.astype(dtype)) > 0.95


FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize("dtype", ["category", str])
def test_numbers_held_as_categories_or_strings(dtype):
    plain = FRAME.assign(k=np.arange(len(X)) % 7 * 10)
    expected = KernelDiscriminantAnalysis().fit(plain, Y).predict_proba(plain)
    frame = plain.astype({"k": dtype})
    found = KernelDiscriminantAnalysis().fit(frame, Y).predict_proba(frame)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (FRAME.assign(c=np.where(Y == 1, np.nan, 0)), Y, {}, "NaN.*'c'"),
        (FRAME.assign(c="text"), Y, {}, "'c'"),
        (0 * X, Y, {}, "rows of X are equal"),
        (X, 0 * Y, {}, "one class"),
        (X, X[:, 0], {}, "continuous"),
        (X, Y[1:], {}, "one label per row"),
        (X, Y, {"n_components": 3}, "n_classes - 1"),
        (X, Y, {"kernel": "precomputed"}, "kernel must be"),
        (X, Y, {"priors": [1, 1]}, "one value per class"),
        (X, Y, {"priors": [1, 1, -1]}, "not negative"),
    ],
)
def test_bad_input_is_explained_and_leaves_the_fit(x, y, options, message):
    kda = KernelDiscriminantAnalysis().fit(X[:, :2], Y)
    before = kda.predict_proba(X[:, :2])
    with pytest.raises(ka.KernalignError, match=message):
        kda.set_params(**options).fit(x, y)
    assert np.array_equal(kda.predict_proba(X[:, :2]), before)
