"""The range, mean and spread of each numeric input, and the center and scale derived from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regfit_core.basis.partitions import sum_partitions
from regfit_core.basis.terms import Floats
from regfit_core.families.metrics import compute_weighted_sum
from regfit_worker.numerics.design.parallel import map_in_threads

_PARTITION_ROWS = 65_536
_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class ColumnStatistics:
    """One entry per input. `deviation` is taken after imputing, and is 0 for a constant.

    `range_ratio` is the range divided by the interquartile range.
    """

    minimum: Floats
    maximum: Floats
    mean: Floats
    deviation: Floats
    center: Floats
    range_ratio: Floats
    missing_count: Floats

    @property
    def scale(self) -> Floats:
        return np.where(self.deviation > 0, self.deviation, 1.0)


def compute_column_statistics(
    columns: Sequence[Floats], weights: Floats | None, total_weight: float
) -> ColumnStatistics:
    def summarize_columns(chunk: Sequence[Floats]) -> list[tuple[float, ...]]:
        return [_summarize_column(column, weights, total_weight) for column in chunk]

    chunks = map_in_threads(summarize_columns, columns, sum(map(len, columns)))
    return ColumnStatistics(
        *np.array([each for chunk in chunks for each in chunk]).reshape(-1, 7).T.copy()
    )


def _summarize_column(
    values: Floats, weights: Floats | None, total_weight: float
) -> tuple[float, ...]:
    minimum, maximum, missing_count, present_weight = (
        float(values.min()),
        float(values.max()),
        0,
        total_weight,
    )
    if math.isnan(minimum):
        present = ~np.isnan(values)
        missing_count = len(values) - int(np.count_nonzero(present))
        values, weights = values[present], None if weights is None else weights[present]
        present_weight = len(values) if weights is None else float(weights.sum())
        minimum, maximum = (
            (float(values.min()), float(values.max())) if present_weight else (0.0, 0.0)
        )
    size = max(abs(minimum), abs(maximum))
    # 0.3 and 0.1 + 0.2 are one value, whereas 1e-12 and 2e-12 are two.
    if maximum - minimum <= 2 * _EPS * size:
        return minimum, maximum, minimum, 0.0, minimum, 1.0, missing_count

    mean = compute_weighted_sum(values, weights) / present_weight
    raw_squares = (
        float(np.dot(values, values)) if weights is None and 1e-100 < size < 1e100 else 0.0
    )
    if raw_squares > 1.01 * present_weight * mean * mean:
        deviation = math.sqrt((raw_squares - present_weight * mean * mean) / total_weight)
    else:
        width = maximum - minimum

        def sum_squares(values: Floats, weights: Floats | None) -> float:
            offsets = (values - mean) / width
            return float(np.dot(offsets, offsets if weights is None else offsets * weights))

        squares = sum_partitions(sum_squares, values, weights, size=_PARTITION_ROWS)
        deviation = width * math.sqrt(squares / total_weight)
    median, iqr = _estimate_median_and_iqr(values)
    # Outliers can move the mean so far that powers about it lose the other rows' precision.
    center = median if abs(mean - median) > 10 * iqr > 0 else mean
    range_ratio = (maximum - minimum) / iqr if iqr else 1.0
    return minimum, maximum, mean, deviation, center, range_ratio, missing_count


def _estimate_median_and_iqr(values: Floats) -> tuple[float, float]:
    """The median and the interquartile range, of a sample."""
    sample = values[:: len(values) // 64 + 1].copy()
    sample.sort()
    count = len(sample)
    return float(sample[count // 2]), float(sample[count - 1 - count // 4] - sample[count // 4])
