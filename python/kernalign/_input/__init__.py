"""Data as users hold it, turned into arrays and class labels for the core."""

from .encoding import encode_labels, encode_rows
from .pairing import ensure_same_columns, ensure_same_names, ensure_same_row_order
from .reading import is_plain, read, read_labels
from .table import FloatArray, Table

__all__ = [
    "FloatArray",
    "Table",
    "encode_labels",
    "encode_rows",
    "ensure_same_columns",
    "ensure_same_names",
    "ensure_same_row_order",
    "is_plain",
    "read",
    "read_labels",
]
