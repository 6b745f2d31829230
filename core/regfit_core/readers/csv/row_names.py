"""Detects a first column of row names, which R and pandas may write with no header cell."""

import re

import polars as pl

from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.token_types import is_word
from regfit_core.readers.common.raw_table import RawTable
from regfit_core.readers.layout.extent import Row
from regfit_core.warning_records import create_warning


def has_row_names(
    names: Row, rows: list[Row], lines: list[str], separator: str, quote: str | None
) -> bool:
    """`lines` are the source lines of `rows`. Raises if an unquoted comma explains them as well."""
    if any(len(row) != len(names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    labels = [row[0] for row in rows]
    if len(set(labels)) < len(labels):
        return False
    if quote and all(line.lstrip().startswith(quote) for line in lines):
        return True
    if len(labels) < 2 or not (all(map(str.isdecimal, labels)) or all(map(is_word, labels))):
        return False
    if separator != "," or any(labels == [str(i + n) for i in range(len(rows))] for n in (0, 1)):
        return True
    split_number = "." not in "".join(lines) and all(re.search(r"\d,\d", line) for line in lines)
    split_text = all(", " in line for line in lines) or all(
        is_word(row[0]) and is_word(row[1]) for row in rows
    )
    if split_number or split_text:
        raise InvalidInput(
            "ragged_rows",
            f"Each row has {len(names) + 1} cells, but the header has {len(names)}. If the first "
            "cells are row names, begin the header with a comma, or send the file with "
            "`skip_rows` past the header and `header=false`. Otherwise, put quotes around the "
            "cells that hold a comma.",
        )
    return True


def drop_resampled_row_names(raw: RawTable) -> None:
    """R names the copies of row 3 "3.1", "3.2" and so on, which would be read as a quantity."""
    if raw.names and (pl.Series(raw.columns[0]).cast(pl.Float64, strict=False) % 1 > 0).any():
        del raw.names[0], raw.columns[0]
        raw.warnings.append(create_warning("row_names_skipped", "Skipped the column of row names."))
