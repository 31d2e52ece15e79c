"""The result of screening, and its displays."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._display import distinct_names, html_cell, html_table, label_ticks, skipped_notes, text_table
from .._extras import axes, require
from .._kernels import Kernel
from .._parameters import whole_number
from .._stored import Stored

_NUMBERS = ("statistic", "cka", "pvalue", "log_pvalue", "adjusted_pvalue")
_SHOWN = ("cka", "pvalue", "adjusted_pvalue")
_HEADER = (*_SHOWN, "selected")


@dataclass(frozen=True, eq=False, repr=False)
class ScreenResult(Stored):
    """One test per column, in the order of the columns.

    Attributes:
        features: A frame's column names, else the column numbers.
        statistic: HSIC.
        cka: CKA: the strength of the dependence, which compares between columns.
        pvalue: The p-value of each column alone.
        log_pvalue: Its natural logarithm, which still ranks columns where `pvalue` underflows.
        adjusted_pvalue: The p-value after the correction.
        selected: A mask of the columns whose adjusted p-value is at most `alpha`.
        skipped: The reason for each column that could not be tested, by its name. Those have
            scores of 0 and a p-value of 1. A name that repeats becomes `(name, position)` here.
        n_samples: The number of rows in each test.
        unbiased: Whether each statistic is the U-statistic.
        error: Where kernels were approximated, the larger of the two shares that each test left
            out. `None` if all tests are exact.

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
    # Pickles in format 1 lack these fields, and get the defaults.
    skipped: dict[Hashable, str] = field(default_factory=dict)
    n_samples: NDArray[np.int64] | None = None
    unbiased: NDArray[np.bool_] | None = None
    error: NDArray[np.float64] | None = None
    # The columns' kernels as given, the core's description of each as used, and the kernel of y.
    _kernels: tuple[list[Kernel], list[Any], Kernel | str] | None = None

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore({"skipped": {}} | state)

    @property
    def kernels(self) -> tuple[tuple[Kernel, ...], Kernel | str] | None:
        """The kernels of the columns and of y. As `kernel=`, they give the same statistics again.

        Where columns omit different rows, the kernel of y is as it was given, since each test
        resolves it on its own rows.
        """
        if self._kernels is None:
            return None
        given, found, of_y = self._kernels
        return tuple(map(Kernel._resolved, given, found)), of_y

    @property
    def selected_features(self) -> list[Hashable]:
        """Those of `features` that are selected."""
        return list(compress(self.features, self.selected))

    def to_frame(self) -> Any:
        """A pandas frame with one row per column tested.

        Examples:
            >>> import kernalign as ka
            >>> ka.hsic_screen([[0], [1], [2], [3]], ["a", "a", "b", "b"]).to_frame().shape
            (1, 7)
        """
        pandas = require("pandas", "pandas", "pandas")
        index = pandas.Index(self.features, name="feature", tupleize_cols=False)
        columns = {name: getattr(self, name) for name in (*_NUMBERS, "selected", "n_samples")}
        return pandas.DataFrame(columns, index)

    def plot(self, ax: Any = None, *, top: int = 20) -> Any:
        """Draw the CKA of the `top` strongest columns as bars; selected ones are coloured.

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
            'CKA'
        """
        shown = self._strongest(whole_number(top, "top"))[::-1]
        ax = axes(ax)
        for chosen, colour, label in (True, "C0", "selected"), (False, "0.75", "not selected"):
            if len(places := np.flatnonzero(self.selected[shown] == chosen)):
                ax.barh(places, self.cka[shown[places]], color=colour, label=label)
        label_ticks(ax.yaxis, [self.features[index] for index in shown], fontsize="small")
        if len(shown):
            ax.legend(loc="lower right")
        ax.set(xlabel="CKA", title=self._summary())
        return ax

    def _strongest(self, count: int) -> NDArray[np.intp]:
        """The indices of the `count` tested columns with the highest CKA, in falling order."""
        order = np.lexsort((self.log_pvalue, -self.cka))
        names = distinct_names(self.features)
        tested = (i for i in order if self.pvalue[i] < 1 or names[i] not in self.skipped)
        return np.fromiter(islice(tested, count), np.intp)

    def _summary(self) -> str:
        skipped = f", {len(self.skipped)} skipped" if self.skipped else ""
        return f"{self.selected.sum()} of {len(self.features)} features selected{skipped}"

    def _table(self) -> list[tuple[str, list[str]]]:
        def cells(index: int) -> list[str]:
            numbers = (f"{getattr(self, name)[index]:.3g}" for name in _SHOWN)
            return [*numbers, "*" if self.selected[index] else ""]

        return [(str(self.features[index]), cells(index)) for index in self._strongest(10)]

    def __repr__(self) -> str:
        lines = text_table(["", *_HEADER], ([name, *cells] for name, cells in self._table()))
        title = f"ScreenResult({self._summary()}; the strongest:)"
        return "\n".join([title, *lines, *skipped_notes(self.skipped)])

    def _repr_html_(self) -> str:
        rows = ((name, map(html_cell, cells)) for name, cells in self._table())
        caption = "; ".join([self._summary(), *skipped_notes(self.skipped), "the strongest:"])
        return html_table(_HEADER, rows, caption)
