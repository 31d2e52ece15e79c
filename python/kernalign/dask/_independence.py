"""The test of independence: the core schedules it, and this runs the passes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _kernalign
from .._errors import InvalidInputError, NumericalError
from .._independence.hsic import run_test
from .._independence.options import Ranks, checked_options, shared_options
from .._independence.result import HSICTestResult
from .._independence.schemes import chosen_scheme
from .._input import ensure_same_row_order, read
from .._kernels import Kernel, KernelLike
from .._operands import PRECOMPUTED, KernelChoice, ensure_not_kernel_matrix, kernel_pair
from .._parameters import DEFAULT_MAX_MEMORY
from ._auto import resolved, too_many_classes
from ._features import Features, Fourier, natural_features, slices
from ._landmarks import Gathered, gather, rows_for_pool
from ._median import median, rows_for_median
from ._sources import Block, Source, are_complete, each_block, ensure_same_rows, leading, with_rows
from ._tasks import fetch, shared, task, total, worker_memory
from ._variables import Reader, Survey, Variable, source_for, spread, with_bandwidth

if TYPE_CHECKING:
    from .._kernalign import _FeatureAttempt, _SpectralResult, _TestSchedule

# For x and for y, the diagonal entries that the spectral null needs.
Marks: TypeAlias = list[list[float]]

# The leading rows and columns that tell a kernel matrix from square samples.
CORNER = 64
# Joining the chunks on one worker holds the rows twice, and the test needs room too.
COPIES = 4


def hsic_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    kernel: KernelChoice = None,
    method: str = "auto",
    rank: Ranks = None,
    null: str = "auto",
    n_permutations: int | None = None,
    unbiased: bool | None = None,
    groups: Any = None,
    clusters: Any = None,
    series: bool = False,
    nan_policy: str = "raise",
    max_memory: float = DEFAULT_MAX_MEMORY,
    rng: Any = None,
    progress: bool | None = None,
) -> HSICTestResult:
    """`kernalign.hsic_test` of Dask arrays, with the spectral null, in time linear in n.

    Each kernel is replaced by features, whose products are summed block by block. Up to 5,000 rows,
    one worker runs the test in memory instead. So it does up to 100,000 rows, if they fit there and
    the features would be many or approximate, or the spectral null invalid.

    Args:
        x: Samples as rows, chunked in any way.
        y: Samples of the same rows. Either may be a NumPy array.
        given: Only `None`. The test in memory takes it, in time and memory linear in the rows.
        kernel: One kernel or a pair. By default `Auto`.
        method: `"exact"`, `"nystrom"` or `"rff"`. Across workers, `"exact"` needs kernels of low
            rank, as those of one column are. `"auto"` is exact there, and else `"nystrom"`.
        rank: The most features of an approximation: one number or a pair. Linear and cosine kernels
            and those of classes are never approximated.
        null: `"auto"` or `"spectral"`. Beyond 5,000 rows, permutations cannot be asked for, since
            each would move all the data between workers.
        n_permutations: Used only where one worker permutes.
        unbiased: Whether to use the unbiased statistic. By default it is used, unless values are so
            rare that it would miss their dependence.
        groups: Only `None`, since groups need permutations.
        clusters: Only `None`, likewise.
        series: Only `False`, likewise.
        nan_policy: `"raise"` refuses missing values, and `"omit"` drops the rows that have any.
        max_memory: The most bytes that one worker takes for a lone column's median, or for a test
            in memory.
        rng: What `numpy.random.default_rng` takes.
        progress: `None` shows a bar after 2 s on a terminal or in a notebook; `False` never does.

    Raises:
        NumericalError: If a few rows dominate, so that the spectral null is invalid, and one
            worker cannot permute them.

    Examples:
        >>> import dask.array as da
        >>> import kernalign.dask as kd
        >>> x = da.linspace(-1, 1, 20_000, chunks=5000)
        >>> result = kd.hsic_test(x, x**2)
        >>> result.method, result.pvalue < 1e-100
        ('exact', True)
    """
    refuse_given(given, "hsic_test")
    options = checked_options(method, rank, null, n_permutations, max_memory)
    options |= shared_options(unbiased, nan_policy, rng)
    _kernalign.check_test_options(options)
    ensure_no_scheme(groups, clusters, series, "hsic_test")
    asked = kernel_pair(kernel)
    sources = [
        source_for(value, name, each or "auto", options["omit"])
        for value, name, each in zip((x, y), "xy", asked, strict=True)
    ]
    ensure_same_row_order(x, y, ("x", "y"))
    ensure_same_rows(sources[0], sources[1])
    if options["omit"]:
        kept = are_complete(sources, progress)
        sources = [with_rows(each, kept) for each in sources]
    schedule = scheduled(sources, sources[0].n, options, "hsic_test")
    pair = [_variable(*each, progress) for each in zip(sources, asked, strict=True)]
    if schedule["attempts"] and (
        tested := tested_by_features(pair, schedule, options, "hsic_test")
    ):
        return tested.result
    kernels = list(map(_used, pair))
    in_memory = partial(run_test, kernel=kernels, options=options, labels=None, progress=False)
    result: HSICTestResult = fetch(task("test", in_memory, *(each.whole() for each in sources)))
    return result


def scheduled(
    sources: list[Source], n: int, options: dict[str, Any], function: str
) -> _TestSchedule:
    """The core's schedule for a test of `n` rows. A refusal names the `function` in memory."""
    size = COPIES * sum(each.n * each.row_bytes for each in sources)
    fits = size <= min(options["max_memory"], worker_memory())
    schedule = _kernalign.schedule_test(n, fits, options)
    if schedule is None:
        raise InvalidInputError(
            "a permutation null would shuffle all rows between workers many times; use "
            f'null="spectral", or kernalign.{function} on rows that fit in memory'
        )
    return schedule


def refuse_given(given: Any, function: str) -> None:
    if given is not None:
        raise InvalidInputError(
            "given is not available on Dask; compute x, y and given, or a random sample of their "
            f"rows, and call kernalign.{function}, whose time and memory are linear in the rows"
        )


def ensure_no_scheme(groups: Any, clusters: Any, series: bool, function: str) -> None:
    """Refuse the options that have no spectral null."""
    scheme, labels = chosen_scheme(groups, clusters, series, {})
    if labels is not None or series:
        test = "within groups" if groups is not None else f"of {scheme['scheme']}"
        raise InvalidInputError(
            f"a test {test} would shuffle all rows between workers many times; use "
            f"kernalign.{function} on rows that fit in memory"
        )


def _variable(of: Source, kernel: KernelLike | None, progress: bool | None) -> Variable:
    if kernel is None and of.n == of.width:
        name = of.name
        leading(of, CORNER, lambda corner: ensure_not_kernel_matrix(read(corner, name)), CORNER)
    return Variable.of(of, "auto" if kernel is None else kernel, progress)


def _used(variable: Variable) -> Kernel | str:
    return PRECOMPUTED if variable.target else variable.kernel


@dataclass(frozen=True)
class _Side:
    """A variable with its bandwidth resolved, and its features unless they need landmarks."""

    variable: Variable
    survey: Survey
    features: Features | None

    @classmethod
    def of(cls, variable: Variable, side: int, first: _FeatureAttempt, budget: float) -> _Side:
        """`side` is 0 for x, `first` is the first attempt, and `budget` limits a median's bytes."""
        name, n, fourier = variable.source.name, variable.source.n, first["method"] == "rff"
        wanted = [rows_for_median(variable, budget), spread(_kernalign.SPECTRUM_ROWS, n)]
        if not (variable.is_own_factor or variable.has_classes):
            for_fourier = _kernalign.CENTRE_ROWS, _kernalign.FOURIER_ERROR_ROWS
            wanted += [spread(size, n) for size in for_fourier] if fourier else [rows_for_pool(n)]
        survey, features = Survey.of(variable, wanted), natural_features(variable)
        if features is None and variable.has_classes:
            raise too_many_classes(name)
        if features is None and _kernalign.is_constant(survey.summary):
            return cls(variable, survey, Features(name, 1))
        if variable.kernel._uses_median and (found := median(variable, survey)) is not None:
            variable = with_bandwidth(variable, found)
        if features is None and fourier:
            draw = partial(_draw_fourier, variable.reader, first, side)
            features = fetch(task("fourier", draw, survey.rows(spread(_kernalign.CENTRE_ROWS, n))))
        return cls(variable, survey, features)


def _draw_fourier(reader: Reader, attempt: _FeatureAttempt, side: int, rows: Block) -> Fourier:
    rank = attempt["ranks"][side]
    arrays = _kernalign.shared_fourier_map(reader.samples(rows), rank, attempt["seed"], side == 1)
    return Fourier(reader.name, rank, arrays)


@dataclass(frozen=True)
class Tested:
    """The result of a spectral test, with its variables as their features read them."""

    result: HSICTestResult
    pair: list[Variable]
    gathered: Gathered


def tested_by_features(
    given: list[Variable], schedule: _TestSchedule, options: dict[str, Any], function: str
) -> Tested | None:
    """The spectral test; `None` if the schedule falls back on a test in memory."""
    n, attempts, in_memory = given[0].source.n, schedule["attempts"], schedule["in_memory"]
    budget = options["max_memory"]
    pair, kernels = zip(*(resolved(each, budget) for each in given), strict=True)
    for variable in pair:
        rows_for_median(variable, budget)  # Refuses before the long passes.
    if in_memory and any(each.has_classes and each.classes is None for each in pair):
        return None
    sides = [_Side.of(variable, side, attempts[0], budget) for side, variable in enumerate(pair)]
    variables, surveys = [side.variable for side in sides], [side.survey for side in sides]
    known = [side.features for side in sides]
    for attempt in attempts:
        is_exact = attempt["method"] == "exact"
        gathered = gather(variables, surveys, known, attempt["ranks"], attempt["seed"], is_exact)
        if gathered is not None:
            break
    else:
        if in_memory:
            return None
        raise InvalidInputError(
            f"an exact test of {n:,} rows needs kernels that factor to rounding error with "
            f'{attempts[0]["ranks"][0]} features, and these do not; use method="nystrom"'
        )
    if (found := _spectral_test(sides, gathered, options["unbiased"])) is None:
        if in_memory:
            return None
        raise NumericalError(
            "the spectral null is invalid here, because a few rows dominate the kernels, as with "
            "outliers or very rare values; use a bounded kernel such as RBF, merge rare classes, "
            f"or run the permutation test of kernalign.{function} in memory"
        )
    # Only the sides know a median, and only `kernels` that there were categories.
    x_used, y_used = (
        _used(side.variable) if kernel == variable.kernel else kernel
        for side, variable, kernel in zip(sides, pair, kernels, strict=True)
    )
    x_error, y_error = map(_error, sides, gathered.errors)
    result = HSICTestResult(
        statistic=pair[0].scale * pair[1].scale * found["statistic"],
        cka=found["cka"],
        pvalue=found["pvalue"],
        null_distribution=None,
        method=attempt["method"],
        null="spectral",
        unbiased=found["unbiased"],
        kernels=(x_used, y_used),
        ranks=(gathered.maps[0].width, gathered.maps[1].width),
        n_samples=n,
        error=None if is_exact else (x_error, y_error),
    )
    return Tested(result, variables, gathered)


def _error(side: _Side, trace_share: float) -> float:
    """The share of a kernel that its features leave out. For Nyström's, it is `trace_share`."""
    if not isinstance(features := side.features, Fourier):
        return trace_share
    rows = side.survey.rows(spread(_kernalign.FOURIER_ERROR_ROWS, side.variable.source.n))
    return float(
        fetch(task("error", partial(_fourier_error, side.variable.reader, features), rows))
    )


def _fourier_error(reader: Reader, features: Fourier, rows: Block) -> float:
    return _kernalign.fourier_error(reader.samples(rows), features.of(rows))


def _spectral_test(
    sides: list[_Side], gathered: Gathered, unbiased: bool | None
) -> _SpectralResult | None:
    """One more pass, for the diagonals, and the p-value; `None` if the spectral null is invalid."""
    pair, maps = [side.variable for side in sides], shared(gathered.maps)
    parts = each_block("diagonals", _marks, [each.source for each in pair], maps, gathered.moments)
    marks = total(parts, _joined, pair[0].progress)
    rows = spread(_kernalign.SPECTRUM_ROWS, pair[0].source.n)
    samples = [side.survey.rows(rows) for side in sides]
    finish = task("test", partial(_finish, unbiased), maps, gathered.moments, marks, *samples)
    found: _SpectralResult | None = fetch(finish)
    return found


def _marks(first_row: int, x: Block, y: Block, maps: list[Features], moments: Any) -> Marks:
    pairs = ([maps[0].samples(x[rows]), maps[1].samples(y[rows])] for rows in slices(maps, len(x)))
    return reduce(_joined, (_kernalign.diagonal_marks(moments, pair) for pair in pairs))


def _joined(a: Marks, b: Marks) -> Marks:
    return [a[0] + b[0], a[1] + b[1]]


def _finish(
    unbiased: bool | None, maps: list[Features], moments: Any, marks: Marks, x: Block, y: Block
) -> _SpectralResult | None:
    samples, classes = [maps[0].samples(x), maps[1].samples(y)], [m.counts() for m in maps]
    return _kernalign.spectral_test(moments, samples, marks, classes, unbiased)
