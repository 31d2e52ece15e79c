"""How an argument of a score is read: as a matrix, as labels or as samples."""

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign import reference
from support import assert_scores_match, close, dependent_samples, each_dtype

X, Y = dependent_samples(60)
K = reference.kernel_matrix(X)
CLASSES = Y.argmax(axis=1)
NAMES = np.array(["ant", "bee", "cat"])[CLASSES]

CATEGORIES = {
    "list": NAMES.tolist(),
    "unicode": NAMES,
    "bytes": NAMES.astype("S"),
    "object": NAMES.astype(object),
    "pandas strings": pd.Series(NAMES),
    "pandas categorical": pd.Series(NAMES, dtype="category"),
    "pandas categorical of numbers": pd.Series(CLASSES, dtype="category"),
    "pandas Categorical": pd.Categorical(CLASSES),
    "polars strings": pl.Series(NAMES),
    "polars categorical": pl.Series(NAMES).cast(pl.Categorical),
    "polars enum": pl.Series(NAMES).cast(pl.Enum(["cat", "bee", "ant", "unused"])),
}


@pytest.mark.parametrize("name", CATEGORIES)
def test_strings_and_categoricals_are_labels_or_get_delta(name):
    labels = CATEGORIES[name]
    assert ka.kta(K, labels) == close(reference.kta(K, CLASSES))
    expected = reference.kta(X, CLASSES, kernel=("rbf", "delta"))
    assert ka.kta(X, labels, kernel="rbf") == close(expected)


@pytest.mark.parametrize("labels", [CLASSES, CLASSES * 1.0, CLASSES > 0, np.arange(60) % 20 - 5])
def test_whole_numbers_are_labels_without_a_kernel_and_numbers_with_one(labels):
    assert_scores_match(K, labels)
    expected = reference.kta(X, labels.astype("float64"), kernel="rbf")
    assert ka.kta(X, labels, kernel="rbf") == close(expected)


def test_cka_is_the_same_for_labels_and_delta():
    assert ka.cka(K, CLASSES) == close(ka.cka(K, CLASSES, kernel=("precomputed", "delta")))


@pytest.mark.parametrize("values", [CLASSES + 0.5, np.arange(60) % 21])
def test_numbers_that_may_be_measurements_are_refused(values):
    with pytest.raises(ka.InvalidInputError, match="kernel=") as error:
        ka.cka(K, values)
    assert "from_labels" in str(error.value)
    assert_scores_match(K, ka.KernelMatrix.from_labels(values))


def test_samples_without_a_kernel_are_refused():
    with pytest.raises(ka.NonSquareMatrixError, match="kernel="):
        ka.cka(K, Y)


@each_dtype
def test_square_samples_do_not_pass_for_a_kernel_matrix(dtype, rng):
    samples = rng.normal(size=(512, 512)).astype(dtype)
    for a, b in (samples, np.eye(512)), (np.eye(512), samples + 1e3), (samples, np.arange(512) % 2):
        with pytest.raises(ka.InvalidInputError, match="kernel="):
            ka.cka(a, b)


@pytest.mark.parametrize("position", [(0, 1), (299, 0), (130, 257), (298, 299)])
def test_one_asymmetric_entry_is_noticed(position):
    k = np.eye(300)
    k[position] = 0.5
    with pytest.raises(ka.InvalidInputError, match="symmetric"):
        ka.cka(k, np.eye(300))


@pytest.mark.parametrize(("dtype", "noise"), [("float64", 1e-12), ("float32", 1e-6)])
def test_asymmetry_from_rounding_is_accepted(dtype, noise, rng):
    k = (K + noise * rng.random(K.shape)).astype(dtype)
    assert ka.cka(k, K) == close(1, rel=1e-5)


def test_an_asymmetric_kernel_matrix_has_biased_scores_only(rng):
    k = ka.KernelMatrix(K + rng.normal(size=K.shape))
    for b, kernel in (K, None), (CLASSES, None), (Y, "rbf"), (Y, "linear"):
        for name in "kta", "hsic", "cka":
            expected = getattr(reference, name)(k, b, kernel=kernel)
            assert getattr(ka, name)(k, b, kernel=kernel) == close(expected)
    with pytest.raises(ka.InvalidInputError, match="symmetric"):
        ka.hsic(k, K, unbiased=True)


@pytest.mark.parametrize("score", [ka.hsic, ka.cka])
def test_unbiased_scores_need_four_samples(score):
    with pytest.raises(ka.InsufficientDataError):
        score(X[:3], Y[:3], kernel="rbf", unbiased=True)


def test_unbiased_scores_keep_their_sign():
    first, second = [0, 0, 1, 1], [0, 1, 0, 1]
    assert ka.cka(first, second, unbiased=True) == close(-0.5)
    assert ka.hsic(first, second, unbiased=True) < 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: ka.kta(np.zeros_like(K), K),
        lambda: ka.cka(K, np.zeros(60, dtype=int)),
        lambda: ka.cka(X, np.full((60, 2), 0.1), kernel="linear"),
        lambda: ka.cka(K, np.eye(60), unbiased=True),
        lambda: ka.cka(X, np.arange(60), kernel=("linear", "delta"), unbiased=True),
    ],
)
def test_zero_over_zero_is_an_error(call):
    with pytest.raises(ka.NumericalError):
        call()


@pytest.mark.parametrize("kernel", [("rbf",), ("rbf",) * 3, 3.0])
def test_kernel_is_one_kernel_or_a_pair(kernel):
    with pytest.raises(ka.InvalidInputError, match="kernel"):
        ka.cka(X, Y, kernel=kernel)


@each_dtype
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n", [2, 15, 16, 37, 515, 1030])
def test_one_odd_entry_is_found_wherever_it_lies(n, order, dtype, rng):
    k = np.asarray(ka.kernel_matrix(rng.normal(size=(n, 2))), dtype, order)
    for row, col in {(0, 1), (0, n - 1), (n - 2, n - 1), (n // 2 - 1, n // 2), (n // 3, n - 1)}:
        for place in (row, col), (col, row):
            usual, k[place] = k[place], 2
            with pytest.raises(ka.InvalidInputError, match=rf"entry \[{row}, {col}\] is"):
                ka.nystrom_factor(k, kernel="precomputed")
            k[place] = np.nan
            with pytest.raises(ka.InvalidInputError, match="row {}, column {};".format(*place)):
                ka.nystrom_factor(k, kernel="precomputed")
            k[place] = usual
    assert ka.nystrom_factor(k, kernel="precomputed", rank=2).rank == 2
