"""Data and assertions for the tests of the discriminants."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign.parity.discriminants import model_errors
from support import TOLERANCE

each_model = pytest.mark.parametrize("kind", [ka.LdaModel, ka.QdaModel], ids=["lda", "qda"])


def blobs(n=120, columns=4, classes=3, seed=0):
    """Overlapping classes of unequal size and spread, with correlated columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % (classes + 1) % classes
    mixing = np.eye(columns) + rng.normal(size=(columns, columns)) / (3 * np.sqrt(columns))
    x = rng.normal(size=(n, columns)) @ mixing * (1 + y[:, None] / (4 * classes))
    return x + rng.normal(size=(classes, columns))[y] * 1.5 / np.sqrt(columns), y


def assert_same_model(model, expected, queries, dtype="float64"):
    assert max(model_errors(model, expected, queries)) <= TOLERANCE[dtype]


def assert_matches_reference(kind, x, y, dtype="float64", **options):
    expected = getattr(reference, kind.__name__).fit(x, y, **options)
    assert_same_model(kind.fit(x, y, **options), expected, x[:203], dtype)


def assert_same_probabilities(model, queries, expected, its_queries, within=1e-9):
    np.testing.assert_allclose(
        model.predict_proba(queries), expected.predict_proba(its_queries), rtol=0, atol=within
    )
