"""The peers' kernels, and what they cost."""

from functools import partial

import peers
from peers import Array, Pairwise

KERNELS = ("rbf", "rbf", "laplacian", "matern", "linear", "cosine", "polynomial", "distance")


def peer_kernel(name: str, x: Array) -> Pairwise:
    """With the median of 1,000 rows as its bandwidth, which is our rule too."""
    if name not in ("rbf", "laplacian", "matern"):
        return getattr(peers, "quadratic" if name == "polynomial" else name)
    median = peers.sampled_median(x, name == "laplacian")
    if name == "rbf":
        return partial(peers.rbf, gamma=0.5 / median**2)
    return partial(getattr(peers, name), bandwidth=median)


def gamma_of(x: Array) -> float:
    return 0.5 / peers.sampled_median(x) ** 2


def pair_cost(kernel: str, columns: int) -> float:
    return 100 + columns * (30 if kernel == "laplacian" else 1)


def median_products(kernel: str, n: int, columns: int, apart: bool) -> float:
    """The multiply-adds of the median; 0 where the kernel needs the same distances anyway."""
    needed = kernel in ("rbf", "laplacian", "matern") and (apart or n > 1000)
    return needed * min(n, 1000) ** 2 * columns / 2
