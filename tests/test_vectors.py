"""Recorded outputs of other implementations; `cargo test` reads the same files."""

import kernalign as ka
import numpy as np
import pytest
from kernalign import reference
from support import assert_close, close, each_implementation, vectors

SPEC = vectors("spec")
PEERS = vectors("peers")["dependence"]
X, Y, BANDWIDTH = PEERS["x"], PEERS["y"], PEERS["bandwidth"]
KERNR_KERNELS = {
    "rbf": ka.RBF(BANDWIDTH),
    **{f"matern_{nu}": ka.Matern(nu, BANDWIDTH) for nu in (0.5, 1.5, 2.5)},
    "linear": ka.Linear(),
    "polynomial": ka.Polynomial(),
}

each_alignment = pytest.mark.parametrize("case", SPEC["alignment"], ids=lambda case: case["name"])


@each_implementation
@each_alignment
def test_scores(lib, case):
    k, l = ka.KernelMatrix(case["k"]), ka.KernelMatrix(case["l"])
    stats = lib.alignment_stats(k, l)
    for name in "kta", "cka", "hsic":
        assert getattr(lib, name)(k, l) == close(case[name])
        assert getattr(stats, name) == close(case[name])
    assert lib.kernel_target_alignment(k, l).score == close(case["kta"])
    assert lib.centered_kernel_alignment(k, l).numerator == close(case["hsic"])
    assert stats.n_samples == len(case["k"])


@each_alignment
def test_centering(case):
    assert_close(ka.KernelMatrix(case["k"]).center(), case["k_centered"])
    assert_close(reference.center(case["k"]), case["k_centered"])


@pytest.mark.parametrize("case", SPEC["labels"])
def test_labels(case):
    assert np.asarray(ka.KernelMatrix.from_labels(case["labels"])).tolist() == case["matrix"]
    assert reference.from_labels(case["labels"]).tolist() == case["matrix"]


@each_implementation
@pytest.mark.parametrize(("name", "expected"), PEERS["kernR_biased_hsic"].items())
def test_kernr(lib, name, expected):
    assert lib.hsic(X, Y, kernel=KERNR_KERNELS[name]) == close(expected)


@each_implementation
def test_dhsic_hyppo_and_dcor(lib):
    rbf = KERNR_KERNELS["rbf"]
    assert lib.hsic(X, Y, kernel=rbf) == close(PEERS["dHSIC_biased_hsic_rbf"])
    assert lib.cka(X, Y, kernel=rbf, unbiased=True) == close(PEERS["hyppo_unbiased_cka_rbf"])
    assert lib.cka(X, Y, kernel="distance") == close(PEERS["dcor_squared"])
    assert lib.cka(X, Y, kernel="distance", unbiased=True) == close(PEERS["dcor_squared_unbiased"])
