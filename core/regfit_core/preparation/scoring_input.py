"""Data for a fitted model, from any source.

Each function gives a Table whose first columns are exactly `formats`, in that order and of those
types, followed by the kept columns. Rows keep their order and, by default, their count.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.parsing.inline_data import INLINE_CONTEXT, check_row_count, split_columns
from regfit_core.parsing.json_values import build_verbatim_column, parse_json_column
from regfit_core.parsing.type_conversion import convert_column
from regfit_core.readers.isolation import read_isolated
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_matching import check_record_keys, match_columns
from regfit_core.tables.column_transforms import find_blocking_issue
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.table import Column, ColumnFormat, Table

_DEFAULT_LIMITS = Limits()


def read_scoring_json(
    x: object,
    formats: Sequence[ColumnFormat],
    keep: Sequence[str] = (),
    y: object = None,
    limits: Limits = _DEFAULT_LIMITS,
    weights: object = None,
) -> Table:
    """`x` is in any inline form. `weights` and `y`, if given, are the last formats' columns."""
    names, lists = split_columns(x, limits)
    rows = len(lists[0])
    inputs = formats[: len(formats) - (y is not None) - (weights is not None)]
    positions = match_columns(names, len(lists), inputs, keep)
    if names and isinstance(x, list):
        check_record_keys(x, [names[position] for position in positions[: len(inputs)]])
    chosen = [lists[position] for position in positions]
    if y is not None:
        chosen.insert(
            len(inputs), _convert_boolean_target(check_row_count("y", y, rows), formats[-1])
        )
    if weights is not None:
        chosen.insert(len(inputs), check_row_count("weights", weights, rows))
    columns = [
        _raise_on_column_issue(parse_json_column(format_.name, values, INLINE_CONTEXT, format_))
        for format_, values in zip(formats, chosen, strict=False)
    ]
    if keep:
        columns += map(build_verbatim_column, keep, chosen[len(formats) :], strict=True)
    return Table(tuple(columns), rows)


def read_scoring_file(
    source: bytes | Path,
    formats: Sequence[ColumnFormat],
    keep: Sequence[str],
    options: ReadOptions,
    limits: Limits,
    every_row: bool = True,
) -> Table:
    """Without `every_row`, rows that are not data are skipped, as in training."""
    from regfit_core.readers.table_builder import read_for_scoring

    table = read_isolated(read_for_scoring, source, formats, keep, options, limits, every_row)
    for column in table.columns:
        _raise_on_column_issue(column)
    return table


def conform_table(table: Table, formats: Sequence[ColumnFormat], keep: Sequence[str] = ()) -> Table:
    """For columns that are already typed: a stored dataset, or tensors."""
    unnamed = all(column.origin == "headerless" for column in table.columns)
    names = [column.name for column in table.columns]
    by_position = unnamed and not {format_.name for format_ in formats} <= set(names)
    positions = match_columns(None if by_position else names, len(names), formats, keep)
    chosen = [table.columns[position] for position in positions]
    columns = [
        _raise_on_column_issue(convert_column(_require_finite(c), f))
        for c, f in zip(chosen, formats, strict=False)
    ]
    return Table((*columns, *chosen[len(formats) :]), table.row_count, table.warnings)


def _require_finite(column: Column) -> Column:
    if np.count_nonzero(infinite := np.isinf(column.values)):
        raise InvalidInput(
            "not_finite",
            f"Column {format_value(column.name)} is infinite in "
            f"{format_row_number(int(infinite.argmax()))}. Numbers must be finite.",
        )
    return column


def _raise_on_column_issue(column: Column) -> Column:
    if issue := find_blocking_issue(column):
        remedy = " Correct the cell, or leave it empty (null in JSON) if it is missing."
        stray = issue["code"] == "stray_word"
        raise InvalidInput(issue["code"], issue["message"] + (remedy if stray else ""))
    return column


def _convert_boolean_target(values: list[Any], format_: ColumnFormat) -> list[Any]:
    """A linear fit takes a target of true and false as 1 and 0, so its evaluation does too."""
    if format_.type == "number" and all(type(v) is bool or v is None for v in values):
        return [None if value is None else int(value) for value in values]
    return values
