import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from support import assert_close, close

SQUARE = np.random.default_rng(0).normal(size=(67, 67))
LABELS = np.arange(67) % 3
FORMS = {
    "dense": (lambda: ka.KernelMatrix(SQUARE), SQUARE),
    "flat": (lambda: ka.KernelMatrix.from_flat(SQUARE.ravel(), 67), SQUARE),
    "identity": (lambda: ka.KernelMatrix.identity(67), np.eye(67)),
    "labels": (lambda: ka.KernelMatrix.from_labels(LABELS), reference.from_labels(LABELS)),
}

each_form = pytest.mark.parametrize(("build", "dense"), FORMS.values(), ids=FORMS)


@each_form
def test_methods(build, dense):
    k = build()
    assert k.n == 67
    assert k[2, 5] == k.get(2, 5) == dense[2, 5]
    assert k.trace() == close(dense.trace())
    assert k.frobenius_norm_sq() == close(np.sum(dense**2))
    for build_other, other in FORMS.values():
        assert k.frobenius_inner(build_other()) == close(np.sum(dense * other))
    assert isinstance(k.center(), ka.KernelMatrix)
    assert_close(k.center(), reference.center(dense))
    np.testing.assert_array_equal(np.asarray(k), dense)
    assert np.asarray(k, dtype="float32").dtype == "float32"


@each_form
def test_an_index_out_of_range(build, dense):
    with pytest.raises(IndexError):
        build()[0, len(dense)]


def test_a_copy_is_independent():
    k = ka.KernelMatrix(np.eye(2))
    np.array(k)[0, 0] = 5
    assert k[0, 0] == 1


def test_float32_stays_float32():
    k = ka.KernelMatrix(SQUARE.astype("float32"))
    assert np.asarray(k).dtype == np.asarray(k.center()).dtype == "float32"


def test_centering_survives_a_huge_offset():
    assert_close(ka.KernelMatrix(np.eye(3) + 1e15).center(), np.eye(3) - 1 / 3)


def test_wrong_shapes():
    with pytest.raises(ka.NonSquareMatrixError):
        ka.KernelMatrix(np.ones((2, 3)))
    with pytest.raises(ka.DimensionMismatchError) as error:
        ka.KernelMatrix.from_flat([1, 2, 3], 2)
    assert (error.value.expected, error.value.got) == (4, 3)


def test_labels_are_held_in_linear_space():
    n = 1_000_000
    k = ka.KernelMatrix.from_labels(np.arange(n) % 2)
    assert (k.trace(), k.frobenius_norm_sq(), k[0, n - 1]) == (n, n**2, -1)
    assert ka.cka(k, k) == close(1)


def test_close_float_labels_chain_into_one_class():
    labels = [1.6e-10, 0, 3e-10, 0.8e-10]
    for k in np.asarray(ka.KernelMatrix.from_labels(labels)), reference.from_labels(labels):
        assert k[0].tolist() == [1, 1, -1, 1]


def test_centering_an_asymmetric_matrix_in_fortran_order(rng):
    dense = rng.normal(size=(40, 40)).T
    assert_close(ka.KernelMatrix(dense).center(), reference.center(dense))


@pytest.mark.parametrize("orders", ["CC", "FF", "CF"])
@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd"])
def test_the_inner_product_of_stored_matrices(dtypes, orders, rng):
    a, b = map(np.asarray, rng.random((2, 203, 203)), dtypes, orders)
    expected = (a.astype(float) * b).sum()
    assert_close(ka.KernelMatrix(a).frobenius_inner(ka.KernelMatrix(b)), expected)
