"""`kernalign.dask.fit_lda` and `fit_qda`."""

import kernalign as ka
import kernalign.dask as kd
import numpy as np
import pandas as pd
import pytest
from dask_support import assert_same_error, assert_same_model, chunked, in_this_thread, ragged

__all__ = ["in_this_thread"]
pytestmark = [
    pytest.mark.usefixtures("in_this_thread"),
    pytest.mark.parametrize(
        ("fit", "model"), [(kd.fit_lda, ka.LdaModel), (kd.fit_qda, ka.QdaModel)], ids=["lda", "qda"]
    ),
]


@pytest.fixture
def data(rng):
    """Sorted by class, so that most chunks lack most classes."""
    y = np.sort(rng.integers(4, size=400))
    return rng.normal(size=(400, 5)) + y[:, None] * rng.normal(size=5), y


@pytest.mark.parametrize(
    "options",
    [{}, {"shrinkage": "auto", "unbiased": False}, {"priors": {0: 1, 1: 2, 2: 3, 3: 4}}],
    ids=str,
)
def test_options(fit, model, data, options):
    assert_same_model(fit(*chunked(*data), **options), model.fit(*data, **options))


@pytest.mark.parametrize(
    "labels", [list("dbca"), np.array(list("dbca"), object), np.array([9, 3, 5, 1], "M8[D]")]
)
def test_labels_and_a_redundant_column(fit, model, data, labels):
    x, y = np.c_[data[0], data[0].sum(axis=1)], np.asarray(labels)[data[1]]
    got = fit(*chunked(x, y))
    assert_same_model(got, model.fit(x, y))
    assert got.dropped_features.tolist() == [5]


def test_weights_of_which_a_whole_chunk_is_zero(fit, model, data, rng):
    weights = rng.integers(4, size=400) * (np.arange(400) >= 60)
    got = fit(*chunked(*data), sample_weight=ragged(weights, 0.5))
    assert_same_model(got, model.fit(*data, sample_weight=weights))


@pytest.mark.parametrize("fault", ["x", "y", "weight", "length", "one class", "measurements"])
def test_errors_are_those_in_memory(fit, model, data, fault):
    (x, y), weights = data, None
    if fault in ("x", "y"):
        x[211, 4] = x[390, 0] = np.nan
    if fault == "y":
        y = np.where(np.arange(400) == 333, np.nan, y)
    elif fault == "weight":
        weights = np.where(np.arange(400) == 277, -1.0, 1.0)
    y = {"length": y[1:], "one class": y * 0, "measurements": x[:, 1]}.get(fault, y)
    assert_same_error(
        lambda: model.fit(x, y, sample_weight=weights),
        lambda: fit(*chunked(x, y), sample_weight=weights),
    )


def test_categorical_series(fit, model, data):
    x, y = data
    months = pd.Series(pd.Categorical.from_codes(y, pd.date_range("2020", periods=6, freq="MS")))
    assert_same_model(fit(ragged(x, 0.3), months), model.fit(x, months))
    codes = pd.Series(np.arange(400) % 7, dtype="category")
    assert_same_error(lambda: model.fit(codes, y), lambda: fit(codes, ragged(y, 0.3)))
