"""The result of screening, and its displays."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._display import html_cell, html_table, label_ticks
from ._extras import axes, require
from ._parameters import whole_number
from ._stored import Stored

_NUMBERS = ("statistic", "cka", "pvalue", "log_pvalue", "adjusted_pvalue")
_SHOWN = ("cka", "pvalue", "adjusted_pvalue")


@dataclass(frozen=True, eq=False, repr=False)
class ScreenResult(Stored):
    """One test per column, in the order of the columns.

    Attributes:
        features: A frame's column names, else the column numbers.
        statistic: Unbiased HSIC.
        cka: Unbiased CKA, which compares between columns; 0 for a constant one.
        pvalue: The p-value of each column alone.
        log_pvalue: Its natural logarithm, which still ranks columns where `pvalue` underflows.
        adjusted_pvalue: The p-value after the correction.
        selected: A mask of the columns whose adjusted p-value is at most `alpha`.

    Examples:
        >>> import kernalign as ka
        >>> result = ka.hsic_screen([[row, 7] for row in range(40)], range(40), rng=0)
        >>> result.selected, result.cka.round(3)
        (array([ True, False]), array([1., 0.]))
    """

    features: tuple[Hashable, ...]
    statistic: NDArray[np.float64]
    cka: NDArray[np.float64]
    pvalue: NDArray[np.float64]
    log_pvalue: NDArray[np.float64]
    adjusted_pvalue: NDArray[np.float64]
    selected: NDArray[np.bool_]

    @property
    def selected_features(self) -> list[Hashable]:
        """Those of `features` that are selected."""
        return list(compress(self.features, self.selected))

    def to_frame(self) -> Any:
        """A pandas frame with one row per column tested.

        Examples:
            >>> import kernalign as ka
            >>> ka.hsic_screen([[0], [1], [2], [3]], ["a", "a", "b", "b"]).to_frame().shape
            (1, 6)
        """
        pandas = require("pandas", "pandas", "pandas")
        index = pandas.Index(self.features, name="feature", tupleize_cols=False)
        columns = {name: getattr(self, name) for name in (*_NUMBERS, "selected")}
        return pandas.DataFrame(columns, index)

    def plot(self, ax: Any = None, *, top: int = 20) -> Any:
        """Draw the evidence for the `top` strongest columns as bars; selected ones are coloured.

        Args:
            ax: The matplotlib axes to draw on; by default those of a new figure.
            top: The most columns to show.

        Returns:
            The axes.

        Examples:
            >>> import kernalign as ka
            >>> from matplotlib.figure import Figure
            >>> result = ka.hsic_screen([[0], [1], [2], [3]], ["a", "a", "b", "b"])
            >>> result.plot(Figure().subplots()).get_xlabel()
            '-log10 p'
        """
        shown = self._strongest(whole_number(top, "top"))[::-1]
        ax = axes(ax)
        colours = np.where(self.selected[shown], "C0", "0.75")
        ax.barh(range(len(shown)), -self.log_pvalue[shown] / np.log(10), color=colours)
        label_ticks(ax.yaxis, [self.features[index] for index in shown], fontsize="small")
        ax.set(xlabel="-log10 p", title=self._summary())
        return ax

    def _strongest(self, count: int) -> NDArray[np.intp]:
        # Permutation p-values tie at their floor, where the score decides.
        return np.lexsort((-self.cka, self.log_pvalue))[:count]

    def _summary(self) -> str:
        return f"{self.selected.sum()} of {len(self.features)} features selected"

    def _table(self) -> list[tuple[str, list[str]]]:
        return [
            (str(self.features[index]), [f"{getattr(self, name)[index]:.3g}" for name in _SHOWN])
            for index in self._strongest(10)
        ]

    def __repr__(self) -> str:
        rows = [("", list(_SHOWN)), *self._table()]
        width = max(len(name) for name, _ in rows)
        lines = (
            name.ljust(width) + "".join(cell.rjust(17) for cell in cells) for name, cells in rows
        )
        return "\n".join([f"ScreenResult({self._summary()}; the strongest:)", *lines])

    def _repr_html_(self) -> str:
        rows = ((name, map(html_cell, cells)) for name, cells in self._table())
        return html_table(_SHOWN, rows, f"{self._summary()}; the strongest:")
