"""Rows for the PyTorch losses: the value and the student's gradient, in float32."""

from collections.abc import Callable
from functools import partial
from typing import Any

from table import MemoryCase, SpeedCase


def student_and_teacher(n: int, width: int) -> tuple[Any, Any]:
    import torch

    torch.manual_seed(0)
    teacher = torch.randn(n, width)
    return (teacher + torch.randn(n, width)).requires_grad_(), teacher


def step(loss: Callable[[Any, Any], Any], x: Any, y: Any) -> float:
    x.grad = None
    value = loss(x, y)
    value.backward()
    return value.item()


def ours(x: Any, y: Any, **options: Any) -> Any:
    from kernalign.torch import cka

    return cka(x, y, **options)


def by_features(x: Any, y: Any) -> Any:
    x, y = x - x.mean(0), y - y.mean(0)
    return (x.T @ y).square().sum() / ((x.T @ x).norm() * (y.T @ y).norm())


def by_linear_matrices(x: Any, y: Any) -> Any:
    x, y = x - x.mean(0), y - y.mean(0)
    return cosine(x @ x.T, y @ y.T)


def cosine(k: Any, l: Any) -> Any:
    return (k * l).sum() / (k.norm() * l.norm())


def centred(k: Any) -> Any:
    return k - k.mean(0) - k.mean(1, keepdim=True) + k.mean()


def u_centred(k: Any) -> Any:
    """As in the notebook of Kornblith et al."""
    n = len(k)
    k = k.fill_diagonal_(0)
    means = k.sum(0) / (n - 2)
    means = means - means.sum() / (2 * (n - 1))
    return (k - means - means[:, None]).fill_diagonal_(0)


def by_unbiased_matrices(x: Any, y: Any) -> Any:
    return cosine(u_centred(x @ x.T), u_centred(y @ y.T))


def rbf(x: Any) -> Any:
    products = x @ x.T
    squares = products.diag() + products.diag()[:, None] - 2 * products
    return (squares / (-2 * squares.detach()[squares > 0].median())).exp()


def laplacian(x: Any) -> Any:
    import torch

    distances = torch.cdist(x, x, p=1)
    return (distances / -distances.detach()[distances > 0].median()).exp()


def by_matrices(kernel: Callable[[Any], Any], x: Any, y: Any) -> Any:
    return cosine(centred(kernel(x)), centred(kernel(y)))


KINDS: dict[str, tuple[dict[str, Any], dict[str, Callable[[Any, Any], Any]]]] = {
    "linear": ({}, {"features": by_features, "matrices": by_linear_matrices}),
    "unbiased": ({"unbiased": True}, {"matrices": by_unbiased_matrices}),
    "rbf": ({"kernel": "rbf"}, {"matrices": partial(by_matrices, rbf)}),
    "laplacian": ({"kernel": "laplacian"}, {"matrices": partial(by_matrices, laplacian)}),
}

SPEED = [
    SpeedCase(
        f"loss-{kind}-{n}x{width}",
        partial(student_and_teacher, n, width),
        partial(step, partial(ours, **options)),
        {f"torch {name}": partial(step, peer) for name, peer in peers.items()},
        target=1,
    )
    for kind, (options, peers) in KINDS.items()
    for n, width in [(32, 128), (64, 768), (256, 768), (1024, 128)]
]

MEMORY: list[MemoryCase] = []
