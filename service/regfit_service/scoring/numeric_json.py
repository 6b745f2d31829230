"""Parses a JSON batch that holds only the model's inputs, as numbers, without Python objects.

For any other body it returns None, and the general parser produces the table or the error.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import simdjson

from regfit_core.basis.terms import Floats
from regfit_core.tables.table import Column, ColumnFormat, Formats, Table

# Below this, the general parser is as fast.
MIN_BODY_BYTES = 4096
_NUMBERS_AND_SPACE = b"0123456789+-.eE \t\r\n"


def parse_numeric_json(data: bytes, formats: Formats) -> Table | None:
    """`x` as rows, as named columns, or as one flat input."""
    if len(data) < MIN_BODY_BYTES or any(each.type == "category" for each in formats):
        return None
    names = [each.name for each in formats]
    # simdjson raises these for invalid JSON, a very long integer, and a non-numeric cell.
    with suppress(ValueError, RuntimeError, TypeError):
        body: Any = simdjson.Parser().parse(data)
        if isinstance(body, simdjson.Object) and list(body) == ["x"]:
            read = _parse_named_columns if isinstance(body["x"], simdjson.Object) else _parse_rows
            arrays = read(data, body["x"], names)
            if len({len(each) for each in arrays}) == 1 and len(arrays[0]):
                numbers = (ColumnFormat(name, "number") for name in names)
                return Table(tuple(map(Column, numbers, arrays, strict=True)), len(arrays[0]))
    return None


def _parse_named_columns(data: bytes, x: Any, names: list[str]) -> list[Floats]:
    brackets = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("["))
    if sorted(x) != sorted(names) or not all(isinstance(x[n], simdjson.Array) for n in names):
        return []
    return [_flatten_array(x[name]) for name in names] if brackets == len(names) else []


def _parse_rows(data: bytes, x: Any, names: list[str]) -> list[Floats]:
    if not isinstance(x, simdjson.Array):
        return []
    cells, width = _flatten_array(x), len(names)
    row_count, remainder = divmod(len(cells), width)
    # Flattening hides the shape, which the punctuation alone still shows.
    shape = data.translate(None, _NUMBERS_AND_SPACE)
    row = b"" if shape.count(b"[") == width == 1 else b"[%s]" % (b"," * (width - 1))
    if remainder or shape != b'{"x":[%s%s]}' % ((row + b",") * (row_count - 1), row):
        return []
    return list(cells.reshape(row_count, width).T.copy())


def _flatten_array(array: Any) -> Floats:
    return np.frombuffer(array.as_buffer(of_type="d"))
