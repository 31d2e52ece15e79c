"""Checking loaders, and reading a `DataLoader` in another order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from operator import length_hint
from typing import Any, Self

import numpy as np

from .._errors import InvalidInputError
from ._torch import torch

data = torch.utils.data
OPTIONS = ("collate_fn", "num_workers", "pin_memory", "timeout", "worker_init_fn", "generator")
WORKER_OPTIONS = ("multiprocessing_context", "prefetch_factor")


@dataclass(frozen=True)
class Loader:
    """A loader's batches. One that would shuffle them is read in the order of its data set."""

    given: Iterable[Any]
    argument: str
    # The samples of a `DataLoader` that can be reordered, and the size of its batches.
    indices: list[Any] | None = None
    size: int = 0
    shuffles: bool = False
    is_reordered: bool = False

    @classmethod
    def of(cls, given: Any, argument: str) -> Self:
        is_samples = isinstance(given, data.Dataset) and not isinstance(given, data.IterableDataset)
        if is_samples or hasattr(given, "shape"):
            raise InvalidInputError(
                f"{argument} must give batches, not single samples; pass "
                "DataLoader(data, batch_size=256), or batch_size=None if its items are batches"
            )
        is_iterable = isinstance(given, Iterable) or hasattr(given, "__getitem__")
        if isinstance(given, Mapping | str) or not is_iterable:
            raise InvalidInputError(
                f"{argument} must be an iterable of batches, not {type(given).__name__}; "
                f"if it is one batch, pass [{argument}]"
            )
        # A subclass with an `__iter__` of its own may do anything to its batches.
        is_plain = getattr(type(given), "__iter__", None) is data.DataLoader.__iter__
        if not is_plain or isinstance(given.dataset, data.IterableDataset):
            return cls(given, argument)
        if (batches := given.batch_sampler) is None:
            return cls(given, argument, shuffles=isinstance(given.sampler, data.RandomSampler))
        is_usual = type(batches) is data.BatchSampler
        drawn, again = (
            [_plain(i) for i in (batches.sampler if is_usual else chain.from_iterable(batches))]
            for _ in range(2)
        )
        size = batches.batch_size if is_usual else -(-len(drawn) // max(1, sum(1 for _ in batches)))
        shuffles = drawn != again or isinstance(given.sampler, data.RandomSampler)
        indices = sorted(drawn) if shuffles else drawn
        if is_usual and batches.drop_last:
            indices = indices[: len(indices) // size * size]
        return cls(given, argument, indices, size, shuffles, is_reordered=shuffles)

    def __iter__(self) -> Iterator[Any]:
        if not self.is_reordered or self.indices is None:
            return iter(self.given)
        given: Any = self.given
        starts = range(0, len(self.indices), self.size)
        batches = [self.indices[start : start + self.size] for start in starts]
        names = OPTIONS + (WORKER_OPTIONS if given.num_workers else ())
        options = {name: getattr(given, name) for name in names}
        loader: Iterable[Any] = data.DataLoader(given.dataset, batch_sampler=batches, **options)
        return iter(loader)

    def started(self) -> tuple[Any, Iterator[Any]]:
        """The first batch, and all of them."""
        batches = iter(self)
        for first in batches:
            return first, chain([first], batches)
        raise InvalidInputError(f"{self.argument} gave no batches")

    def n_batches(self) -> int:
        """0 if it is not known."""
        if self.indices is not None and self.is_reordered:
            return -(-len(self.indices) // self.size)
        try:
            return length_hint(self.given)
        except NotImplementedError:
            return 0


def _plain(index: Any) -> Any:
    return index.item() if torch.is_tensor(index) else index


def ensure_paired(a: Loader, b: Loader) -> None:
    """Samples pair by position, so refuse loaders whose positions are known to differ."""
    if a.indices is not None and a.indices == b.indices:
        return
    both = a.indices is not None and b.indices is not None
    if a.shuffles or b.shuffles or (both and Counter(a.indices) == Counter(b.indices)):
        raise InvalidInputError(
            "loader and loader_b do not visit the same samples in the same order; pass two "
            "DataLoaders over data sets of one length and order, without samplers"
        )


def shuffled(loaders: list[Loader], seed: int, most: int) -> list[Loader]:
    """In one random order, which their own has no part in, and in batches of at most `most`."""
    own = loaders[0].indices or []
    order = np.random.default_rng(seed).permutation(sorted(range(len(own)), key=own.__getitem__))
    return [
        replace(
            each,
            indices=[(each.indices or [])[at] for at in order],
            size=min(each.size, most),
            is_reordered=True,
        )
        for each in loaders
    ]
