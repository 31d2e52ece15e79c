"""What must hold for any input."""

import kernalign as ka
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernalign.parity.scores import KERNELS
from scipy.stats import ortho_group
from support import dependent_samples

seeds = st.integers(0, 2**32 - 1)
pairs = st.builds(
    dependent_samples, st.integers(6, 150), st.integers(2, 12), st.integers(2, 12), seed=seeds
)
kernels = st.sampled_from(KERNELS)


def kernels_except(*families):
    return st.sampled_from([kernel for kernel in KERNELS if not isinstance(kernel, families)])


def centered_scores(x, y, kernel):
    return [ka.cka(x, y, kernel=kernel, unbiased=unbiased) for unbiased in (False, True)]


def scores(x, y, kernel):
    return [ka.kta(x, y, kernel=kernel), *centered_scores(x, y, kernel)]


def same(expected):
    return pytest.approx(expected, abs=1e-10)


@given(pairs, kernels, kernels)
def test_symmetry(pair, first, second):
    x, y = pair
    assert scores(x, y, (first, second)) == same(scores(y, x, (second, first)))


@given(pairs, kernels)
def test_a_variable_aligns_with_itself(pair, kernel):
    x, _ = pair
    assert scores(x, x, kernel) == same([1, 1, 1])


@given(pairs, kernels_except(ka.Polynomial), st.floats(-30, 30))
def test_scale_invariance(pair, kernel, exponent):
    x, y = pair
    assert scores(x * 10**exponent, y, kernel) == same(scores(x, y, kernel))


@given(pairs, kernels_except(ka.Polynomial, ka.Cosine), st.floats(-1e3, 1e3))
def test_shift_invariance(pair, kernel, shift):
    x, y = pair
    assert centered_scores(x + shift, y, kernel) == same(centered_scores(x, y, kernel))


@given(pairs, kernels_except(ka.Laplacian), seeds)
def test_rotation_invariance(pair, kernel, seed):
    x, y = pair
    rotation = ortho_group.rvs(x.shape[1], random_state=seed)
    assert scores(x @ rotation, y, kernel) == same(scores(x, y, kernel))


@given(pairs, kernels, seeds)
def test_row_order_invariance(pair, kernel, seed):
    x, y = pair
    order = np.random.default_rng(seed).permutation(len(x))
    assert scores(x[order], y[order], kernel) == same(scores(x, y, kernel))


@given(pairs, kernels)
def test_samples_score_as_their_matrices_do(pair, kernel):
    k, l = (ka.kernel_matrix(z, kernel=kernel) for z in pair)
    assert scores(*pair, kernel) == same(scores(k, l, None))


@given(pairs, kernels)
def test_kernel_matrices_are_symmetric_and_positive_semidefinite(pair, kernel):
    k = ka.kernel_matrix(pair[0], kernel=kernel)
    assert np.abs(k - k.T).max() <= 1e-12 * k.max()
    assert np.linalg.eigvalsh(k)[0] >= -1e-10 * k.trace()
