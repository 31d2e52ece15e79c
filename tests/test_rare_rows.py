"""Where few rows differ from the rest, a draw sums over those alone, and gives the same sums."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from kernalign._kernalign import explain
from kernalign.parity.independence import replay_error

N = 400
Z = np.random.default_rng(0).normal(size=(4, N))
Z[1] += Z[0]
MOSTLY_ZEROS = np.exp(Z[0]) * (Z[0] > 1.5)
# Each with the route that it takes.
PAIRS = {
    "values, numbers": (MOSTLY_ZEROS, Z[1], "RareRow"),
    "counts, counts": (np.maximum(3 * Z[0] // 1, 2), np.maximum(2 * Z[1] // 1, 1), "RareRow"),
    "values, many classes": (MOSTLY_ZEROS, (np.exp(1.5 * Z[1]) // 1).astype(str), "RareRow"),
    "values, columns": (MOSTLY_ZEROS, Z[1:].T, "RareBlock"),
    "a flag, columns": (Z[0] > 2, Z[1:].T, "RareBlock"),
    "rows, rows": (Z.T * (Z[:1].T > 0.8), 1e3 + Z[::-1].T * (Z[1:2].T > 1.2), "RareBlock"),
    "a flag, a long tail": (Z[0] > 2, np.exp(3 * Z[1]), "RareBlock"),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_the_draws_are_those_of_the_definition(name, unbiased, order):
    *pair, route = PAIRS[name]
    x, y = pair[::order]
    options = {"unbiased": unbiased, "n_permutations": 49, "rng": 3}
    result, routes = explain(lambda: ka.hsic_test(x, y, **options))
    k, l = (reference.kernel_matrix(each, kernel="auto") for each in (x, y))
    assert f"{route}Permutations" in routes
    assert replay_error(result, k, l, 3) < 1e-8


@pytest.mark.parametrize("kernel", ["rbf", "distance", "laplacian"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_kernel_and_precision(kernel, dtype):
    x, y = (each.astype(dtype) for each in PAIRS["rows, rows"][:2])
    k, l = (reference.kernel_matrix(each.astype(float), kernel=kernel) for each in (x, y))
    result, routes = explain(lambda: ka.hsic_test(x, y, kernel=kernel, n_permutations=29, rng=3))
    assert "RareBlockPermutations" in routes
    assert replay_error(result, k, l, 3) < (1e-8 if dtype == "float64" else 1e-5)


def test_the_rows_of_an_indefinite_matrix_are_not_taken_for_equal():
    k = 1.0 * (np.abs(Z[0, :, None] - Z[0]) < 2.5)
    for y in Z[1], Z[1] > 3:
        result = ka.hsic_test(k, y, kernel=("precomputed", None), n_permutations=29, rng=3)
        assert replay_error(result, k, reference.kernel_matrix(y, kernel="auto"), 3) < 1e-8
