"""Detects sentinel values, such as -200 or 9999, that encode a missing cell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regfit_core.tables.message_format import format_count, format_row_number, format_value
from regfit_core.tables.table import Column, ColumnIssue

_NINES = re.compile(r"-9+(\.9+)?|99+(\.9+)?")
_MIN_SENTINEL_MAGNITUDE = 9
_MIN_OTHER_ROWS = 5


@dataclass(frozen=True)
class _SentinelCandidate:
    """A column's minimum or maximum, compared with its other values."""

    column: Column
    count: int
    first_row: int
    gap: float  # to the nearest other value, in multiples of the others' range
    is_only_negative: bool


def find_sentinel_issues(
    extremes: Sequence[tuple[Column, float, float]],
) -> dict[str, list[ColumnIssue]]:
    """Issues by column name, given each number column with its minimum and maximum.

    Only a value that is extreme in two columns, or all nines, needs a pass over the data. Zeros and
    clipping bounds are close to the other values, so they raise no issue.
    """
    columns_by_value: dict[float, list[Column]] = {}
    for column, low, high in extremes:
        for value in {low, high}:
            columns_by_value.setdefault(value, []).append(column)
    issues: dict[str, list[ColumnIssue]] = {}
    for value, columns in columns_by_value.items():
        if abs(value) < _MIN_SENTINEL_MAGNITUDE:
            continue
        nines = bool(_NINES.fullmatch(format_value(value)))
        if len(columns) < 2 and not nines:
            continue
        candidates = [
            candidate for column in columns if (candidate := _measure_candidate(column, value))
        ]
        far = [s for s in candidates if s.gap > 1 and (nines or s.count > 1 or s.is_only_negative)]
        separated = [s for s in candidates if s.gap > 0.5 or (s.is_only_negative and s.gap > 0.02)]
        if far and len(separated) > 1:
            code, others = (
                "far_out_value",
                f", as in {format_count(len(separated) - 1, 'other column')}",
            )
        elif far and nines:
            code, others = "suspect_value", ""
        else:
            continue
        for candidate in separated:
            message = (
                f"Column {format_value(candidate.column.name)} has {format_value(value)} in "
                f"{format_count(candidate.count, 'row')}, first in "
                f"{format_row_number(candidate.first_row)}. It lies far from the other "
                f"values{others}, and may stand for a missing one."
            )
            issue = ColumnIssue(code=code, message=message, value=value)
            issues.setdefault(candidate.column.name, []).append(issue)
    return issues


def _measure_candidate(column: Column, value: float) -> _SentinelCandidate | None:
    hits = column.values == value
    others = ~hits & ~np.isnan(column.values)
    if np.count_nonzero(others) < _MIN_OTHER_ROWS:
        return None
    low = float(column.values.min(where=others, initial=np.inf))
    high = float(column.values.max(where=others, initial=-np.inf))
    if low == high:
        return None
    gap = max(low - value, value - high) / (high - low)
    count = int(np.count_nonzero(hits))
    return _SentinelCandidate(column, count, int(hits.argmax()), gap, value < 0 <= low)
