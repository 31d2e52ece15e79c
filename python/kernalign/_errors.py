"""The exceptions that kernalign raises."""

from collections.abc import Hashable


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


class InvalidCellError(InvalidInputError):
    """A missing, infinite, complex or nested value in the data.

    Attributes:
        argument: The argument that holds it.
        row: The position of its row.
        column: The position of its column.
        column_name: The name of that column in a frame, and else `None`.

    Examples:
        >>> import kernalign as ka
        >>> try:
        ...     ka.median_bandwidth([[1, 2], [3, 4], [5, None]])
        ... except ka.InvalidCellError as error:
        ...     print(error.argument, error.row, error.column)
        x 2 1
    """

    def __init__(
        self, argument: str, what: str, row: int, column: int, column_name: Hashable = None
    ) -> None:
        super().__init__(argument, what, row, column)
        self.argument, self._what = argument, what
        self.row, self.column, self.column_name = row, column, column_name

    def _moved(self, rows: int, columns: int = 0) -> "InvalidCellError":
        """With its place counted in a whole whose block starts at this row and column."""
        return type(self)(self.argument, self._what, self.row + rows, self.column + columns)

    def __str__(self) -> str:
        column = self.column if self.column_name is None else self.column_name
        return (
            f"{self.argument} contains {self._what} at row {self.row}, column {column!r}; "
            "drop or impute such values"
        )


class UntestableError(InvalidInputError):
    """A variable of a test, or one of its columns, that could show no dependence.

    Attributes:
        argument: The variable.
        column: The position of the column, if it is one of several.
        column_name: Its name in a frame, and else `None`.

    Examples:
        >>> import kernalign as ka
        >>> ka.hsic_test(["a", "b", "c", "d"], [1, 2, 3, 4])
        Traceback (most recent call last):
        kernalign._errors.UntestableError: x is categorical and has no repeated value, ...
    """

    def __init__(self, argument: str, column: int | None, complaint: str) -> None:
        super().__init__(argument, column, complaint)
        self.argument, self.column, self._complaint = argument, column, complaint
        self.column_name: Hashable = None

    def __str__(self) -> str:
        column = self.column if self.column_name is None else self.column_name
        part = "" if column is None else f"column {column!r} of "
        return f"{part}{self.argument} {self._complaint}"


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
