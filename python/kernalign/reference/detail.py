"""The search for what a conditional test's regression left of a variable, along each confounder."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from kernalign.reference.calendar import plainest_days
from kernalign.reference.columns import Column
from kernalign.reference.confounders import scores_of, splines_at
from kernalign.reference.kernels import MAX_LEVELS, Floats

# The power, the axis, the feature, the frequency, and the power over its surroundings.
Peak = tuple[float, int, int, float, float]


class Axis(NamedTuple):
    """A confounder of many values."""

    scores: Floats
    positions: Floats
    """In windows of eight standard units. A frequency counts the cycles in one."""
    is_time: bool
    unit: float
    values: Floats


def axes_of(given: list[Column]) -> list[Axis]:
    numbers = [(scores_of(values), values, kind) for values, kind in given if kind != "category"]
    return [
        Axis(each.warped, np.clip(each.standard, -1e6, 1e6) / 8, kind == "time", each.unit, values)
        for each, values, kind in numbers
        if len(np.unique(each.warped)) > MAX_LEVELS
    ]


@dataclass
class Detail:
    """The further terms that one variable needs."""

    axes: list[Axis]
    seasons: list[tuple[int, float, int]] = field(default_factory=list)
    """Each with its axis, its frequency and its harmonics."""
    pieces: dict[int, int] = field(default_factory=dict)
    """Of the finer splines of some axes."""
    days: list[Floats] = field(default_factory=list)
    """Indicators of days of the calendar."""

    def terms(self) -> tuple[list[Floats], list[Floats]]:
        """The splines of the first axis that needed some, and all other terms."""
        band, *others = [_even(self.axes[k].scores, n) for k, n in self.pieces.items()] or [[]]
        terms = [term for each in others for term in each[3:]]
        for axis, frequency, harmonics in self.seasons:
            scores, positions, *_ = self.axes[axis]
            angles = np.outer(np.arange(1, harmonics + 1), 1 + 2 * np.pi * frequency * positions)
            waves = [wave(angle) for angle in angles for wave in (np.cos, np.sin)]
            terms += waves + [wave * np.clip(scores, -5, 5) for wave in waves[:8]]
        return band, terms + self.days

    def extend(self, features: Floats, freedom: int) -> bool:
        """Adds terms for the plainest pattern in these residual features, if there is one."""
        if not features.size or not self.axes:
            return False
        n, held = len(features), np.cumsum(np.sum(features**2, axis=0)) / np.sum(features**2)
        count = next((k for k in (2, 4, 6) if k <= len(held) and held[k - 1] >= 0.6), 8)
        leading = features[:, :8] / np.linalg.norm(features[:, :8], axis=0)
        features = leading[:, :count]
        spectra = [_powers(axis, features) for axis in self.axes]
        room = max(freedom - n // 3, 0)
        dense = min(room, max(600 - len(self.terms()[1]), 0))
        peaks = _peaks(self.axes, spectra, n)
        gain, days = max(
            (plainest_days(axis.values, leading) for axis in self.axes if axis.is_time),
            key=lambda found: found[0],
            default=(0, []),
        )
        if gain > 2 * max(peaks, default=[0])[0] and len(days) <= dense:
            self.days += days
            return True
        if peaks and _add_season(self, features, spectra, max(peaks), dense):
            return True
        found = []
        for k, (axis, powers) in enumerate(zip(self.axes, spectra, strict=True)):
            if _has_excess(axis, powers):
                own = self.pieces.get(k, 0)
                most = min(own + (room if next(iter(self.pieces), k) == k else dense), n // 2)
                found += [(*each, k) for each in _resolution(axis.scores, features, own, most)]
        if found:
            _, pieces, k = max(found)
            self.pieces[k] = pieces
        return bool(found)


def _histogram(positions: Floats, cells: int, weights: Floats | None = None) -> Floats:
    places = np.trunc(positions * cells + np.copysign(0.5, positions)).astype(np.int64) % cells
    return np.bincount(places, weights, cells).astype(float)


def _powers(axis: Axis, features: Floats) -> Floats:
    """The periodogram of each feature, with the rows rounded to a grid."""
    distinct = np.unique(axis.positions)
    top = 0.5 / np.diff(distinct).min()
    count = len(np.unique(axis.scores))
    wanted = max(4 * count, axis.is_time * min(int(3 * top), 64 * count, 2**18))
    cells = 2 ** math.ceil(math.log2(wanted))
    sums = [_histogram(axis.positions, cells, feature) for feature in features.T]
    return np.abs(np.fft.rfft(sums)[:, : min(math.ceil(top), cells // 2) + 1]) ** 2


def _standing_out(axis: Axis, powers: Floats, k: int) -> float:
    """The power at a frequency, over the level around it if that is raised."""
    around = k + math.ceil(_blur(axis) / 3) * np.arange(-48, 49)
    near = np.sort(powers[around[(around >= 0) & (around < len(powers))]])
    level = near[3 * len(near) // 4] / math.log(4)
    return float(powers[k] / (level if level > 2 else 1))


def _peaks(axes: list[Axis], spectra: list[Floats], n: int) -> list[Peak]:
    """The peaks that stand out from noise and from their surroundings."""
    peaks = []
    for axis, each in enumerate(spectra):
        rarity = math.log((each.shape[1] - 1) * len(each) * len(axes) * math.sqrt(n))
        least = n / 2 * (1 - math.exp(-2 * rarity / n))
        for feature, k in np.argwhere(each > least):
            if k and (height := _standing_out(axes[axis], each[feature], k)) > least:
                peaks.append((each[feature, k], axis, feature, float(k), height))
    return peaks


def _add_season(
    detail: Detail, features: Floats, spectra: list[Floats], highest: Peak, room: int
) -> bool:
    """Adds waves for this peak, if there is room."""
    axes, (_, axis, feature, peak, height) = detail.axes, highest
    positions, powers = axes[axis].positions, spectra[axis][feature]
    for step in 0.5, 0.125:
        waves = np.exp(2j * np.pi * np.outer(peak + step * np.arange(-1, 2), positions))
        peak += step * _vertex(*np.abs(waves @ features[:, feature]) ** 2)
    rounded = partial(_rounded, axes[axis], features[:, feature])
    for place, (own_axis, known, harmonics) in enumerate(detail.seasons):
        k = round(peak / known)
        wanted = min(2 * k, max(int(len(powers) / known), k), harmonics + room // 4)
        is_next = harmonics < k <= min(wanted, 4 * harmonics)
        if own_axis == axis and is_next and abs(peak - k * known) < 0.5:
            detail.seasons[place] = axis, rounded(known, wanted), wanted
            return True
    seasons = []
    for overtone in range(1, int(np.clip(peak // 5, 1, 6)) + 1):
        frequency = peak / overtone
        most = min(max(int(len(powers) / frequency), overtone), max(room // 4, room // 2 - 4))
        gain, precision = 0.0, height * overtone**2
        for k in range(1, most + 1):
            at = min(round(k * frequency), len(powers) - 1)
            power = _standing_out(axes[axis], powers, at)
            gain += min(power, 8) - 2
            if k != overtone and power > 8 and 0 < at < len(powers) - 1:
                own, weight = (at + _vertex(*powers[at - 1 : at + 2])) / k, min(power, 50) * k**2
                precision += weight
                frequency += (own - frequency) * weight / precision
            seasons += [(gain, frequency, min(2 * k, most))] * (k >= overtone)
    if seasons:
        _, frequency, harmonics = max(seasons, key=lambda season: season[0])
        detail.seasons.append((axis, rounded(frequency, harmonics), harmonics))
    return bool(seasons)


def _rounded(axis: Axis, feature: Floats, estimate: float, harmonics: int) -> float:
    """The frequency of a whole number of gaps or hours, if that is near and has more power."""

    def power(frequency: float) -> float:
        angles = 2 * np.pi * frequency * np.outer(np.arange(1, harmonics + 1), axis.positions)
        return float(np.sum(np.abs(np.exp(1j * angles) @ feature) ** 2))

    step = max(np.diff(np.unique(axis.positions)).min(), axis.is_time * 3600 / (8 * axis.unit))
    whole = 1 / (step * max(round(1 / (step * estimate)), 1))
    return whole if abs(whole - estimate) < 0.5 and power(whole) > power(estimate) else estimate


def _vertex(below: float, at: float, above: float) -> float:
    bend = 2 * at - below - above
    return min(max((above - below) / (2 * bend), -1), 1) if bend > 0 else 0


def _blur(axis: Axis) -> float:
    """The number of neighbouring frequencies that are worth an independent one."""
    return float(256 * np.sum((_histogram(axis.positions, 256) / len(axis.positions)) ** 2))


def _deviations(mean: float, squares: float) -> float:
    """The normal score of a mean of this many squares of standard normals."""
    return float((np.cbrt(mean) - 1 + 2 / (9 * squares)) / math.sqrt(2 / (9 * squares)))


def _has_excess(axis: Axis, powers: Floats) -> bool:
    """Whether some octave has clearly more power than noise."""
    blur = _blur(axis)
    octaves = [each[2**k : 2 ** (k + 1)] for each in powers for k in range(3, 40)]
    return any(_deviations(o.mean(), 2 * max(len(o) / blur, 1)) > 3 for o in octaves if len(o))


def _even(scores: Floats, pieces: int) -> list[Floats]:
    last = len(np.unique(scores)) - 1
    return splines_at(scores, (1 + np.arange(1, pieces) * (last - 2) / pieces) / last)


def _resolution(
    scores: Floats, features: Floats, current: int, most: int
) -> list[tuple[float, int]]:
    """The gain of the finest doubling of splines that has a clear one, and twice its pieces."""

    def explained(pieces: int) -> Floats:
        q = np.linalg.qr(np.transpose(_even(scores, pieces)))[0]
        return np.asarray(np.sum((q.T @ features) ** 2, axis=0))

    pieces = most = min(most, len(np.unique(scores)) - 3, 2**17)
    while pieces > max(current, 8):
        half = max(pieces // 2, current)
        added, free, fine = pieces - half, len(scores) - pieces - 3, explained(pieces)
        ratios = (fine - explained(half)) / added * free / np.maximum(1 - fine, 2.2e-16)
        if (clarity := _deviations(ratios.max(), added * free / (added + free))) > 3:
            return [(clarity, min(2 * pieces, most))]
        pieces = half
    return []
