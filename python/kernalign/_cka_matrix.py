"""The result of comparing layers, and its displays."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._display import html_cell, html_table, label_ticks
from ._extras import axes, require
from ._stored import Stored

if TYPE_CHECKING:
    from ._kernalign import _LayerScores

# Larger tables show this many evenly spaced rows and columns.
MAX_SHOWN = 50


@dataclass(frozen=True, eq=False, repr=False)
class CKAMatrix(Stored):
    """The CKA of each layer of one network with each layer of another.

    Attributes:
        values: The scores in float64, one row for each layer of the first network.
        rows: The names of its layers: the keys of a dict, or the positions in a list.
        columns: Those of the second network.
        degenerate: The names of the layers, in either network, whose score is 0/0, as for a
            constant layer. Their rows or columns are NaN.

    Examples:
        >>> import kernalign as ka
        >>> ka.cka_matrix({"x": [0, 1, 2], "dead": [0, 0, 0]}, {"y": [0, 0, 1]})
        CKAMatrix(1 of 2 × 1 scores undefined; degenerate: 'dead')
                  y
        x     0.750
        dead    nan
    """

    values: NDArray[np.float64]
    rows: tuple[Hashable, ...]
    columns: tuple[Hashable, ...]
    degenerate: tuple[Hashable, ...]

    @classmethod
    def _of(
        cls, scores: _LayerScores, rows: tuple[Hashable, ...], columns: tuple[Hashable, ...]
    ) -> Self:
        values, dead_rows, dead_columns = scores
        dead = dict.fromkeys(compress(rows + columns, dead_rows + dead_columns))
        return cls(values.reshape(len(rows), len(columns)), rows, columns, tuple(dead))

    def to_frame(self) -> Any:
        """The scores as a pandas frame, labelled by layer.

        Examples:
            >>> import kernalign as ka
            >>> ka.cka_matrix({"x": [0, 1, 2]}, {"y": [0, 0, 1]}).to_frame()
                  y
            x  0.75
        """
        pandas = require("pandas", "pandas", "pandas")
        return pandas.DataFrame(self.values, list(self.rows), list(self.columns), copy=True)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw a heat map, with the first layers at the bottom left and degenerate ones in grey.

        Args:
            ax: The matplotlib axes to draw on; by default those of a new figure.
            **style: For `imshow`, such as `cmap` or `vmin`. The colours run from 0 to 1.

        Returns:
            The axes.

        Examples:
            >>> import kernalign as ka
            >>> from matplotlib.figure import Figure
            >>> ax = ka.cka_matrix({"x": [0, 1, 2], "y": [0, 0, 1]}).plot(Figure().subplots())
            >>> [label.get_text() for label in ax.get_xticklabels()]
            ['x', 'y']
        """
        ax = axes(ax)
        limits = {} if "norm" in style else {"vmin": 0.0, "vmax": 1.0}
        defaults = {"cmap": "magma", "origin": "lower", "aspect": "auto", "interpolation": "none"}
        image = ax.imshow(self.values, **(defaults | limits | style))
        image.set_cmap(image.get_cmap().with_extremes(bad="0.75"))
        slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        short = all(len(str(name)) <= 2 for name in self.columns)
        for axis, names, angle in (ax.xaxis, self.columns, slanted), (ax.yaxis, self.rows, {}):
            size = "x-small" if len(names) > 20 else "small"
            label_ticks(axis, names, fontsize=size, **({} if short else angle))
        ax.grid(False)
        ax.figure.colorbar(image, ax=ax, label="CKA")
        return ax

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def _shown(self, limit: int) -> tuple[list[int], list[int], str]:
        """The rows and columns to display, and a line that describes the whole."""
        height, width = self.values.shape
        rows, columns = (
            np.linspace(0, size - 1, min(size, limit)).round().astype(int).tolist()
            for size in (height, width)
        )
        summary = f"{height} × {width} scores"
        if self.degenerate:
            names = ", ".join(map(repr, self.degenerate))
            summary = f"{np.isnan(self.values).sum()} of {summary} undefined; degenerate: {names}"
        if max(height, width) > limit:
            summary += f"; {len(rows)} × {len(columns)} shown"
        return rows, columns, summary

    def __repr__(self) -> str:
        rows, columns, summary = self._shown(limit=14)
        table = [["", *(str(self.columns[j]) for j in columns)]]
        table += [[str(self.rows[i]), *map("{:.3f}".format, self.values[i, columns])] for i in rows]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
        )
        return "\n".join([f"CKAMatrix({summary})", *lines])

    def _repr_html_(self) -> str:
        rows, columns, summary = self._shown(MAX_SHOWN)
        body = ((self.rows[i], map(_shaded_cell, self.values[i, columns])) for i in rows)
        return html_table((self.columns[j] for j in columns), body, f"CKA: {summary}")


def _shaded_cell(score: float) -> str:
    # A translucent colour leaves the text readable on light and on dark pages.
    shade = f"background: rgba(240, 120, 40, {0.8 * score:.2f})" if score > 0 else ""
    return html_cell(f"{score:.3f}", style=shade)
