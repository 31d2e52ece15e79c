import dataclasses
import pickle

import kernalign as ka
import numpy as np
import pytest
from kernalign.parity.scores import KERNELS


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    "kernel", [*KERNELS, ka.Delta(), ka.RBF(gamma=0.5), ka.Laplacian((1.0, 2.0))], ids=repr
)
def test_kernels(kernel):
    assert round_trip(kernel) == kernel


@pytest.mark.parametrize(
    "score", [ka.kernel_target_alignment, ka.centered_kernel_alignment, ka.alignment_stats]
)
def test_results_pickle_and_are_frozen_and_readable(score):
    result = score(np.eye(4), [0, 0, 1, 1])
    assert round_trip(result) == result
    assert "n_samples=4" in repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.n_samples = 5


@pytest.mark.parametrize(
    "build",
    [
        lambda: ka.KernelMatrix([[1, 2], [3, 4]]),
        lambda: ka.KernelMatrix(np.eye(3, dtype="float32")),
        lambda: ka.KernelMatrix.identity(3),
        lambda: ka.KernelMatrix.from_labels(["u", "v", "u"]),
    ],
)
def test_kernel_matrices(build):
    k = build()
    np.testing.assert_array_equal(np.asarray(round_trip(k)), np.asarray(k), strict=True)
    assert ka.kta(round_trip(k), k) == ka.kta(k, k)


def test_labels_pickle_in_linear_space():
    assert len(pickle.dumps(ka.KernelMatrix.from_labels(np.arange(1000) % 2))) < 20_000


def test_errors_cross_process_boundaries():
    with pytest.raises(ka.DimensionMismatchError) as error:
        ka.cka(np.eye(3), np.eye(2))
    copy = round_trip(error.value)
    assert (str(copy), copy.expected, copy.got) == (str(error.value), 3, 2)
