"""What a kernel is aligned with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._errors import InvalidInputError
from .._input import encode_labels, has_fractions, read
from .._kernels import KernelLike
from .._operands import Prepared, operand, sign_of_measurements

if TYPE_CHECKING:
    from .._kernalign import _Operand


def target_operand(
    y: Any, name: str, kernel: KernelLike | None, *, square_is_kernel: bool = False
) -> _Operand:
    """Without a kernel: class labels, or for fractional values an RBF kernel of them."""
    if kernel is not None or isinstance(y, Prepared):
        return operand(y, name, kernel)
    table = read(y, name)
    rows, columns = table.shape
    if table.categorical:
        return ("target", encode_labels(table)) if columns == 1 else operand(y, name, "rbf")
    if rows == columns > 1:
        if square_is_kernel:
            return "symmetric", table.numbers()
        raise InvalidInputError(
            f'{name} is square: if it is a kernel matrix, pass target_kernel="precomputed"; if its '
            'rows are measurements, target_kernel="rbf"'
        )
    if has_fractions(table):
        return operand(table.numbers(), name, "rbf")
    found: str | None = f"{columns} columns of whole numbers"
    if columns == 1:
        labels = encode_labels(table)
        if (found := sign_of_measurements(table, labels)) is None:
            return "target", labels
    raise InvalidInputError(
        f'{name} has {found}: if they are classes, pass target_kernel="delta"; if they are '
        'measurements, target_kernel="rbf" or "linear"'
    )
