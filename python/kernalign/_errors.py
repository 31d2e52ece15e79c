"""The exceptions that kernalign raises."""


class KernalignError(ValueError):
    """The base of all errors that kernalign raises.

    Examples:
        >>> import kernalign as ka
        >>> try:
        ...     ka.cka([1, 1, 1], [1, 2, 3], kernel="linear")
        ... except ka.KernalignError as error:
        ...     print(type(error).__name__, isinstance(error, ValueError))
        NumericalError True
    """


class InvalidInputError(KernalignError):
    """A value or a parameter that no computation can use.

    Examples:
        >>> import kernalign as ka
        >>> ka.RBF(bandwidth=-1)
        Traceback (most recent call last):
        kernalign._errors.InvalidInputError: bandwidth must be positive and finite, not -1
    """


class NonSquareMatrixError(KernalignError):
    """A kernel matrix with different numbers of rows and columns.

    Examples:
        >>> import kernalign as ka
        >>> ka.cka([[1, 2, 3], [4, 5, 6]], [0, 1])
        Traceback (most recent call last):
        kernalign._errors.NonSquareMatrixError: a is 2 × 3, but a kernel matrix is square; ...
    """


class DimensionMismatchError(KernalignError):
    """Two sizes that must agree and do not; they are `expected` and `got`.

    Examples:
        >>> import kernalign as ka
        >>> try:
        ...     ka.hsic([1, 2, 3], [1, 2], kernel="linear")
        ... except ka.DimensionMismatchError as error:
        ...     print(error.expected, error.got)
        3 2
    """

    def __init__(self, message: str, expected: int, got: int) -> None:
        # All three go into `args`, so that the error survives the trip from a worker process.
        super().__init__(message, expected, got)
        self.expected = expected
        self.got = got

    def __str__(self) -> str:
        return str(self.args[0])


class NumericalError(KernalignError):
    """A result that is undefined (0/0) or beyond the range of the float type.

    Examples:
        >>> import kernalign as ka
        >>> ka.median_bandwidth([7, 7, 7])
        Traceback (most recent call last):
        kernalign._errors.NumericalError: all rows of x are equal, ...
    """


class SingularMatrixError(KernalignError):
    """A covariance matrix that has no inverse.

    Examples:
        >>> import kernalign as ka
        >>> ka.LdaModel.fit([0, 1, 1], [0, 1, 1])
        Traceback (most recent call last):
        kernalign._errors.SingularMatrixError: the pooled covariance is singular: ...
    """


class InsufficientDataError(KernalignError):
    """Too few rows for the estimator.

    Examples:
        >>> import kernalign as ka
        >>> ka.hsic([1, 2, 3], [1, 4, 9], kernel="rbf", unbiased=True)
        Traceback (most recent call last):
        kernalign._errors.InsufficientDataError: the unbiased estimator needs at least 4 rows, ...
    """
