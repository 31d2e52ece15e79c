"""Work that a screen spares itself, against the same screen with that work done."""

from functools import partial

import kernalign as ka
import numpy as np
import pytest
from kernalign._kernalign import explain


@pytest.mark.parametrize("kernel", ["auto", "distance"])
def test_a_very_strong_dependence_gets_the_floor_without_shuffles(kernel, rng):
    rare = np.exp(rng.normal(size=(2000, 2))) * (rng.random((2000, 2)) < 0.02)
    call = partial(ka.hsic_screen, rare, rare[:, 0], kernel=kernel, rng=0)
    (found, routes), (expected, _) = explain(call), explain(call, ["VarianceBound"])
    assert "VarianceBound" in routes
    np.testing.assert_allclose(found.pvalue, expected.pvalue, rtol=1e-12)
    assert found.pvalue[0] < 0.001 < found.pvalue[1]


def test_one_chance_meeting_of_rare_rows_is_still_shuffled():
    """It lies 70 standard deviations out, but one shuffle in 5,000 has it."""
    rare = np.arange(5000) == 7
    found, routes = explain(partial(ka.hsic_screen, rare[:, None], rare, rng=0))
    assert "VarianceBound" not in routes
    assert found.pvalue[0] > 1e-4


def test_rough_moments_move_only_large_pvalues_and_those_little(rng):
    z = rng.normal(size=(600, 41))
    x, y = np.exp(2 * (z[:, 1:] + 0.15 * z[:, :1])), np.exp(2 * z[:, 0])
    call = partial(ka.hsic_screen, x, y, rng=0)
    (found, routes), (expected, _) = explain(call), explain(call, ["RoughEntries"])
    assert "RoughEntries" in routes
    is_small = expected.pvalue < 0.005
    assert 0 < is_small.sum() < 30
    np.testing.assert_array_equal(found.pvalue[is_small], expected.pvalue[is_small])
    np.testing.assert_allclose(found.pvalue, expected.pvalue, rtol=0.03)
