"""The results of the scores."""

from dataclasses import dataclass

from ._stored import Stored


@dataclass(frozen=True)
class AlignmentResult(Stored):
    """A normalised score, with the two parts of its fraction.

    The score is right at any scale; the parts may overflow to infinity or underflow to 0.

    Attributes:
        score: The score, in [-1, 1].
        numerator: ⟨K, L⟩ for KTA; HSIC(K, L) for CKA.
        denominator: ‖K‖‖L‖ for KTA; √(HSIC(K, K)·HSIC(L, L)) for CKA.
        n_samples: The number of rows.
    """

    score: float
    numerator: float
    denominator: float
    n_samples: int


@dataclass(frozen=True)
class AlignmentStats(Stored):
    """The three scores of one pair.

    Attributes:
        kta: Kernel-target alignment.
        cka: Biased centred kernel alignment.
        hsic: Biased HSIC.
        n_samples: The number of rows.
    """

    kta: float
    cka: float
    hsic: float
    n_samples: int
