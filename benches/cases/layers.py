"""Rows for comparing layers."""

from functools import partial
from typing import Any

import kernalign as ka
import numpy as np
from peers import Array
from table import MemoryCase, SpeedCase

Network = list[Array]
Batches = list[tuple[list[Any], list[Any]]]


def networks(layers: int, n: int, width: int) -> tuple[Network, Network]:
    """Each layer is the one before it, with noise."""
    steps = np.random.default_rng(0).random((2 * layers, n, width), dtype="float32")
    steps -= 0.5
    for layer in range(1, 2 * layers):
        steps[layer] += steps[layer - 1]
    return list(steps[::2]), list(steps[1::2])


def numpy_by_features(a: Network, b: Network) -> Array:
    a, b = ([x - x.mean(axis=0) for x in side] for side in (a, b))
    own_a, own_b = ([np.linalg.norm(x.T @ x) for x in side] for side in (a, b))
    return np.array([[np.linalg.norm(x.T @ y) ** 2 for y in b] for x in a]) / np.outer(own_a, own_b)


def numpy_by_kernel_matrices(a: Network, b: Network) -> Array:
    """Holds every layer's n × n matrix."""
    n = len(a[0])
    matrices = np.empty((len(a) + len(b), n, n), dtype=a[0].dtype)
    for x, out in zip(a + b, matrices, strict=True):
        x = x - x.mean(axis=0)
        np.matmul(x, x.T, out=out)
    # Sums over all n² entries at once would lose too much in float32.
    bands = np.array_split(matrices.reshape(len(matrices), -1), 1 + n * n // 2**16, axis=1)
    products = sum((band @ band.T).astype(np.float64) for band in bands)
    norms = np.sqrt(products.diagonal())
    return (products / np.outer(norms, norms))[: len(a), len(a) :]


def matrix_case(layers: int, n: int, width: int, target: float | None = None) -> SpeedCase:
    rivals = {"numpy features": numpy_by_features, "numpy kernels": numpy_by_kernel_matrices}
    if n > 5000:
        del rivals["numpy kernels"]
    if width > 2 * n:
        del rivals["numpy features"]
    return SpeedCase(
        f"cka-matrix-{layers}x{layers}-layers-{n}x{width}",
        partial(networks, layers, n, width),
        partial(ka.cka_matrix, unbiased=False),
        rivals,
        target,
        slow_peers=target is not None,
    )


def tensor_batches(layers: int, size: int, width: int, count: int) -> tuple[Batches]:
    """One batch over and over, which is larger than any cache at all but the smallest widths."""
    import torch

    a, b = ([torch.from_numpy(x) for x in side] for side in networks(layers, size, width))
    return ([(a, b)] * count,)


def our_minibatches(batches: Batches) -> ka.CKAMatrix:
    accumulator = ka.MinibatchCKA()
    for a, b in batches:
        accumulator.update(a, b)
    return accumulator.result()


def pytorch_cka_minibatches(batches: Batches) -> Array:
    """What `cka.compute_cka` does with each batch once its hooks have the activations."""
    import torch
    from cka.hsic import hsic

    with torch.inference_mode():
        terms = [
            hsic(*(torch.stack([torch.mm(x, x.T) for x in side]) for side in batch))
            for batch in batches
        ]
        cross, own_a, own_b = map(sum, zip(*terms, strict=True))
        return (cross / torch.outer(own_a, own_b).sqrt()).numpy()


def minibatch_case(width: int, count: int) -> SpeedCase:
    return SpeedCase(
        f"minibatch-cka-18x18-layers-{count}-batches-256x{width}",
        partial(tensor_batches, 18, 256, width, count),
        our_minibatches,
        {"pytorch-cka": pytorch_cka_minibatches},
        target=2,
    )


SPEED = [
    matrix_case(12, 4000, 768, target=2),
    matrix_case(6, 500, 4096),
    matrix_case(8, 50_000, 64),
    matrix_case(4, 200, 32),
    minibatch_case(768, count=20),
    minibatch_case(8192, count=10),
]

MEMORY = [
    MemoryCase(
        "cka-matrix-12x12-layers-4000x768",
        "layers = list(rng.random((24, 4000, 768), dtype='float32'))",
        "ka.cka_matrix(layers[:12], layers[12:])",
    )
]
