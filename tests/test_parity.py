"""Every kernel, operand form and dtype against the reference."""

from itertools import product

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign.parity.scores import KERNELS
from support import (
    assert_close,
    assert_kernel_matrix_matches,
    assert_scores_match,
    dependent_samples,
    each_dtype,
)

each_kernel = pytest.mark.parametrize(
    "kernel", [*KERNELS, ka.RBF(gamma=0.2), ka.Laplacian(3.0), ka.Polynomial()], ids=repr
)

FORMS = {
    "array": lambda x: (reference.kernel_matrix(x).astype(x.dtype), "precomputed"),
    "KernelMatrix": lambda x: (ka.KernelMatrix(reference.kernel_matrix(x)), "linear"),
    "from_labels": lambda x: (ka.KernelMatrix.from_labels(x[:, :3].argmax(axis=1)), "rbf"),
    "strings": lambda x: (np.array(["u", "v", "w"])[x[:, :3].argmax(axis=1)], "rbf"),
    "delta": lambda x: (x[:, :2].round(), "delta"),
    "rbf": lambda x: (x, "rbf"),
    "linear": lambda x: (x, "linear"),
    "cosine": lambda x: (x, "cosine"),
}


@each_kernel
@each_dtype
@pytest.mark.parametrize("columns", [2, 11])
def test_kernel_matrix(kernel, dtype, columns):
    x, y = dependent_samples(70, columns, columns, dtype)
    assert_kernel_matrix_matches(x, kernel=kernel, dtype=dtype)
    assert_kernel_matrix_matches(x[:37], y, kernel=kernel, dtype=dtype)


@each_kernel
@each_dtype
def test_scores_of_samples(kernel, dtype):
    assert_scores_match(*dependent_samples(139, dtype=dtype), kernel, dtype)


@each_dtype
@pytest.mark.parametrize("family", [ka.RBF, ka.Laplacian, ka.Matern])
@pytest.mark.parametrize("columns", [3, 7])
def test_one_bandwidth_per_column(family, columns, dtype):
    widths = np.geomspace(0.01, 100, columns)
    x, y = ((z * widths).astype(dtype) for z in dependent_samples(70, columns, columns))
    kernel = family(bandwidth=tuple(3 * widths))
    assert_kernel_matrix_matches(x, y, kernel=kernel, dtype=dtype)
    assert_scores_match(x, y, kernel, dtype)


@each_dtype
@pytest.mark.parametrize(("first", "second"), list(product(FORMS, repeat=2)))
def test_every_pair_of_operand_forms(first, second, dtype):
    x, y = dependent_samples(70, dtype=dtype)
    (a, kernel_a), (b, kernel_b) = FORMS[first](x), FORMS[second](y)
    assert_scores_match(a, b, (kernel_a, kernel_b), dtype)


@pytest.mark.parametrize("form", ["array", "rbf", "linear"])
@pytest.mark.parametrize("dtypes", [("float32", "float64"), ("float64", "float32")], ids="-".join)
def test_mixed_dtypes(form, dtypes):
    samples = map(np.ndarray.astype, dependent_samples(70), dtypes)
    (a, kernel), (b, _) = map(FORMS[form], samples)
    assert_scores_match(a, b, (kernel, kernel), "float32")


def test_a_float32_partner_does_not_round_float64_samples():
    x, y = dependent_samples(70)
    for kernel in "rbf", "linear":
        assert_scores_match(x + 1e8, y.astype("float32"), kernel, "float32")


def test_kernel_matrix_of_mixed_dtypes_is_float64():
    x, y = dependent_samples(40, 6, 6)
    assert_kernel_matrix_matches(x.astype("float32"), y, kernel="rbf")


@each_dtype
@pytest.mark.parametrize("kernel", ["rbf", "linear", "distance"])
def test_independent_samples(kernel, dtype, rng):
    assert_scores_match(*rng.normal(size=(2, 200, 5)).astype(dtype), kernel, dtype)


@each_dtype
@pytest.mark.parametrize("kernel", [ka.RBF(1.0), ka.Matern(0.5, 1.0), ka.Distance()], ids=repr)
@pytest.mark.parametrize("trouble", ["near duplicates", "duplicates", "far clusters", "outlier"])
def test_pairs_whose_expanded_square_cancels(trouble, kernel, dtype, rng):
    x, y = dependent_samples(90, 8)
    if trouble == "far clusters":
        x[::2] += 1e4
    elif trouble == "outlier":
        x[0] += 1e4
    else:
        x[45:] = x[:45] + (1e-6 * rng.normal(size=(45, 8)) if trouble == "near duplicates" else 0)
    x, y = x.astype(dtype), y.astype(dtype)
    assert_kernel_matrix_matches(x, kernel=kernel, dtype=dtype)
    assert_kernel_matrix_matches(x[:50].copy(), x, kernel=kernel, dtype=dtype)
    assert_close(ka.cka(x, y, kernel=kernel), reference.cka(x, y, kernel=kernel), dtype)
