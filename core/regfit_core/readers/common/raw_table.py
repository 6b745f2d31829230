"""A table as its file holds it, before any column has a type."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import punctuation
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.table import ColumnFormat, normalize_label
from regfit_core.warning_records import WarningRecord

RawColumn = pl.Series | list[Any]
_TYPE_SAMPLE_ROWS = 12


@dataclass(frozen=True)
class ReadRequest:
    """A reader's parameters. `formats` is empty unless the file is to be scored.

    `every_row` keeps empty rows and totals, so that predictions align with the file's rows.
    """

    options: ReadOptions
    limits: Limits
    formats: Sequence[ColumnFormat] = ()
    keep: Sequence[str] = ()
    every_row: bool = False

    def __post_init__(self) -> None:
        quote, max_rows = self.quote, self.options.max_rows
        if quote is not None and not (len(quote) == 1 and quote in punctuation):
            raise InvalidInput(
                "invalid_option",
                f"`quote` is {format_value(quote)}. Use an ASCII punctuation character or `none`.",
            )
        if max_rows is not None and max_rows < 1:
            raise InvalidInput("invalid_option", f"`max_rows` is {max_rows}. Use 1 or more.")

    @property
    def quote(self) -> str | None:
        """The character that encloses a cell, or None if quoting is disabled."""
        declared = self.options.quote
        return '"' if declared is None else None if declared.lower() == "none" else declared

    @property
    def missing_words(self) -> set[str]:
        """The keys of the words that the options or the model declare as missing."""
        trained = (word for each in self.formats for word in each.missing_values)
        return {normalize_label(str(word)) for word in (*self.options.missing_values, *trained)}


@dataclass
class RawTable:
    """`first_line` is the first row's line in a text file or sheet; other formats have none.

    `quoted` says that the format tells text from numbers. `offsets` holds each row's distance from
    the first line, once rows have been removed. `encoding` is set for text that is not Unicode.
    `categorical` names the columns that the file declares as categories.
    """

    names: list[str] | None
    columns: list[RawColumn]
    quoted: bool = True
    separator: str | None = None
    mark: str | None = None
    first_line: int | None = None
    offsets: NDArray[np.intp] | None = None
    records: list[dict[str, Any]] | None = None
    encoding: str | None = None
    categorical: set[str] = field(default_factory=set)
    warnings: list[WarningRecord] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def format_row(self, row: int) -> str:
        if self.first_line is None:
            return format_row_number(row)
        return f"{format_row_number(row)} (line {self.get_line(row)} of the file)"

    def get_line(self, row: int) -> int:
        return (self.first_line or 1) + (row if self.offsets is None else int(self.offsets[row]))

    def get_row(self, row: int) -> list[str]:
        return [format_cell(column[row]) for column in self.columns]

    def find_value_columns(self, row_count: int = _TYPE_SAMPLE_ROWS) -> list[int]:
        """The indexes of the columns whose first rows are mostly numbers or dates."""
        count = min(row_count, _TYPE_SAMPLE_ROWS)
        samples = ([*map(format_cell, column[:count])] for column in self.columns)
        return [
            index
            for index, cells in enumerate(samples)
            if sum(map(is_value, cells)) > sum(map(is_word, cells))
        ]

    def match_cells(self, index: int, text: str) -> NDArray[np.bool_]:
        """A mask of the cells in column `index` that equal `text` once stripped."""
        column = self.columns[index]
        if isinstance(column, list):
            return np.array([format_cell(cell) == text for cell in column], np.bool_)
        if column.dtype == pl.String:
            return (column.str.strip_chars().fill_null("") == text).to_numpy()
        if text or not column.has_nulls():
            return np.zeros(len(column), np.bool_)
        return column.is_null().to_numpy()

    def match_rows(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """A mask of the rows whose cells equal `texts`."""
        mask = np.ones(self.row_count, np.bool_)
        # A parsed column rules out most rows at no cost, so those are compared first.
        is_text = [getattr(column, "dtype", pl.String) == pl.String for column in self.columns]
        for index in sorted(range(len(texts)), key=is_text.__getitem__):
            if not mask.any():
                break
            mask &= self.match_cells(index, texts[index])
        return mask


def format_cell(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def build_unreadable_error(kind: str, cause: object) -> InvalidInput:
    reason = str(cause).partition("\n")[0][:200].rstrip(".")
    return InvalidInput(
        "unreadable_file", f"The file cannot be read as {kind}: {reason}. Save or send it again."
    )


def build_no_rows_error() -> InvalidInput:
    return InvalidInput("no_rows", "The file has no rows of data. Send a table with some.")
