"""What a job hands to the clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Scaled:
    """A peer that is timed on some of its permutations, columns or rows, and scaled up to all."""

    call: Callable[[int], Any]
    timed: int
    whole: int


@dataclass
class Contest:
    ours: Callable[[], Any]
    peers: list[Callable[[], Any] | Scaled]
    products: float = 0
    """The multiply-adds that the job cannot avoid."""
    read: float = 0
    written: float = 0
    """Values, of the drawn dtype; those written go to new memory."""
    comparable: bool = True
    """Whether both sides give the same numbers."""
