"""A column's cells before they have a type, and what is known about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_transforms import build_stray_word_issue
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.table import Column, ColumnFormat, ColumnIssue, ColumnType, UnparsedCells

MAX_STRAY_WORDS = 20
SAMPLE_SIZE = 2_000


@dataclass(frozen=True, slots=True)
class Cells:
    """Row i holds `texts[codes[i]]`. Where the code is -1 it holds `parsed[i]`, or nothing."""

    texts: Sequence[str]
    codes: NDArray[np.int32]
    parsed: NDArray[np.float64] | None = None
    parsed_type: ColumnType = "number"


@dataclass(frozen=True, slots=True)
class ParseContext:
    """What is known about a column from outside its cells.

    `strict` is for JSON in a request, which has null and so needs no spellings of "missing".
    `quoted` says that the source tells text from numbers, so "1" is to stay a text label.
    `localized` says that numbers may be in any country's style, so 1.234 proves nothing.
    `mark` is the decimal mark that the file's other columns show.
    `declared_type` is the column's type, if the file or `column_types` states it.
    """

    options: ReadOptions
    strict: bool = False
    quoted: bool = False
    localized: bool = False
    separator: str | None = None
    mark: str | None = None
    format_row: Callable[[int], str] = format_row_number
    declared_type: ColumnType | None = None

    @property
    def is_sheet(self) -> bool:
        return self.quoted and self.localized


def describe_cell(name: str, code: int, cells: Cells, context: ParseContext) -> str:
    row = context.format_row(int(np.argmax(cells.codes == code)))
    return f"Column {format_value(name)} has {format_value(cells.texts[code].strip())} in {row}"


def select_cells(cells: Cells, codes: list[int]) -> UnparsedCells | None:
    """The rows that hold one of the texts at `codes`."""
    if not codes:
        return None
    renumbered = np.full(len(cells.texts) + 1, -1, np.int32)
    renumbered[codes] = np.arange(len(codes))
    rows = np.flatnonzero(renumbered[cells.codes] >= 0).astype(np.int32)
    texts = tuple(cells.texts[code].strip() for code in codes)
    return UnparsedCells(texts, rows, renumbered[cells.codes[rows]])


def build_column(
    format_: ColumnFormat,
    read: dict[int, float | None],
    cells: Cells,
    context: ParseContext,
    issues: list[ColumnIssue],
) -> Column:
    """Expands each text's value to its rows. Texts with no value become `Column.unparsed`."""
    lookup = np.full(len(cells.texts) + 1, np.nan)
    lookup[list(read)] = np.array(list(read.values()), dtype=np.float64)
    values = lookup[cells.codes]
    if cells.parsed is not None:
        np.copyto(values, cells.parsed, where=cells.codes < 0)
    words = select_cells(cells, [code for code, value in read.items() if value is None])
    if words is None:
        return Column(format_, values, issues=tuple(issues))
    firsts = np.sort(np.unique(words.codes, return_index=True)[1])[:MAX_STRAY_WORDS]
    found = [
        build_stray_word_issue(
            format_, words.texts[words.codes[first]], context.format_row(int(words.rows[first]))
        )
        for first in firsts
    ]
    return Column(format_, values, issues=(*found, *issues), unparsed=words)
