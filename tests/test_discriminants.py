"""LDA and QDA against recorded outputs, scikit-learn and the reference."""

import dataclasses
import pickle

import kernalign as ka
import numpy as np
import pytest
from discriminant_support import (
    assert_matches_reference,
    assert_same_model,
    assert_same_probabilities,
    blobs,
    each_model,
)
from sklearn import datasets, discriminant_analysis
from sklearn.covariance import oas
from support import assert_close, close, each_dtype, each_implementation, vectors


@each_implementation
@pytest.mark.parametrize("case", vectors("spec")["discriminant"])
def test_the_specification(lib, case):
    lda, qda = lib.LdaModel.fit(case["x"], case["y"]), lib.QdaModel.fit(case["x"], case["y"])
    for model, expected in (lda, case["lda"]), (qda, case["qda"]):
        assert model.classes.tolist() == expected["classes"]
        assert model.predict(case["queries"]).tolist() == expected["pred"]
        assert [model.predict_row(row) for row in case["queries"]] == expected["pred"]
    assert_close(lda.coef.ravel(), case["lda"]["w"])
    assert_close(lda.intercept, case["lda"]["b"])
    assert_close(qda.means.ravel(), case["qda"]["means"])
    assert_close(qda.log_det, case["qda"]["log_det"])
    assert_close(np.log(qda.priors), case["qda"]["log_prior"])


@each_implementation
def test_mass(lib):
    case = vectors("peers")["discriminant"]
    for kind, name in (lib.LdaModel, "MASS_lda_posterior"), (lib.QdaModel, "MASS_qda_posterior"):
        actual = kind.fit(case["x"], case["y"]).predict_proba(case["queries"])
        assert actual == close(np.array(case[name]))


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
@pytest.mark.parametrize("priors", [None, [0.6, 0.1, 0.3]])
def test_scikit_learn(load, priors):
    x, y = load(return_X_y=True)
    for kind, peer in (
        (ka.LdaModel, discriminant_analysis.LinearDiscriminantAnalysis),
        (ka.QdaModel, discriminant_analysis.QuadraticDiscriminantAnalysis),
    ):
        model = kind.fit(x, y, priors=priors, unbiased=False)
        assert_close(model.predict_log_proba(x), peer(priors=priors).fit(x, y).predict_log_proba(x))


@each_model
@each_dtype
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(9, 1, 2), (61, 7, 5), (700, 8, 9), (900, 17, 17), (5003, 33, 3), (600, 70, 2)]
)
def test_shapes_and_layouts(kind, dtype, order, shape):
    x, y = blobs(*shape)
    assert_matches_reference(kind, x.astype(dtype, order=order), y, dtype)


@each_model
@pytest.mark.parametrize("shrinkage", [None, 0.3, 1, "auto"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_integer_weights_are_repeated_rows(kind, shrinkage, unbiased, rng):
    x, y = blobs(classes=4)
    weights = rng.integers(4, size=len(y)) * (y != 2)
    x[weights == 0] *= 1e300
    options = {"shrinkage": shrinkage, "unbiased": unbiased}
    model = kind.fit(x, y, sample_weight=weights, **options)
    x, y = x.repeat(weights, axis=0), y.repeat(weights)
    assert model.classes.tolist() == [0, 1, 3]
    assert_same_model(model, kind.fit(x, y, **options), x)
    assert_matches_reference(kind, x, y, **options)


@each_model
def test_small_weights_need_the_biased_estimate(kind):
    x, y = blobs()
    weights = np.full(len(y), 1 / len(y))
    model = kind.fit(x, y, sample_weight=weights, unbiased=False, shrinkage="auto")
    assert_same_model(model, kind.fit(x, y, unbiased=False, shrinkage="auto"), x)
    with pytest.raises(ka.InsufficientDataError, match="scale sample_weight"):
        kind.fit(x, y, sample_weight=weights)


def test_automatic_shrinkage_is_oas_of_the_standardised_residuals():
    x, y = blobs(90, 12)
    model = ka.LdaModel.fit(x, y, shrinkage="auto")
    residuals = x - model.means[y]
    # As many rows with the same covariance as there are degrees of freedom.
    rows = np.zeros((90 - 3, 12))
    rows[:12] = np.linalg.qr(residuals / residuals.std(axis=0), mode="r")
    assert 0 < model.shrinkage < 1
    assert model.shrinkage == close(oas(rows, assume_centered=True)[1])


@each_model
@pytest.mark.parametrize("copies", [1, 3])
def test_shrinkage_keeps_every_column_of_wide_data(kind, copies):
    x, y = blobs(30, 70)
    x, y = x.repeat(copies, axis=0), y.repeat(copies)
    x[:, 5] = 2
    assert kind.fit(x, y, shrinkage="auto").dropped_features.tolist() == [5]
    assert_matches_reference(kind, x, y, shrinkage="auto")
    with pytest.raises((ka.SingularMatrixError, ka.InsufficientDataError), match="shrinkage"):
        kind.fit(x, y)


@pytest.mark.parametrize("shrinkage", [0.2, "auto"])
def test_a_shrunk_class_may_have_one_row(shrinkage):
    x, y = blobs()
    y[0] = 7
    assert_matches_reference(ka.QdaModel, x, y, shrinkage=shrinkage)
    with pytest.raises(ka.InsufficientDataError, match=r"class 7 has too few rows \(1\)"):
        ka.QdaModel.fit(x, y)


@pytest.mark.parametrize("shape", [(200, 6, 4), (200, 3, 9)])
def test_coordinates_are_white_within_classes_and_ordered_between(shape):
    x, y = blobs(*shape)
    model = ka.LdaModel.fit(x, y)
    centres = model.transform(model.means)
    within = model.transform(x) - centres[y]
    assert_close(within.T @ within / (200 - shape[2]), np.eye(3))
    between = centres.T * model.priors @ centres
    assert_close(between / between.trace(), np.diag(model.explained_variance_ratio))
    assert (np.diff(model.explained_variance_ratio) < 0).all()


def test_an_axis_along_which_the_means_do_not_differ_is_zero():
    square = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    model = ka.LdaModel.fit(np.vstack([square + 0.7 * c for c in range(3)]), np.arange(12) // 4)
    assert model.explained_variance_ratio == close([1, 0])
    assert model.transform([[5, -3]])[0, 1] == 0


@each_model
def test_priors(kind):
    x, y = blobs()
    names = np.array(["b", "c", "a"])[y]
    by_label = kind.fit(x, names, priors={"c": 1, "a": 5, "b": 4})
    assert by_label.priors == close([0.5, 0.4, 0.1])
    never = kind.fit(x, y, priors=[0.5, 0, 0.5])
    for queries in x, x * 1e200:
        assert 1 not in never.predict(queries)
        assert (never.predict_proba(queries)[:, 1] == 0).all()
        assert np.isfinite(never.predict_log_proba(queries)[:, [0, 2]]).all()


@each_model
@pytest.mark.parametrize("unit", [1, 0.3, 7e-5])
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_ties_go_to_the_first_class(kind, unit, classes):
    x = np.add.outer(2 * np.arange(classes), [-1, 0, 1]).ravel() * unit
    model = kind.fit(x, np.arange(3 * classes) // 3)
    midpoints = (2 * np.arange(classes - 1) + 1) * unit
    assert model.predict(midpoints).tolist() == list(range(classes - 1))
    assert model.predict_proba(midpoints).argmax(axis=1).tolist() == list(range(classes - 1))


@each_model
@each_dtype
def test_a_row_alone_is_as_in_a_block(kind, dtype):
    x, y = blobs(400, 21, 11)
    x = x.astype(dtype)
    model = kind.fit(x, y)
    alone = np.vstack([model.predict_log_proba(row[None]) for row in x])
    assert alone.dtype == dtype
    np.testing.assert_array_equal(alone, model.predict_log_proba(x))
    np.testing.assert_array_equal([model.predict_row(row) for row in x], model.predict(x))


@each_model
@pytest.mark.usefixtures("restore_threads")
def test_many_batches_give_one_answer_at_any_thread_count_and_layout(kind):
    x, y = blobs(250_000, 20)
    order = np.argsort(y, kind="stable")
    x, y, results = x[order], y[order], []
    for threads, layout in (1, "C"), (2, "C"), (3, "F"):
        ka.set_num_threads(threads)
        data = np.asarray(x, order=layout)
        results.append(kind.fit(data, y).predict_log_proba(data))
    assert (results[0] == results[1]).all()
    assert (results[0] == results[2]).all()
    peer = getattr(
        discriminant_analysis,
        "LinearDiscriminantAnalysis" if kind is ka.LdaModel else "QuadraticDiscriminantAnalysis",
    )(solver="eigen")
    assert_same_probabilities(kind.fit(x, y, unbiased=False), x[::99], peer.fit(x, y), x[::99])


@each_model
def test_many_columns_with_redundant_ones_in_every_block(kind, rng):
    x, y = blobs(1500, 400, 2)
    redundant = list(range(7, 400, 29))
    clean = np.delete(x, redundant, axis=1)
    for column in redundant:
        x[:, column] = x[:, :column] @ rng.normal(size=column)
    model = kind.fit(x, y, unbiased=False)
    assert model.dropped_features.tolist() == redundant
    peer = discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen")
    if kind is ka.LdaModel:
        peer = discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")
    assert_same_probabilities(model, x, peer.fit(clean, y), clean)


@each_model
def test_models_are_immutable_and_pickle(kind):
    x, y = blobs(300, 19)
    model = kind.fit(x, np.array(["u", "v", "w"])[y], shrinkage=0.1)
    copy = pickle.loads(pickle.dumps(model))
    assert repr(copy) == f"{kind.__name__}(classes=['u', 'v', 'w'], features=19)"
    assert_same_model(copy, model, x)
    np.testing.assert_array_equal(copy.predict_log_proba(x), model.predict_log_proba(x))
    for each in model, copy:
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.priors = None
        with pytest.raises(ValueError, match="read-only"):
            each.means[0] = 0


@each_model
def test_a_damaged_state_is_refused(kind):
    state = kind.fit(*blobs()).__getstate__()
    state["_rule"]["weights"] = state["_rule"]["weights"][1:]
    with pytest.raises(ka.InvalidInputError, match="damaged"):
        kind.__new__(kind).__setstate__(state)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("classes", [2, 3, 4, 5, 9])
@pytest.mark.parametrize("shape", [(2, 3), (31, 2), (133, 9), (700, 70)])
def test_lda_gives_the_same_bits_in_either_order_and_for_a_row_alone(shape, classes, dtype, rng):
    y = np.arange(400) % classes
    model = ka.LdaModel.fit(rng.normal(size=(400, shape[1])) + y[:, None] + 1e3, y)
    x = (3 * rng.normal(size=shape) + 1e3).astype(dtype)
    x[-1] = 1e30
    for method in model.predict, model.predict_proba, model.predict_log_proba, model.transform:
        np.testing.assert_array_equal(method(np.asfortranarray(x)), method(x))
        np.testing.assert_array_equal(method(x[1:2]), method(x)[1:2])
    x[1, 1] = np.nan
    with pytest.raises(ka.InvalidInputError, match="row 1, column 1"):
        model.predict_proba(np.asfortranarray(x))
