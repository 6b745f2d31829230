"""Detects what follows a table in a text file or sheet: notes, or a second table."""

import re

import numpy as np

from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.readers.common.raw_table import RawTable, ReadRequest
from regfit_core.readers.layout.extent import Row, count_values
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import normalize_label

_MAX_NOTES = 30
_MAX_SECTIONS = 1_000
_NOTE = re.compile(r"(?i)[#*©]\s|.*:(\s|$)|(copyright|sources?|notes?)\s")


def find_notes_start(raw: RawTable, request: ReadRequest) -> int:
    """The index of the first row of notes, or the row count. Raises if a second table follows."""
    if len(raw.columns) < 2 or not raw.row_count:
        return raw.row_count
    empty = raw.match_rows([""] * len(raw.columns))
    repeated = raw.match_rows(raw.names) if raw.names else np.zeros_like(empty)
    data = ~(empty | repeated)
    # A section starts after an empty row, or at the row above a repeated header.
    starts = np.flatnonzero(data & (np.append(False, empty[:-1]) | np.append(repeated[1:], False)))
    starts = starts[starts > data.argmax()]
    numeric = raw.find_value_columns(int(starts[0])) if len(starts) else []
    # In a double-spaced file every row starts a section, so only the last are examined.
    for start in starts[-_MAX_SECTIONS:].tolist():
        row = raw.get_row(start)
        if is_value(row[0]) or not request.missing_words.isdisjoint(map(normalize_label, row)):
            continue
        later = start + 1 + np.flatnonzero(~empty[start + 1 : start + _MAX_SECTIONS])
        is_title = is_word(row[0]) and not any(row[1:])
        is_note = _is_note(row, numeric, raw)
        headers = [
            index
            for index in [start, *later[:2].tolist()]
            if _is_header(raw.get_row(index), numeric, raw)
        ]
        if is_title and 0 not in numeric and not (is_note or headers):
            # A label with missing cells is a valid row.
            is_title = len(row) > 2 and not request.every_row and bool(empty[start - 1])
        if not (is_title or is_note or start in headers):
            continue
        if any(_is_data(raw.get_row(index), numeric) for index in later.tolist()) or (
            repeated[later[:3]].any()
        ):
            skip_rows = raw.get_line(headers[0] if headers else start + 1) - 1
            raise InvalidInput(
                "several_tables",
                f"A second table seems to begin with {format_value(next(filter(None, row)))} in "
                f"line {raw.get_line(start)}. Send the file with `max_rows={data[:start].sum()}` "
                f"to read the first table, or with `skip_rows={skip_rows}` to read the second. If "
                "both are one table, remove the lines between them.",
            )
        if is_note:
            return int(np.flatnonzero(~empty[:start])[-1]) + 1
    return _find_single_cell_notes(raw, request)


def _is_note(row: Row, numeric: list[int], raw: RawTable) -> bool:
    """Prose in a column of values, or a line such as "Source: …" that resembles no label above."""
    if numeric[1:] and all(is_value(row[column]) for column in numeric):
        return False
    if _NOTE.match(row[0]) and not _NOTE.match(raw.get_row(0)[0]):
        return True
    words = [row[column] for column in numeric if is_word(row[column])]
    has_values = sum(is_value(row[column]) for column in numeric) > len(words)
    # In aligned text, a phrase has been split into cells.
    is_phrase = " " in row[0] or (raw.separator == " " and is_word(row[1]))
    return bool(words) and not has_values and is_phrase


def _is_header(row: Row, numeric: list[int], raw: RawTable) -> bool:
    names = [cell for cell in row if cell]
    if row == raw.names:
        return True
    distinct_words = len(set(names)) == len(names) > 1 and all(map(is_word, names))
    is_unique = distinct_words and any(row[column] for column in numeric)
    return is_unique and int(raw.match_cells(0, row[0]).sum()) <= 1


def _is_data(row: Row, numeric: list[int]) -> bool:
    if is_value(row[0]):
        return not any(" " in cell and is_word(cell) for cell in row[1:2]) or 1 not in numeric
    is_prose = _NOTE.match(row[0]) or (0 in numeric and (" " in row[0] or is_word(row[1])))
    return count_values(row) > bool(is_prose)


def _find_single_cell_notes(raw: RawTable, request: ReadRequest) -> int:
    """Where the last lines that have nothing but words in their first cell begin.

    Such a line could be a row, so it must be a comment, follow an empty line or, where rows
    may be skipped, be a phrase.
    """
    start, seen_note = raw.row_count, False
    for index in range(raw.row_count - 1, max(raw.row_count - _MAX_NOTES, 0), -1):
        first, *others = raw.get_row(index)
        if (first and not is_word(first)) or any(others):
            break
        seen_note = seen_note or bool(first)
        is_phrase = " " in first and not request.every_row
        if seen_note and (not first or first.startswith("#") or is_phrase):
            start = index
    return start
