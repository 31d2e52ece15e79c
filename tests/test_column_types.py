"""Every container gives the same types, values and missing cells."""

import datetime as dt

import kernalign as ka
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from kernalign._input import encode_columns, encode_labels, ensure_classes, read, read_labels
from numpy.testing import assert_array_equal

NAN, BIG = np.nan, 4 * 10**18
DATES = [dt.date(1970, 1, 3), None, dt.date(1970, 1, 1), dt.date(1970, 1, 3)]
MOMENTS = [date and dt.datetime.combine(date, dt.time()) for date in DATES]
ZONED = pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
WORDS, ORDER = ["low", None, "high", "low"], ["none", "low", "high"]
RANKED = pd.Series(WORDS, dtype=pd.CategoricalDtype(ORDER, ordered=True))


def everywhere(items):
    arrow = pa.array(items)
    filled = np.array([items[0] if item is None else item for item in items])
    return [
        items,
        [NAN if item is None else item for item in items] if type(items[0]) is not bool else items,
        [np.ma.masked if item is None else item for item in items],
        np.ma.array(filled, mask=[item is None for item in items]),
        pd.Series([pd.NA if item is None else item for item in items], dtype=object),
        pd.array(items),
        pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type)),
        pl.Series(items),
        arrow,
        pa.chunked_array([arrow[:2], arrow[2:]]),
    ]


DAYS = [172800, NAN, 0, 172800]
CASES = [
    (None, [3, NAN, 1, 3], everywhere([3, None, 1, 3])),
    (None, [0.5, NAN, 1, 3], everywhere([0.5, None, 1.0, 3.0])),
    (None, [7, NAN, 0, 7], everywhere([BIG + 7, None, BIG, BIG + 7])),
    ("boolean", [1, NAN, 0, 1], everywhere([True, None, False, True])),
    ("time", DAYS, everywhere(DATES) + everywhere(MOMENTS)),
    ("time", DAYS, [np.array(DATES, f"M8[{unit}]") for unit in ("D", "h", "10ms", "ns")]),
    ("time", DAYS, [ZONED, ZONED.tolist(), pa.array(ZONED), pl.Series(ZONED), pd.Index(ZONED)]),
    ("time", DAYS, [[t.to_pydatetime() for t in ZONED], pd.Series(MOMENTS).dt.to_period("D")]),
    (
        "time",
        [1.5, NAN, 0, 1.5],
        everywhere([dt.timedelta(0, 1.5), None, dt.timedelta(0), dt.timedelta(0, 1.5)]),
    ),
    ("time", [3600, NAN, 60, 0], everywhere([dt.time(1), None, dt.time(0, 1), dt.time()])),
    (
        "rank",
        [1, NAN, 2, 1],
        [
            RANKED,
            RANKED.array,
            pl.Series(WORDS, dtype=pl.Enum(ORDER)),
            pa.array(RANKED),
            pd.Series(pd.arrays.ArrowExtensionArray(pa.array(RANKED))),
        ],
    ),
    (
        "category",
        None,
        [
            *everywhere(WORDS),
            pd.Series(WORDS, dtype="category"),
            pd.Series([BIG, None, BIG + 1, BIG], dtype="Int64").astype("category"),
            pl.Series(WORDS, dtype=pl.Categorical),
            pa.array(WORDS).dictionary_encode(),
            pa.array(WORDS).dictionary_encode(null_encoding="encode"),
        ],
    ),
]


def framed(column):
    for library in pd, pl:
        if isinstance(column, library.Series):
            return library.DataFrame({"n": [0.0, 1, 2, 3], "it": column})
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"n": [0.0, 1, 2, 3], "it": column})
    return column


@pytest.mark.parametrize("hold", [lambda column: column, framed])
@pytest.mark.parametrize(
    ("kind", "expected", "column"),
    [(kind, expected, column) for kind, expected, columns in CASES for column in columns],
)
def test_a_column_with_a_gap(kind, expected, column, hold):
    table = read(hold(column), "x", missing=True)
    [matrix], types = encode_columns(table)
    values = matrix[:, -1]
    assert (types and types[-1]) == kind
    assert bool(table.times) == (kind == "time")
    if expected is None:
        assert_array_equal(np.isnan(values), [0, 1, 0, 0])
        assert values[0] == values[3] != values[2]
    else:
        assert_array_equal(values, expected)
    with pytest.raises(ka.InvalidInputError, match=r"x contains .*missing.* row 1\b"):
        ka.kernel_matrix(hold(column), kernel="delta")


@pytest.mark.parametrize("column", [column for *_, columns in CASES for column in columns])
def test_labels_with_a_gap(column):
    [codes], types = encode_columns(read_labels(column, "groups", missing=True))
    assert types == ("category",)
    assert_array_equal(np.isnan(codes[:, 0]), [0, 1, 0, 0])
    assert codes[0, 0] != codes[2, 0]


def test_floats_are_not_copied():
    x = np.ones((3, 2), "float32")
    [matrix], types = encode_columns(read(x, "x", missing=True))
    assert matrix is x
    assert types is None


def test_codes_and_origins_agree_across_tables():
    start = pd.Timestamp("2024-01-01")
    fitted = pd.DataFrame(
        {"id": BIG + np.arange(3), "at": start + pd.to_timedelta([0, 1, 2]), "word": list("abc")}
    )
    new = pl.DataFrame({"id": [BIG + 9], "at": [dt.date(2024, 1, 1)], "word": ["c"]})
    (ours, theirs), types = encode_columns(read(new, "x"), read(fitted, "y"))
    assert types == ("number", "time", "category")
    assert_array_equal((ours - theirs)[:, :2], [[9, 0], [8, -1e-9], [7, -2e-9]])
    assert_array_equal(ours[:, 2] == theirs[:, 2], [0, 0, 1])


def test_a_wholly_missing_column_fits_any_type():
    (new, _), types = encode_columns(read([None], "x", missing=True), read(["a"], "y"))
    assert types == ("category",)
    assert np.isnan(new).all()


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1], ["a"], "column 0 is a number in x, but a category in y"),
        (DATES[:1], [dt.timedelta(1)], "a date in x, but a duration in y"),
        (RANKED[:1], RANKED[:1].cat.reorder_categories(ORDER[::-1]), "ordered as"),
        ([[1, 2]], [[1]], "as many columns"),
    ],
)
def test_tables_that_disagree(a, b, message):
    with pytest.raises(ka.KernalignError, match=message):
        encode_columns(read(a, "x"), read(b, "y"))


def test_column_names():
    assert read(pd.DataFrame({"age": [1]}), "x").column_name(0) == "column 'age'"
    assert read(np.ones((1, 4)), "x").column_name(3) == "column 3"


def check_classes(y):
    table = read_labels(y, "y")
    ensure_classes(table, encode_labels(table))


@pytest.mark.parametrize(
    "y", [np.arange(10) / 3, np.arange(300) % 30 / 4, np.arange(100) ** 2, BIG + np.arange(30)]
)
def test_measurements_are_no_classes(y):
    with pytest.raises(ka.InvalidInputError, match=r"y must hold class labels.* continuous"):
        check_classes(y)
    check_classes(y.astype(str))


@pytest.mark.parametrize("y", [[0.5, 1.5] * 9, np.arange(3000.0) % 1000, [0, 1, 2, 3, 3]])
def test_classes_that_are_numbers(y):
    check_classes(y)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4])
def test_the_numbers_of_ml_dtypes(dtype):
    x = np.array([[1, 2], [3, 7], [0, -2]], "float32")
    assert_array_equal(ka.kernel_matrix(x.astype(dtype)), ka.kernel_matrix(x), strict=True)
    boxed = np.fromiter(x[:, 0].astype(dtype), object)
    assert_array_equal(ka.kernel_matrix(boxed, kernel="linear"), np.outer(x[:, 0], x[:, 0]))


class Scalar:
    """Hashable by identity, as a tensor of no dimensions is."""

    ndim = 0

    def __init__(self, value):
        self.item = lambda: value


@pytest.mark.parametrize("box", [Scalar, np.array])
def test_a_column_of_tensors_without_dimensions(box):
    values = [0.5, 2.0, 3.0]
    column = pd.Series(np.fromiter(map(box, values), object))
    for x in column, column.to_frame():
        assert_array_equal(ka.kernel_matrix(x), ka.kernel_matrix(values))


def test_masks_deep_in_a_list_count():
    images = [[np.ones(2), np.ones(2)], [np.ones(2), np.ma.array([1.0, 2], mask=[0, 1])]]
    with pytest.raises(ka.InvalidCellError, match="row 1, column 3"):
        read(images, "x", flatten=True)
