"""Kernel parameters, and the kernels with rules of their own."""

import dataclasses

import kernalign as ka
import numpy as np
import pytest
from kernalign.parity.scores import KERNELS
from support import (
    assert_close,
    assert_kernel_matrix_matches,
    dependent_samples,
    each_dtype,
    each_implementation,
)

X, _ = dependent_samples(20)


@pytest.mark.parametrize(
    "kernel",
    [
        ka.RBF(bandwidth="median"),
        ka.Laplacian(bandwidth="median"),
        ka.Matern(nu=2.5, bandwidth="median"),
        ka.Linear(),
        ka.Cosine(),
        ka.Polynomial(degree=2, scale=1.0, offset=1.0),
        ka.Delta(),
        ka.Distance(),
    ],
    ids=repr,
)
def test_a_name_means_the_defaults(kernel):
    assert type(kernel)() == kernel
    by_name = ka.kernel_matrix(X, kernel=type(kernel).__name__.lower())
    np.testing.assert_array_equal(by_name, ka.kernel_matrix(X, kernel=kernel))


def test_kernels_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ka.RBF().bandwidth = 2.0


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        *[(ka.RBF, {"bandwidth": bad}) for bad in (0, -1, np.nan, np.inf, "mean", (1, 0), ())],
        *[(ka.RBF, {"gamma": bad}) for bad in (-1, np.nan, np.inf)],
        (ka.RBF, {"bandwidth": 1.0, "gamma": 1.0}),
        (ka.Laplacian, {"bandwidth": -1}),
        (ka.Matern, {"nu": 2.0}),
        *[(ka.Polynomial, {"degree": bad}) for bad in (-1, 1.5)],
        (ka.Polynomial, {"scale": np.nan}),
    ],
)
def test_bad_parameters_are_named(family, parameters):
    with pytest.raises(ka.InvalidInputError, match="|".join(parameters)):
        ka.kernel_matrix(X, kernel=family(**parameters))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ka.InvalidInputError, match="laplacian"):
        ka.kernel_matrix(X, kernel="gauss")


def test_bandwidths_must_match_the_columns():
    with pytest.raises(ka.DimensionMismatchError):
        ka.kernel_matrix(X, kernel=ka.RBF((1.0, 2.0)))


@each_implementation
def test_cosine_of_a_zero_row_is_zero(lib):
    k = lib.kernel_matrix([[0, 0], [3e200, 4e200], [1e-200, 0]], kernel="cosine")
    assert_close(k, [[0, 0, 0], [0, 1, 0.6], [0, 0.6, 1]])


@each_implementation
@pytest.mark.parametrize(
    "x",
    [["a", "b", "a"], [0.0, 1e-300, -0.0], [[1, 2], [1, 3], [1, 2]], [2**53, 2**53 + 1, 2**53]],
)
def test_delta_compares_whole_rows_exactly(lib, x):
    assert lib.kernel_matrix(x, kernel="delta").tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


@each_implementation
def test_delta_shares_classes_between_its_arguments(lib):
    k = lib.kernel_matrix(["b", "z"], ["a", "b", "c"], kernel="delta")
    assert k.tolist() == [[0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern"])
def test_the_diagonal_is_exactly_one_and_far_pairs_are_zero(kernel):
    assert (ka.kernel_matrix(X, kernel=kernel).diagonal() == 1).all()
    assert ka.kernel_matrix([1e9], [0.0, 1.0], kernel=kernel).max() < 1e-300


@each_dtype
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_many_rows_against_one(kernel, dtype, rng):
    x = rng.normal(size=(700, 6)).astype(dtype)
    if getattr(kernel, "bandwidth", None) == "median":
        kernel = dataclasses.replace(kernel, bandwidth=(1, 2, 3, 4, 5, 6))
    assert_kernel_matrix_matches(x, x[3:4], kernel=kernel, dtype=dtype)
