"""Parses a column from a list of JSON values."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from regfit_core.errors import InvalidInput
from regfit_core.parsing.context import Cells, ParseContext
from regfit_core.parsing.missing import mask_missing_values
from regfit_core.parsing.type_inference import parse_column
from regfit_core.tables.column_transforms import build_category
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import MISSING_CODE, Column, ColumnFormat

_NULL = type(None)
_NUMBERS = frozenset({float, int, _NULL})
_BOOLEANS = frozenset({bool, _NULL})
_SCALARS = _NUMBERS | {bool, str}
_MIN_PACKED_VALUES = 200


def parse_json_column(
    name: str, values: Sequence[Any], context: ParseContext, expected: ColumnFormat | None = None
) -> Column:
    numeric = expected is None or expected.type == "number"
    if numeric and (numbers := _try_parse_numbers(name, values)) is not None:
        column = Column(expected or ColumnFormat(name, "number"), numbers)
        extra = column.format.missing_values + context.options.missing_values
        return mask_missing_values(column, extra) if extra else column
    types = set(map(type, values))
    if not types <= _SCALARS:
        row = next(row for row, value in enumerate(values) if type(value) not in _SCALARS)
        raise InvalidInput(
            "invalid_cell",
            f"Column {format_value(name)} has {format_value(values[row])} in "
            f"{context.format_row(row)}. A cell must be a number, text, true, false or null.",
        )
    if types <= _BOOLEANS and expected is None:
        codes = np.array([MISSING_CODE if value is None else value for value in values], np.int32)
        return build_category(ColumnFormat(name, "category"), (False, True), codes)
    return parse_column(name, _build_cells(name, values, types), context, expected)


def build_verbatim_column(name: str, values: Sequence[Any]) -> Column:
    """A pass-through column, whose cells are not parsed."""
    codes = np.arange(len(values), dtype=np.int32)
    return Column(ColumnFormat(name, "category"), codes, tuple(values))


def build_text_cells(values: Sequence[Any]) -> Cells:
    """A value that is not text gets MISSING_CODE."""
    texts: dict[str, int] = {}
    codes = [texts.setdefault(v, len(texts)) if type(v) is str else MISSING_CODE for v in values]
    return Cells(list(texts), np.array(codes, np.int32))


def _try_parse_numbers(name: str, values: Sequence[Any]) -> Any:
    """None unless all are numbers or null. NumPy alone would read true as 1 and "1_0" as 10."""
    if len(values) > _MIN_PACKED_VALUES:
        # Three times as fast. It rejects text and null, and only 0 or 1 can come from a bool.
        with suppress(struct.error):
            numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
            if not ((numbers == 0) | (numbers == 1)).any() or bool not in map(type, values):
                return numbers
    return _convert_to_floats(name, values) if set(map(type, values)) <= _NUMBERS else None


def _convert_to_floats(name: str, values: Sequence[Any]) -> Any:
    try:
        return np.array(values, np.float64)
    except OverflowError:
        raise InvalidInput(
            "not_finite",
            f"Column {format_value(name)} has a number past 1e308. Rescale the column.",
        ) from None


def _build_cells(name: str, values: Sequence[Any], types: set[type]) -> Cells:
    if bool in types:
        values = [str(value).lower() if type(value) is bool else value for value in values]
    cells = build_text_cells(values)
    parsed = None
    if float in types or int in types:
        parsed = _convert_to_floats(
            name, [None if type(value) is str else value for value in values]
        )
    return Cells(cells.texts, cells.codes, parsed)
