"""Locates the first table among rows that may include a long preamble, a footer or other tables."""

from collections.abc import Sequence
from typing import NamedTuple

from regfit_core.parsing.tokens.token_types import is_value, is_word

Row = list[str]
_MAX_HEADER_ROWS = 4
_MAX_COLUMNS = 60


class Extent(NamedTuple):
    """Row indexes: the table is `rows[start:end]`, and `first_data` is its first row of values."""

    start: int
    first_data: int
    end: int


def find_extent(rows: Sequence[Row], min_value_fraction: float = 0) -> Extent | None:
    """None if no rows differ clearly from prose and from `key,value` lines."""
    sizes = [0 if row and row[0].startswith("#") else sum(map(bool, row)) for row in rows]
    for index, size in enumerate(sizes):
        # Only the first rows of a run of equal sizes are examined, which bounds the cost.
        if (
            size < 2
            or sizes[max(index - _MAX_HEADER_ROWS - 1, 0) : index].count(size) > _MAX_HEADER_ROWS
        ):
            continue
        row = rows[index]
        value_count = count_values(row)
        if not value_count or value_count < min_value_fraction * min(size, _MAX_COLUMNS):
            continue
        start = _find_start(rows, sizes, index)
        following = [other for other in rows[index + 1 : index + 3] if any(other)]
        repeats = [len(other) == len(row) and count_values(other) > 0 for other in following]
        if value_count > 1 or is_value(row[0]):
            found = start < index or any(repeats[:1]) or index == len(rows) - 1
        else:
            found = start < index and (size > 2 or repeats == [True, True])
        if found:
            width = max(sizes[start : index + 1])
            like_table = (sizes[i] >= width and len(rows[i]) == len(row) for i in range(start))
            follows_blank_row = start < index and is_value(row[0]) and not sizes[start - 1]
            is_preamble = follows_blank_row or not any(like_table)
            return Extent(start if is_preamble else 0, index, _find_end(rows, index))
    return None


def count_values(row: Row) -> int:
    return sum(map(is_value, row[:_MAX_COLUMNS]))


def _find_start(rows: Sequence[Row], sizes: list[int], first_data: int) -> int:
    """The first of the adjacent rows of names above `first_data`, or else `first_data`."""
    start = first_data
    for index in range(first_data - 1, -1, -1):
        row = rows[index]
        is_outside = start < first_data and (not sizes[index] or len(row) < len(rows[start]))
        if is_outside or (sizes[index] and count_values(row)):
            break
        if sizes[index] >= max(sizes[first_data] - 1, 2) and any(map(is_word, row)):
            start = index
    return start


def _find_end(rows: Sequence[Row], first_data: int) -> int:
    """The first empty row that is followed by something other than more data."""
    for index in range(first_data + 1, len(rows) - 1):
        row = rows[index + 1]
        resumes = not any(rows[index]) and any(row)
        if resumes and (len(row) != len(rows[first_data]) or not count_values(row)):
            return index
    return len(rows)
