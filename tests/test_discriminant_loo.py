"""Leave-one-out posteriors, the discriminant axes, and their plot."""

import pickle
from functools import partial

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from discriminant_support import blobs, each_model
from kernalign import reference
from kernalign import sklearn as ks
from kernalign._kernalign import explain
from matplotlib.figure import Figure
from sklearn import datasets
from support import assert_close

X, Y = blobs(60)


def assert_equals_refitting(kind, x, y, sample_weight=None, **options):
    ours, theirs = (
        each.fit(x, y, sample_weight=sample_weight, **options).loo_proba(
            x, y, sample_weight=sample_weight
        )
        for each in (kind, getattr(reference, kind.__name__))
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@each_model
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unbiased": False, "priors": [0.5, 0.0, 0.5]},
        {"sample_weight": np.arange(60) % 4 * 0.7},
        {"shrinkage": 0.3, "sample_weight": np.arange(60) % 4},
        {"shrinkage": "auto"},
    ],
    ids=["plain", "priors", "weights", "shrunk", "auto"],
)
def test_options(kind, options):
    assert_equals_refitting(kind, np.c_[X, X.sum(axis=1), np.ones(60)], Y, **options)


@each_model
def test_wine(kind):
    assert_equals_refitting(kind, *datasets.load_wine(return_X_y=True))


@each_model
@pytest.mark.parametrize("shrinkage", [0.1, "auto"])
def test_wide_data(kind, shrinkage):
    assert_equals_refitting(kind, *blobs(18, 40), shrinkage=shrinkage)


@each_model
@pytest.mark.parametrize("n", [20, 21, 22])
def test_redundant_columns_where_a_row_less_is_too_few_to_tell(kind, n):
    x, y = blobs(n, 10)
    assert_equals_refitting(kind, np.c_[x, 2 * x], y, shrinkage="auto")


@each_model
def test_the_closed_form_is_the_fits_of_each_row(kind):
    x, y = blobs(1500, 6)
    x = np.asfortranarray(x + 1e9)
    model = kind.fit(x, y)
    closed, routes = explain(lambda: model.loo_proba(x, y))
    refitted, others = explain(lambda: model.loo_proba(x, y), ["LeaveOneOutUpdates"])
    assert "LeaveOneOutUpdates" in routes - others
    np.testing.assert_allclose(closed, refitted, rtol=0, atol=1e-12)


@each_model
@pytest.mark.parametrize("shrinkage", [1e-4, 0.3, 1.0, "auto"])
@pytest.mark.parametrize(("n", "columns"), [(101, 1), (203, 11), (50, 30)])
def test_a_shrunk_fit_gives_the_fits_of_each_row(kind, shrinkage, n, columns, rng):
    x, y = blobs(n, columns)
    x = np.asfortranarray((x + 1e6) * np.geomspace(1e-100, 1e100, columns))
    for weights, unbiased in (None, True), (rng.integers(4, size=n) * 0.6, False):
        model = kind.fit(x, y, shrinkage=shrinkage, sample_weight=weights, unbiased=unbiased)
        held_out = partial(model.loo_proba, x, y, sample_weight=weights)
        (fast, routes), (refitted, others) = (
            explain(held_out, forbidden) for forbidden in ([], ["ShrunkLeaveOneOut"])
        )
        assert "ShrunkLeaveOneOut" in routes - others or weights is not None
        np.testing.assert_allclose(fast, refitted, rtol=0, atol=1e-9)


@each_model
@pytest.mark.parametrize("shrinkage", [None, 0.2, "auto"])
def test_a_row_that_dominates_its_class(kind, shrinkage):
    x = X.copy()
    x[7, 0], x[20, 1] = 1e6, 40
    assert_equals_refitting(kind, x, Y, shrinkage=shrinkage)


@pytest.mark.parametrize(
    ("kind", "shrinkage"), [(ka.LdaModel, None), (ka.LdaModel, 0.2), (ka.QdaModel, "auto")]
)
def test_a_row_that_takes_a_column_or_a_class_with_it(kind, shrinkage):
    rows = np.arange(60)
    for x, y in [
        (np.c_[X, rows == 5], Y),
        (np.c_[X, X[:, 0] + (rows == 5)], Y),
        (X, np.where(rows == 5, -1, Y)),
        (X, np.where(rows < 2, -1, Y)),
    ]:
        assert_equals_refitting(kind, x, y, shrinkage=shrinkage)


def test_a_class_that_cannot_spare_a_row_is_refused():
    y = np.where(np.arange(60) < 5, 3, Y)
    with pytest.raises(ka.InsufficientDataError, match="without row 0, class 3 has too few rows"):
        ka.QdaModel.fit(X, y).loo_proba(X, y)


@each_model
def test_frames_labels_orders_and_pickles(kind):
    frame, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(np.array(list("uvw"))[Y])
    model = pickle.loads(pickle.dumps(kind.fit(frame, labels, unbiased=False)))
    expected = kind.fit(X, Y, unbiased=False).loo_proba(X, Y)
    assert_close(model.loo_proba(frame[::-1], labels[::-1]), expected[::-1])
    assert model.loo_proba(frame.astype("float32"), labels).dtype == "float32"
    with pytest.raises(ka.InvalidInputError, match="another order"):
        model.loo_proba(frame[list("bacd")], labels)
    # Format 1 has no options.
    del vars(model)["_options"]
    assert_close(model.loo_proba(frame, labels), expected)


@each_model
@pytest.mark.parametrize(
    ("x", "y"), [(X[1:], Y[1:]), (X + 1, Y), (X, Y[::-1]), (X, Y + 1), (blobs(60, seed=1)[0], Y)]
)
def test_other_rows_are_refused(kind, x, y):
    with pytest.raises(ka.InvalidInputError, match=r"another model|other classes"):
        kind.fit(X, Y).loo_proba(x, y)


def test_the_model_of_an_estimator_refits_as_the_estimator_would():
    x, y = blobs(18, 40)
    for estimator in (
        ks.LinearDiscriminantAnalysis(),
        ks.QuadraticDiscriminantAnalysis(reg_param=0.5),
    ):
        held_out = estimator.set_params(priors=[1, 1, 1]).fit(x, y).model_.loo_proba(x, y)
        assert_close(held_out[0], estimator.fit(x[1:], y[1:]).predict_proba(x[:1])[0])


@pytest.mark.parametrize(("columns", "shrinkage"), [(4, None), (200, 0.5)])
def test_scalings_give_the_coordinates(columns, shrinkage):
    x, y = blobs(60, columns)
    model = ka.LdaModel.fit(x, y, shrinkage=shrinkage)
    assert_close((x - model.priors @ model.means) @ model.scalings, model.transform(x))


def test_the_plot_shows_each_class_at_its_coordinates():
    labels = np.array(["$a$", "_b", "c"])[Y]
    model = ka.LdaModel.fit(X, labels)
    ax = model.plot(X, labels, Figure().subplots())
    assert_close(np.asarray(ax.collections[1].get_offsets()), model.transform(X)[Y == 1])
    texts = ax.get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["$a$", "_b", "c"]
    assert not any(text.get_parse_math() for text in texts)


def test_the_plot_of_one_axis_is_a_histogram():
    ax = ka.LdaModel.fit(X, Y > 0).plot(X, Y > 0, Figure().subplots())
    assert_close([patch.get_data().values.sum() for patch in ax.patches], [1.0, 1.0])
    with pytest.raises(ka.InvalidInputError, match="no axis"):
        ka.LdaModel.fit([-1, 1, -2, 2], [0, 0, 1, 1]).plot([0, 1], [0, 1])
