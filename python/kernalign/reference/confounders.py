"""The functions of the confounders on which a conditional test regresses."""

import math
from collections.abc import Iterator
from itertools import chain, combinations, islice, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from kernalign.reference.columns import Column
from kernalign.reference.kernels import MAX_LEVELS, Floats

MAX_DEGREE = 10


class Scores(NamedTuple):
    """A column in standard units; and warped, if `log_jacobian` is a number."""

    standard: Floats
    warped: Floats
    log_jacobian: float | None
    unit: float


def spread(values: Floats) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9]))) / 2.563


def scores_of(values: Floats) -> Scores:
    """The asinh that brings the quantiles nearest to normal ones, if that is much nearer."""
    unit = spread(np.unique(values)) or 1.0
    standard = (values - np.median(np.unique(values))) / unit
    distinct = np.unique(standard)
    count = len(distinct)
    if count <= MAX_LEVELS:
        return Scores(standard, standard, None, unit)
    shares = 1 / (1 + (2.0 * count - 1) ** np.linspace(1, -1, 33))
    q = np.interp(shares * count - 0.5, np.arange(count), distinct)

    def misfit(warped: Floats) -> float:
        return float(1 - np.corrcoef(warped, shares**0.14 - (1 - shares) ** 0.14)[0, 1] ** 2)

    warps = [(0.0, width) for width in (2.0, 1.0, 0.5, 0.25)]
    for ordered in q, q[::-1]:
        warps += [(ordered[0], abs(ordered[k] - ordered[0])) for k in (2, 5, 8, 12, 16)]
    near = [(origin, width) for origin, width in warps if max(abs(origin), width) < 1e3]
    least, origin, width = min((misfit(np.arcsinh((q - a) / b)), a, b) for a, b in near)
    if misfit(q) <= max(0.03, 1.5 * least) and np.ptp(q) <= 1e6:
        return Scores(standard, standard, None, unit)
    deciles = np.arcsinh((np.quantile(distinct, [0.1, 0.5, 0.9]) - origin) / width)
    scale = np.ptp(deciles) / 2.563
    warped = (np.arcsinh((standard - origin) / width) - deciles[1]) / scale
    return Scores(standard, warped, -np.log(scale * np.hypot(standard - origin, width)).sum(), unit)


def splines(values: Floats, inner: int) -> list[Floats]:
    shares = np.arange(1, inner + 1) / (inner + 1)
    return splines_at(values, shares**2 * (3 - 2 * shares))


def splines_at(values: Floats, shares: Floats) -> list[Floats]:
    """Cubic B-splines with knots at these quantiles, by the recursion of Cox and de Boor."""
    inside = np.quantile(np.unique(values), shares)
    knots = np.r_[[values.min()] * 4, inside, [values.max()] * 4]
    piece = 3 + np.searchsorted(inside, values, side="right")
    found = [(piece == k).astype(float) for k in range(len(knots) - 1)]
    for degree in 1, 2, 3:
        rises = [(values - a) / (b - a or 1) for a, b in zip(knots, knots[degree:], strict=False)]
        found = [
            rises[k] * found[k] + (1 - rises[k + 1]) * found[k + 1] for k in range(len(found) - 1)
        ]
    return found


class Models(NamedTuple):
    """Six nested models."""

    bases: list[Floats]
    """An orthonormal basis of each."""
    groups: list[list[Floats]]
    """The independent terms that each adds."""
    has_band: bool


def models(columns: list[Column]) -> Models:
    """For columns that all vary."""
    return _independent(_terms(columns), [])


def refined(usual: Models, count: int, band: list[Floats], terms: list[Floats]) -> Models:
    """The first `count` models, with a `band` of splines in all, and `terms` from model 2 on."""
    groups = [group * (model < count) for model, group in enumerate(usual.groups)]
    return _independent([*groups[:2], terms + groups[2], *groups[3:]], band)


def _independent(groups: list[list[Floats]], band: list[Floats]) -> Models:
    """Gram-Schmidt, without the terms whose remainder is within the noise of those in it."""
    terms, ends = [term for group in groups for term in group], np.cumsum(list(map(len, groups)))
    noise = np.where(np.arange(len(terms)) < ends[0], 1e-14, 1e-8) * np.sum(np.square(terms), 1)
    first = np.linalg.qr(np.reshape(band, (len(band), len(terms[0]))).T)[0]
    matrix = np.transpose(terms) - first @ (first.T @ np.transpose(terms))
    kept: list[int] = []
    for index, term in enumerate(matrix.T):
        slopes = np.linalg.lstsq(matrix[:, kept], term, rcond=None)[0]
        if np.sum((term - matrix[:, kept] @ slopes) ** 2) > noise[index] + slopes**2 @ noise[kept]:
            kept.append(index)
    q, ends = np.linalg.qr(np.c_[first, matrix[:, kept]])[0], np.searchsorted(kept, ends)
    groups = [[terms[index] for index in each] for each in np.split(kept, ends[:-1])]
    return Models([q[:, : len(band) + end] for end in ends], groups, bool(band))


def _terms(columns: list[Column]) -> list[list[Floats]]:
    n = len(columns[0].values)
    linear, squares, raw = [np.ones(n)], [], []
    numbers: list[Scores] = []
    # For each column, its functions of each degree.
    graded: list[dict[int, list[Floats]]] = []
    for values, kind in columns:
        if kind == "category":
            own = [(values == level).astype(float) for level in list(dict.fromkeys(values))[1:]]
            graded.append({max(math.ceil(math.log2(len(own) + 1)) - 2, 1): own})
            linear += own
            continue
        numbers.append(scores := scores_of(values))
        degree = min(len(np.unique(values)), MAX_DEGREE) - 1
        polynomials = hermevander(np.clip(scores.warped, -5, 5), degree).T
        graded.append({k: [polynomials[k]] for k in range(1, degree + 1)})
        linear.append(scores.warped)
        squares += graded[-1].get(2, [])
        raw += [] if scores.log_jacobian is None else [scores.standard]

    wanted = min(int(11 * n**0.4), 500)
    further = min(wanted, (n - len(linear)) // 5)
    levels = [len(np.unique(each.warped)) for each in numbers]
    curved, most = max(sum(k > 3 for k in levels), 1), min(int(3 * n**0.27), 64)
    knots = min(further // 2 // curved - 3, most)
    spare_room = min((n - len(linear)) // 2 - further, 500)
    finer = min(spare_room // curved - 1, most)
    # Numbers that repeat share what the others leave of that room.
    rough = [k > MAX_LEVELS and 5 * k <= n for k in levels]
    share = (spare_room - (curved - sum(rough)) * (finer + 1)) // max(sum(rough), 1)
    additive = [term for each in numbers for term in _additive(each.warped, knots)]
    spare = []
    for each, k, is_rough in zip(numbers, levels, rough, strict=True):
        own_knots = max(finer, share - 1) if is_rough and k - 3 <= share else finer
        if not _saturates(k, knots) and 2 * own_knots > 3 * knots:
            spare += _additive(each.warped, own_knots)
    room = max(further - len(squares + raw + additive), 0)
    if len(squares + raw) > (n - len(linear)) // 2:
        squares, raw = [], []
    continuous = [each for each, k in zip(numbers, levels, strict=True) if k > MAX_LEVELS]
    if len(continuous) ** 2 <= further // 4:
        pairs = [p for p in combinations(continuous, 2) if {s.log_jacobian for s in p} != {None}]
        if len(pairs) <= room:
            raw, room = raw + [a.standard * b.standard for a, b in pairs], room - len(pairs)
    taken = _sets_of_products(graded, room, [])
    squares += taken.get((2, 2), [])
    higher = [term for (degree, _), terms in taken.items() if degree > 2 for term in terms]
    usual = len(linear + squares + raw + additive + higher)
    spare = spare if usual + len(spare) <= n - (n - len(linear)) // 3 else []
    if wanted > further:
        room = len(linear) + min(wanted, (n - len(linear)) // 2) - usual - len(spare)
        spare += chain(*_sets_of_products(graded, max(room, 0), list(taken)).values())
    return [linear, squares, raw, additive, higher, spare]


def _sets_of_products(
    graded: list[dict[int, list[Floats]]], room: int, skipped: list[tuple[int, int]]
) -> dict[tuple[int, int], list[Floats]]:
    """The products that fit in `room`, by their degree and their number of factors."""
    found, max_order = {}, len(graded)
    for degree in range(2, MAX_DEGREE + 1):
        for order in range(2, min(degree, max_order) + 1):
            if (degree, order) in skipped:
                continue
            new = list(islice(_products(graded, degree, order), room + 1))
            if len(new) > room:
                max_order = order - 1
                break
            found[degree, order], room = new, room - len(new)
    return found


def _saturates(levels: int, knots: int) -> bool:
    """Whether indicators of all levels take the place of splines."""
    return knots >= 0 and levels <= max(knots + 4, min(2 * knots + 4, MAX_LEVELS))


def _additive(values: Floats, knots: int) -> list[Floats]:
    """The functions of one column beyond its quadratics."""
    distinct, counts = np.unique(values, return_counts=True)
    if knots < 0:
        return []
    if _saturates(len(distinct), knots):
        return [(values == level).astype(float) for level in distinct[3:]]
    has_atom = len(distinct) > MAX_LEVELS and counts.max() >= 0.1 * len(values)
    atom = (values == distinct[counts == counts.max()][-1]).astype(float)
    return splines(values, knots)[3:] + [atom] * bool(has_atom)


def _products(graded: list[dict[int, list[Floats]]], degree: int, order: int) -> Iterator[Floats]:
    """The products of this total degree over `order` different columns."""
    for chosen in combinations(graded, order):
        for cuts in combinations(range(1, degree), order - 1):
            degrees = np.diff([0, *cuts, degree])
            factors = (column.get(k, []) for column, k in zip(chosen, degrees, strict=True))
            yield from (np.prod(each, axis=0) for each in product(*factors))
