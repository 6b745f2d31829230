"""Detects a stray quote that encloses whole rows."""

import polars as pl

from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.readers.common.raw_table import RawTable


def check_multiline_cells(raw: RawTable, separator: str) -> None:
    """Raise if a cell's lines, split at `separator`, would be valid rows of the table."""
    width = len(raw.columns)
    numeric = raw.find_value_columns()
    for index, column in enumerate(raw.columns):
        if not isinstance(column, pl.Series) or column.dtype != pl.String:
            continue
        rows = column.str.contains("\n", literal=True).arg_true()
        lines = column.gather(rows).str.split("\n")
        first, last = (
            lines.list.get(i).str.count_matches(separator, literal=True) for i in (0, -1)
        )
        for row in rows.filter((first == width - 1 - index) & last.is_between(index, width - 1)):
            text = column[row]
            # The prefix moves the rest of the first line to its own columns.
            parts = [line.split(separator) for line in (separator * index + text).split("\n")]
            if any(len(part) != width and "".join(part).strip() for part in parts[:-1]):
                continue
            cells = [part[i].strip() for part in parts for i in numeric if i < len(part)]
            quote_stands_alone = text[0] in f"\r\n{separator}"
            plausible = any(map(is_value, cells)) if numeric else width > 1
            if (plausible or quote_stands_alone) and not any(map(is_word, cells)):
                raise InvalidInput(
                    "ambiguous_quote",
                    f"The quoted text in {raw.format_row(row)} spans {len(parts):,} lines that "
                    "look like rows of the table. Send the file with `quote=none` if they are "
                    'rows, or with `quote="` if they are one cell.',
                )
