"""The exceptions that kernalign raises."""


class KernalignError(ValueError):
    """The base of all errors that kernalign raises."""


class InvalidInputError(KernalignError):
    """A value or a parameter that no computation can use."""


class NonSquareMatrixError(KernalignError):
    """A kernel matrix with different numbers of rows and columns."""


class DimensionMismatchError(KernalignError):
    """Two sizes that must agree and do not; they are `expected` and `got`."""

    def __init__(self, message: str, expected: int, got: int) -> None:
        # All three go into `args`, so that the error survives the trip from a worker process.
        super().__init__(message, expected, got)
        self.expected = expected
        self.got = got

    def __str__(self) -> str:
        return str(self.args[0])


class NumericalError(KernalignError):
    """A result that is undefined (0/0) or beyond the range of the float type."""


class SingularMatrixError(KernalignError):
    """A covariance matrix that has no inverse."""


class InsufficientDataError(KernalignError):
    """Too few rows for the estimator."""
