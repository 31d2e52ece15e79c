"""CKA between layers, pair by pair."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kernalign._kernels import KernelLike
from kernalign.reference.kernels import Floats
from kernalign.reference.scores import hsic

Layers = Mapping[Hashable, Any] | Iterable[Any]
Kernels = KernelLike | tuple[KernelLike, KernelLike]


def cka_matrix(
    layers_a: Layers,
    layers_b: Layers | None = None,
    *,
    kernel: Kernels = "linear",
    unbiased: bool = True,
    names: Sequence[str] | None = None,
    progress: bool | None = None,
) -> Floats:
    """The values of `kernalign.cka_matrix`: `cka` of every pair, or NaN where that is 0/0."""
    return _normalised(*_hsics(layers_a, layers_b, kernel, unbiased))


def minibatch_cka(
    batches: Iterable[tuple[Layers, Layers | None]], *, kernel: KernelLike = "linear"
) -> Floats:
    """The values of `kernalign.MinibatchCKA`, for batches of at least four rows."""
    terms = []
    for layers_a, layers_b in batches:
        size = len(_flattened(layers_a)[0])
        terms.append([size * part for part in _hsics(layers_a, layers_b, kernel, unbiased=True)])
    return _normalised(*(np.sum(parts, axis=0) for parts in zip(*terms, strict=True)))


def _flattened(layers: Layers) -> list[Any]:
    values: Iterable[Any] = layers.values() if isinstance(layers, Mapping) else layers
    return [np.reshape(layer, (len(layer), -1)) for layer in values]


def _hsics(
    layers_a: Layers, layers_b: Layers | None, kernel: Kernels, unbiased: bool
) -> tuple[Floats, Floats, Floats]:
    """HSIC between the networks, and of each one's layers with themselves."""
    a = _flattened(layers_a)
    b = a if layers_b is None else _flattened(layers_b)

    first, second = kernel if isinstance(kernel, tuple | list) else (kernel, kernel)

    def own(side: list[Any], each: KernelLike) -> Floats:
        return np.array([hsic(x, x, kernel=each, unbiased=unbiased) for x in side])

    cross = [[hsic(x, y, kernel=(first, second), unbiased=unbiased) for y in b] for x in a]
    return np.array(cross), own(a, first), own(b, second)


def _normalised(cross: Floats, own_a: Floats, own_b: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(cross / np.outer(np.sqrt(own_a), np.sqrt(own_b)))
