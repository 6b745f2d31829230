"""Parses the data inside a JSON request."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.parsing.context import ParseContext
from regfit_core.parsing.json_values import parse_json_column
from regfit_core.parsing.type_conversion import resolve_type
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.message_format import format_count, format_row_number, format_value
from regfit_core.tables.size_limits import check_density, check_shape
from regfit_core.tables.table import Column, Table

INLINE_CONTEXT = ParseContext(ReadOptions(), strict=True, quoted=True)
_DEFAULT_LIMITS = Limits()


def read_inline_training_table(
    x: object, y: object, weights: object = None, limits: Limits = _DEFAULT_LIMITS
) -> tuple[Table, str, str | None]:
    """The table, its target's name and its weights' name. `weights` is a list or a name in `x`."""
    names, lists = split_columns(x, limits)
    rows = len(lists[0])
    named = dict(zip(names or generate_column_names(len(lists)), lists, strict=True))
    target = generate_unique_name("y", named)
    named[target] = check_row_count("y", y, rows)
    weights_name = weights if isinstance(weights, str) else None
    if weights is not None and weights_name is None:
        weights_name = generate_unique_name("weights", named)
        named[weights_name] = check_row_count("weights", weights, rows)
    columns = tuple(_parse_finite_column(name, values) for name, values in named.items())
    return Table(columns, rows), target, weights_name


def split_columns(
    x: object, limits: Limits = _DEFAULT_LIMITS, field: str = "`x`"
) -> tuple[list[str] | None, list[list[Any]]]:
    """The columns of any inline form, with their names if it has them. They are equally long."""
    if isinstance(x, dict) and x:
        check_shape(1, len(x), limits)
        return list(x), _split_named_columns(x, field)
    if not isinstance(x, list) or not x or x[0] == [] or x[0] == {}:
        raise InvalidInput(
            "invalid_data",
            f"{field} must hold at least one row: a list of rows, a flat list for one input, "
            "a list of records, or an object of named columns.",
        )
    first = x[0]
    if not isinstance(first, list | dict):
        return None, [x]
    if len(set(map(type, x))) > 1:
        row = next(row for row, item in enumerate(x) if type(item) is not type(first))
        raise InvalidInput(
            "ragged_rows",
            f"In {field}, row 1 is {format_value(first)} but {format_row_number(row)} is "
            f"{format_value(x[row])}. Give every row the same form.",
        )
    if isinstance(first, dict):
        names = list(dict.fromkeys(chain.from_iterable(x)))
        check_shape(len(x), len(names), limits)
        check_density(len(x) * len(names), sum(map(len, x)))
        return names, [[record.get(name) for record in x] for name in names]
    width = len(first)
    if len(set(map(len, x))) > 1:
        row = next(row for row, item in enumerate(x) if len(item) != width)
        raise InvalidInput(
            "ragged_rows",
            f"In {field}, row 1 has {format_count(width, 'value')} but {format_row_number(row)} "
            f"has {len(x[row])}. Give every row the same length, with null for a missing cell.",
        )
    check_shape(len(x), width, limits)
    flat = list(chain.from_iterable(x))
    return None, [flat[index::width] for index in range(width)]


def check_row_count(field: str, values: object, rows: int) -> list[Any]:
    if not isinstance(values, list):
        raise InvalidInput("invalid_data", f"`{field}` must be a list with one value for each row.")
    if len(values) != rows:
        raise InvalidInput(
            "length_mismatch",
            f"`x` has {format_count(rows, 'row')} but `{field}` has "
            f"{format_count(len(values), 'value')}. Their lengths must be the same.",
        )
    return values


def generate_column_names(count: int) -> list[str]:
    return [f"x{number}" for number in range(1, count + 1)]


def _split_named_columns(x: dict[str, Any], field: str) -> list[list[Any]]:
    columns = [value if isinstance(value, list) else [value] for value in x.values()]
    rows = len(columns[0])
    for name, column in zip(x, columns, strict=True):
        if len(column) != rows:
            raise InvalidInput(
                "length_mismatch",
                f"In {field}, column {format_value(next(iter(x)))} has "
                f"{format_count(rows, 'value')} but {format_value(name)} has {len(column)}. Their "
                "lengths must be the same.",
            )
    if not rows:
        raise InvalidInput("invalid_data", f"The columns of {field} are empty. Send some rows.")
    return columns


def _parse_finite_column(name: str, values: Sequence[Any]) -> Column:
    column = parse_json_column(name, values, INLINE_CONTEXT)
    if column.format.type == "number":
        for row in np.flatnonzero(~np.isfinite(column.values)).tolist():
            if isinstance(values[row], float):
                raise InvalidInput(
                    "not_finite",
                    f"Column {format_value(name)} has {format_value(values[row])} in "
                    f"{format_row_number(row)}. Numbers must be finite; send null for a missing "
                    "cell.",
                )
    return replace(resolve_type(column, INLINE_CONTEXT), origin="inline")


def generate_unique_name(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name
