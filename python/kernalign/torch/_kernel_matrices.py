"""The kernels of measurements in PyTorch, the differentiable twins of the core's."""

import math
from typing import Any

from .._errors import DimensionMismatchError, InvalidInputError
from .._kernels import (
    RBF,
    Cosine,
    Distance,
    Kernel,
    KernelLike,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    as_kernel,
)
from ..reference.kernels import MEDIAN_ROWS, _spread_rows
from ._torch import torch

KINDS = (Linear, Cosine, Polynomial, RBF, Laplacian, Matern, Distance)
# From this many multiply-adds on, a saved product outweighs the cost of a Python backward pass.
MIN_SYMMETRIC_WORK = 2e6


def kernel_of_measurements(kernel: KernelLike) -> Kernel:
    known = as_kernel(kernel)
    if type(known) not in KINDS:
        raise InvalidInputError(
            f"a loss takes a kernel of measurements, one of "
            f"{[kind.__name__.lower() for kind in KINDS]}, and not {known!r}; for classes, give "
            'one-hot rows with the kernel "linear"'
        )
    return known


def centred_features(x: Any, kernel: Kernel) -> Any:
    """Rows whose dot products are the centred kernel matrix, or `None` if it has no such rows."""
    if isinstance(kernel, Cosine):
        lengths = torch.linalg.vector_norm(x, dim=1, keepdim=True)
        x = x / lengths.masked_fill(lengths == 0, math.inf)
    return _centred(x) if isinstance(kernel, Linear | Cosine) else None


def kernel_matrix(x: Any, kernel: Kernel) -> Any:
    """For a kernel without features. Terms that centring removes may be left out."""
    if isinstance(kernel, Polynomial):
        return (kernel.scale * row_products(x) + kernel.offset) ** kernel.degree
    if not isinstance(kernel, RBF | Laplacian | Matern):
        return _root(_squared_distances(x)) / -2
    bandwidth: Any = kernel.bandwidth
    if isinstance(kernel, RBF) and kernel.gamma is not None:
        bandwidth = (2 * kernel.gamma) ** -0.5
    elif isinstance(bandwidth, tuple):
        if len(bandwidth) != x.shape[1]:
            raise DimensionMismatchError(
                f"the kernel needs one bandwidth per column: expected {x.shape[1]}, "
                f"got {len(bandwidth)}",
                x.shape[1],
                len(bandwidth),
            )
        x, bandwidth = x / x.new_tensor(bandwidth), 1.0
    squared = isinstance(kernel, RBF)
    if isinstance(kernel, Laplacian):
        measures = _l1_distances(x)
    else:
        measures = _squared_distances(x) if squared else _root(_squared_distances(x))
    if bandwidth == "median":
        bandwidth = _median(measures.detach(), squared, x.shape[1])
    if not isinstance(kernel, Matern):
        return torch.exp(measures * (-0.5 / bandwidth**2 if squared else -1 / bandwidth))
    s = measures * (math.sqrt(2 * kernel.nu) / bandwidth)
    if kernel.nu == 0.5:
        return torch.exp(-s)
    return (1 + s if kernel.nu == 1.5 else 1 + s * (1 + s / 3)) * torch.exp(-s)


class _RowProducts(torch.autograd.Function):  # type: ignore[misc]
    """x·xᵀ, with one product in the backward pass where autograd would take two."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Any) -> Any:
        return x @ x.T

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        return (gradient + gradient.T) @ ctx.saved_tensors[0]


def row_products(x: Any) -> Any:
    if x.requires_grad and x.numel() * len(x) >= MIN_SYMMETRIC_WORK:
        return _RowProducts.apply(x)
    return x @ x.T


def _centred(x: Any) -> Any:
    # Taking a row off first leaves a constant column exactly 0.
    x = x - x.detach()[0]
    return x.sub_(x.mean(0))


def _squared_distances(x: Any) -> Any:
    if x.shape[1] == 1:
        return (x - x.T).square()
    products = row_products(x - x.detach().mean(0))
    lengths = products.diagonal()
    sums = lengths + lengths[:, None]
    squares = torch.add(sums, products, alpha=-2)
    # Equal rows must be exactly 0 apart, or the median would count them.
    return squares.masked_fill_(squares <= sums.detach() * (4 * torch.finfo(x.dtype).eps), 0)


def _root(squares: Any) -> Any:
    """With the gradient 0 at 0, where that of `sqrt` is infinite."""
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def _l1_distances(x: Any) -> Any:
    if x.device.type not in ("cpu", "cuda"):
        return torch.cdist(x, x, p=1)
    # `pdist` visits each pair once, but other devices lack it.
    upper = x.new_zeros(len(x), len(x)).index_put(_pairs(len(x), x.device), torch.pdist(x, p=1))
    return upper + upper.T


def _pairs(n: int, device: Any) -> tuple[Any, ...]:
    return tuple(torch.triu_indices(n, n, 1, device=device))


def _median(measures: Any, squared: bool, n_columns: int) -> Any:
    """The core's median of the non-zero distances; 1 if there are none, as any value then does."""
    if len(measures) > MEDIAN_ROWS and n_columns > 1:
        rows = torch.tensor(_spread_rows(len(measures)), device=measures.device)
        values = measures[rows[:, None], rows][_pairs(MEDIAN_ROWS, measures.device)]
        values = values if values.any() else measures[rows[0]]
    else:
        values = measures[_pairs(len(measures), measures.device)] if len(measures) > 1 else measures
    values = values.masked_fill(values == 0, math.nan)
    # Of two middle values, PyTorch gives the lower.
    low, above = values.nanmedian(), values.new_tensor(math.inf)
    larger = values > low
    is_even = larger.sum() == (values <= low).sum()
    middle = torch.stack([low, torch.where(is_even, values.where(larger, above).min(), low)])
    return (middle.sqrt() if squared else middle).mean().nan_to_num(1.0, 1.0)
