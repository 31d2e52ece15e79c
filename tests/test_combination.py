"""`combine_kernels`."""

import pickle

import kernalign as ka
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernalign import reference
from matplotlib.figure import Figure
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale
from support import close

WINE, CULTIVARS = scale(load_wine().data), load_wine().target
KERNELS = [ka.RBF(sigma) for sigma in (0.5, 1, 2, 4, 8)]
MATRICES = [reference.kernel_matrix(WINE, kernel=kernel) for kernel in KERNELS]


@pytest.mark.parametrize("unbiased", [False, True])
def test_five_widths_on_the_wine_data(unbiased):
    expected = reference.combine_kernels(MATRICES, CULTIVARS, unbiased=unbiased)
    assert (expected.weights == 0).any()
    for kernels, target, x in [
        (MATRICES, CULTIVARS, None),
        (np.array(MATRICES), reference.from_labels(CULTIVARS), None),
        (map(ka.KernelMatrix, MATRICES), CULTIVARS.astype(str), None),
        (KERNELS, CULTIVARS, pd.DataFrame(WINE)),
        (KERNELS[:3] + MATRICES[3:], ka.KernelMatrix.from_labels(CULTIVARS), WINE),
    ]:
        found = ka.combine_kernels(kernels, target, x=x, unbiased=unbiased)
        assert found.weights == close(expected.weights, 1e-9)
        assert found.weights.sum() == close(1, 1e-15)
        assert found.scores == close(expected.scores)
        assert found.score == close(expected.score)


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(4, 12), st.booleans())
def test_no_worse_than_scipy_even_for_dependent_kernels(seed, count, n, similar):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, n, 2))
    columns = [x if similar else rng.normal(size=n) for _ in range(count)]
    kernels = [reference.kernel_matrix(z, kernel=ka.RBF(rng.uniform(0.5, 5))) for z in columns]
    kernels += [kernels[0], kernels[0] + kernels[-1]]
    found, expected = (lib.combine_kernels(kernels, y) for lib in (ka, reference))
    assert (found.weights >= 0).all()
    assert found.score == close(expected.score, 1e-8)
    mixture = np.tensordot(found.weights, kernels, axes=1)
    assert found.score == close(reference.cka(mixture, y, kernel=("precomputed", "rbf")))


def test_a_known_mixture_is_recovered_whatever_the_scales(rng):
    kernels = [reference.kernel_matrix(z) for z in rng.normal(size=(3, 40))]
    factors, target = np.array([1e-120, 1, 1e120]), kernels[0] + 2 * kernels[1] + 3 * kernels[2]
    found = ka.combine_kernels([f * k for f, k in zip(factors, kernels, strict=True)], target)
    assert found.weights * factors / 1e-120 == close([1, 2, 3])
    assert found.score == close(1)
    with pytest.raises(ka.NumericalError, match=r"kernels\[1\].*underflows"):
        ka.combine_kernels([1e-200 * kernels[0], 1e200 * kernels[1]], target)


def test_factors_mix_as_their_matrices_do():
    factors = [ka.nystrom_factor(WINE, kernel=kernel, rank=10, rng=0) for kernel in KERNELS]
    expected = reference.combine_kernels([f.features @ f.features.T for f in factors], CULTIVARS)
    assert ka.combine_kernels(factors, CULTIVARS).weights == close(expected.weights, 1e-9)


def test_a_constant_kernel_gets_no_weight():
    found = ka.combine_kernels([np.full((178, 178), 0.1), *MATRICES], CULTIVARS)
    assert np.isnan(found.scores[0])
    assert found.weights == close([0, *ka.combine_kernels(MATRICES, CULTIVARS).weights])


def test_with_only_negative_scores_the_best_kernel_stands_alone():
    found = ka.combine_kernels([-MATRICES[3], -MATRICES[0], -MATRICES[2]], CULTIVARS)
    assert found.weights.tolist() == [0, 1, 0]
    assert found.score == found.scores.max() < 0


def test_delta_keeps_whole_numbers_that_floats_cannot_tell_apart():
    x = 2**60 + np.array([0, 0, 1, 1])
    found = ka.combine_kernels(["delta"], [0, 0, 1, 1], x=x)
    assert found.score == close(1)
    with pytest.raises(ka.InvalidInputError, match="float64 would round"):
        ka.combine_kernels(["linear", "delta"], [0, 0, 1, 1], x=x)


@pytest.mark.parametrize(
    ("kernels", "target", "message"),
    [
        ([], CULTIVARS, "empty"),
        (MATRICES[0], CULTIVARS, "list"),
        (ka.RBF(), CULTIVARS, "list"),
        (["rbf"], CULTIVARS, "x="),
        ([MATRICES[0], np.eye(3)], CULTIVARS, r"kernels\[1\] needs as many rows"),
        ({"bad": np.tri(178)}, CULTIVARS, r"kernels\['bad'\] is not symmetric"),
        ([MATRICES[0], np.nan * MATRICES[0]], CULTIVARS, r"kernels\[1\] contains NaN"),
        ([np.ones((178, 178))], CULTIVARS, r"0/0.*kernels\[0\]"),
        (MATRICES, 0 * CULTIVARS, "0/0.*target"),
    ],
)
def test_bad_input_is_explained(kernels, target, message):
    with pytest.raises(ka.KernalignError, match=message):
        ka.combine_kernels(kernels, target)


def test_names_are_plotted_as_typed():
    found = ka.combine_kernels({"a$_{b$": "rbf", "<b>": "linear"}, CULTIVARS, x=WINE)
    ax = pickle.loads(pickle.dumps(found)).plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a$_{b$", "<b>"]
    assert [bar.get_height() for bar in ax.patches] == found.scores.tolist()
