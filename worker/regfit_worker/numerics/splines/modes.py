"""Knots for each input, and the modes of an axis: functions along it, from smooth to rough.

A penalty on differences is diagonal in these modes, so each has a prior variance of its own.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import DATE_PARTS, YEAR_DAYS, Axis, Part
from regfit_core.basis.terms import Floats

# The end knots lie this many rows inside the extremes, so that an outlier cannot stretch a curve.
_MAX_TRIMMED_ROWS = 12
_ROWS_PER_TRIMMED_ROW = 60
_RANK_WINDOW = 12
_PERIODS = {"season": YEAR_DAYS, "hour": 24.0}
_CYCLE_KNOTS = 25
# The days that dates must span for a cycle to be told from the trend.
_MIN_SPANS: dict[Part, float] = {"season": 1.5 * YEAR_DAYS, "weekday": 21, "hour": 3}


@dataclass(frozen=True, eq=False)
class Modes:
    """`masses` are the fractions of the rows at each knot or level, under which a mode averages 0.

    A category's modes are its centered indicators. Knots have the line through the input's values,
    and then cosines over the knots' ranks, or sines and cosines for a cycle. With
    `smooths_ranks`, the slow cosines ignore the sampling noise in the knots' spacing, which would
    make them jagged. A penalty on differences is then no longer diagonal.
    """

    axis: Axis
    masses: Floats
    smooths_ranks: bool = False

    @cached_property
    def has_line(self) -> bool:
        return self.axis.knots is not None and self.axis.width > 2 and not self.axis.part

    @cached_property
    def frequencies(self) -> Floats:
        """1 for the smoothest modes."""
        width = self.axis.width
        if self.axis.knots is None:
            return np.ones(width)
        if self.axis.part in _PERIODS:
            return np.asarray(np.arange(2.0, width) // 2)
        return np.concatenate([np.ones(int(self.has_line)), np.arange(1.0, width)])

    @cached_property
    def is_wave(self) -> NDArray[np.bool_]:
        return np.arange(len(self.frequencies)) >= self.has_line

    @cached_property
    def difference_penalties(self) -> Floats:
        """Σ (θₖ₊₁ − θₖ)² for each mode, or 1 for a level. The line, being redundant, gets ∞."""
        if self.axis.knots is None:
            return self.frequencies
        return np.where(self.is_wave, np.square(np.diff(self._matrix, axis=0)).sum(axis=0), np.inf)

    @cached_property
    def _matrix(self) -> Floats:
        knots, width, masses = self.axis.knots, self.axis.width, self.masses
        assert knots is not None
        if self.axis.part in _PERIODS:
            angles = np.outer(np.linspace(0, 2 * np.pi, width), self.frequencies)
            angles[:, 1::2] += np.pi / 2
        else:
            angles = np.pi / width * np.outer(np.arange(width) + 0.5, self.frequencies)
        if self.smooths_ranks and width > 2 * _RANK_WINDOW:
            slow = self.frequencies * np.exp(
                -np.square(self.frequencies * _RANK_WINDOW / width / 2)
            )
            angles += np.pi / width * np.outer(_measure_rank_noise(knots), slow)
        matrix = np.sqrt(2) * np.cos(angles)
        if self.has_line:
            line = (knots - knots[0]) / (knots[-1] - knots[0])
            matrix[:, 0] = line / np.sqrt(masses @ (line - masses @ line) ** 2)
        return np.asarray(matrix - masses @ matrix)

    def to_values(self, coefficients: Floats) -> Floats:
        """From the modes' coefficients, on the last axis, to the values at the knots or levels."""
        if self.axis.knots is None:
            return np.asarray(coefficients - (coefficients @ self.masses)[..., None])
        return np.asarray(coefficients @ self._matrix.T)

    def to_modes(self, sums: Floats) -> Floats:
        """The transpose of `to_values`."""
        if self.axis.knots is None:
            return np.asarray(sums - sums.sum(axis=-1, keepdims=True) * self.masses)
        return np.asarray(sums @ self._matrix)

    def sum_squares(self, weights: Floats) -> Floats:
        """Σ weight · mode² for each mode, from the `weights` at the knots or levels."""
        if self.axis.knots is None:
            total = weights.sum(axis=-1, keepdims=True)
            return np.asarray(weights * (1 - 2 * self.masses) + total * self.masses**2)
        return np.asarray(weights @ self._matrix**2)

    def sum_variances(self, variances: Floats) -> Floats:
        """The transpose of `sum_squares`: the variance at each knot, for independent modes."""
        if self.axis.knots is None:
            return np.asarray(variances * (1 - 2 * self.masses) + variances @ self.masses**2)
        return np.asarray(variances @ self._matrix.T**2)

    def select(self, modes: NDArray[np.intp]) -> Floats:
        """The values of `modes`, a column each."""
        if self.axis.knots is None:
            return np.equal.outer(np.arange(self.axis.width), modes) - self.masses[modes]
        return self._matrix[:, modes]

    def thin(self, max_knots: int) -> Modes:
        """On a subset of the knots, so that a pair is linear wherever its inputs' curves are."""
        knots = self.axis.knots
        if knots is None or self.axis.part or len(knots) <= max_knots:
            return self
        kept = _spread_knots(knots, self.masses, max_knots)
        axis = Axis(self.axis.input_name, None, kept, is_date=self.axis.is_date)
        return Modes(axis, _measure_masses(kept, knots, self.masses))


def build_numeric_modes(
    entry: dict[str, Any], values: Floats, max_knots: int, with_date_parts: bool
) -> list[Modes]:
    """The axes of the input that `entry` describes. One that does not vary is left out."""
    name, is_date, is_missing = entry["name"], entry["type"] == "date", np.isnan(values)
    ordered = np.sort(values[~is_missing])
    if len(ordered):
        trimmed = min(_MAX_TRIMMED_ROWS, len(ordered) // _ROWS_PER_TRIMMED_ROW)
        if (low := ordered[trimmed]) < (high := ordered[-1 - trimmed]):
            ordered = ordered.clip(low, high)
    knots = _spread_knots(*np.unique(ordered, return_counts=True), max_knots)
    axes = [Axis(name, None, knots, is_date=is_date)] if len(knots) > 1 else []
    if axes and is_date and with_date_parts:
        for part, span in _MIN_SPANS.items():
            if knots[-1] - knots[0] >= span and np.ptp(DATE_PARTS[part](ordered)) > 0:
                period = _PERIODS.get(part)
                part_knots = np.linspace(0, period, _CYCLE_KNOTS) if period else np.arange(7.0)
                axes.append(Axis(name, part, part_knots, is_date=True))
    values, modes = np.where(is_missing, entry["mean"], values), []
    for axis in axes:
        assert axis.knots is not None
        positions = DATE_PARTS[axis.part](values) if axis.part else values
        modes.append(Modes(axis, _measure_masses(axis.knots, positions, np.ones(len(values)))))
    return modes


def build_level_modes(axis: Axis, codes: NDArray[Any]) -> list[Modes]:
    counts = np.bincount(codes[codes >= 0], minlength=axis.width)
    return [Modes(axis, counts / counts.sum())] if np.count_nonzero(counts) > 1 else []


def _measure_rank_noise(knots: Floats) -> Floats:
    """How far each knot lies from its rank on a moving average of the knots, up to one rank."""
    window, ranks = np.hanning(2 * _RANK_WINDOW + 1), np.arange(len(knots))
    offsets = knots - knots[0]
    padded = np.pad(offsets, _RANK_WINDOW, "reflect", reflect_type="odd")
    average = np.convolve(padded, window / window.sum(), "valid")
    return np.asarray((np.interp(offsets, average, ranks) - ranks).clip(-1, 1))


def _spread_knots(values: Floats, masses: NDArray[Any], count: int) -> Floats:
    """Quantiles of distinct `values`, with masses capped so that ties do not use up the knots."""
    if len(values) <= count:
        return values
    for _ in range(2):
        masses = np.minimum(masses, masses.sum() / count)
    ranks = np.cumsum(masses) - masses / 2
    indexes = ranks.searchsorted(np.linspace(ranks[0], ranks[-1], count))
    return values[np.unique(indexes.clip(0, len(values) - 1))]


def _measure_masses(knots: Floats, values: Floats, weights: Floats) -> Floats:
    positions = np.interp(values, knots, np.arange(len(knots)))
    indexes = np.minimum(positions.astype(np.intp), len(knots) - 2)
    upper = weights * (positions - indexes)
    masses = np.bincount(indexes, weights - upper, len(knots))
    return np.asarray((masses + np.bincount(indexes + 1, upper, len(knots))) / weights.sum())
