"""Labels of unusual types give what their class numbers give, wherever labels are taken."""

import datetime

import kernalign as ka
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernalign import reference
from kernalign.sklearn import hsic_classif
from support import close

CODES = np.arange(30) % 3
X = np.random.default_rng(0).normal(size=(30, 2)) + CODES[:, None]
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(CODES, "D"))

TIMES = {
    "numpy": DAYS.to_numpy("datetime64[ns]"),
    "pandas": DAYS,
    "time zone": DAYS.dt.tz_localize("UTC"),
    "durations": DAYS - DAYS[0],
    "polars": pl.Series([datetime.date(2020, 1, 1 + code) for code in CODES.tolist()]),
}
OTHERS = {
    "float categories": pd.Series(CODES / 2, dtype="category"),
    "MultiIndex": pd.MultiIndex.from_arrays([CODES // 2, CODES % 2]),
    "beyond int64": [(1, 2**63, 2**63 + 1)[code] for code in CODES],
}


@pytest.mark.parametrize("name", TIMES | OTHERS)
def test_as_classes_and_as_groups(name):
    def results(labels):
        model = ka.LdaModel.fit(X, labels)
        priors = dict(zip(model.classes, [1, 2, 5], strict=True))
        return (
            ka.LdaModel.fit(X, labels, priors=priors).predict_proba(X),
            ka.KernelMatrix.from_labels(labels),
            ka.hsic_test(*X.T, groups=labels, n_permutations=9, rng=0).null_distribution,
            ka.hsic_screen(X[:, 0], X[:, 1], groups=labels, rng=0).pvalue,
        )

    for actual, expected in zip(results((TIMES | OTHERS)[name]), results(CODES), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", OTHERS)
def test_with_the_delta_kernel(name):
    assert ka.cka(OTHERS[name], CODES, kernel="delta") == 1
    np.testing.assert_array_equal(hsic_classif(X, OTHERS[name]), hsic_classif(X, CODES))


def test_float_categories_get_delta_by_default():
    assert ka.hsic_test(X, OTHERS["float categories"]).kernels[1] == ka.Delta(balanced=True)


@pytest.mark.parametrize("name", ["pandas", "time zone", "durations"])
def test_a_missing_time_is_refused(name):
    with pytest.raises(ka.InvalidInputError, match=r"groups .* missing.* row 4"):
        ka.hsic_test(*X.T, groups=TIMES[name].mask(DAYS.index == 4))


@pytest.mark.parametrize(
    "values",
    [(-3, 0, 5), (0, 1, 10**12), (-(2**63), 0, 2**63 - 1), (2**63 - 3, 2**63 - 2, 2**63 - 1)],
)
def test_whole_numbers_close_together_or_far_apart(values):
    labels = np.array(values)[CODES]
    expected = reference.cka(X, CODES, kernel=("rbf", "delta"))
    assert ka.cka(X, labels, kernel=("rbf", "delta")) == close(expected)


class Name(str):
    pass


WORDS = np.array(["a", "ab", "é" * 40])[CODES]
TEXT = {
    "fixed width": WORDS,
    "big-endian": WORDS.astype(">U40"),
    "bytes": np.array([b"", b"a", b"a\0b"])[CODES],
    "strided": np.c_[WORDS, WORDS[::-1]][:, 0],
    "strided objects": np.c_[WORDS, WORDS[::-1]].astype(object)[:, 0],
    "unaligned objects": np.array([(0, str(word)) for word in WORDS], "i1,O")["f1"],
    "variable width": WORDS.astype("T"),
    "pandas": pd.Series(WORDS, dtype="string[python]"),
    "polars": pl.Series(WORDS),
    "lone surrogates": [("a", "\ud800", "\ud801")[code] for code in CODES],
    "a subclass in some rows": [(Name if row % 2 else str)(word) for row, word in enumerate(WORDS)],
}


@pytest.mark.parametrize("name", TEXT)
def test_strings_however_they_are_held(name):
    labels, expected = TEXT[name], CODES[:, None] == CODES
    np.testing.assert_array_equal(ka.kernel_matrix(labels), expected)
    np.testing.assert_array_equal(ka.kernel_matrix(labels[1:], labels), expected[1:])
    np.testing.assert_array_equal(ka.KernelMatrix.from_labels(labels), 2 * expected - 1)
    assert list(ka.LdaModel.fit(X, labels).classes) == list(labels[:3])


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pl.DataFrame])
def test_a_trailing_nul_counts(container):
    labels = container([("a", "a\0", "b")[code] for code in CODES])
    assert ka.cka(labels, CODES, kernel="delta") == 1
    np.testing.assert_array_equal(ka.kernel_matrix(labels, labels), CODES[:, None] == CODES)
    assert list(ka.LdaModel.fit(X, labels).classes) == ["a", "a\0", "b"]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_a_missing_value_among_strings_is_refused(missing, dtype):
    labels = pd.Series([*WORDS.tolist()[:-1], missing], dtype=dtype)
    with pytest.raises(ka.InvalidInputError, match=r"missing.* row 29"):
        ka.cka(labels, CODES, kernel="delta")
