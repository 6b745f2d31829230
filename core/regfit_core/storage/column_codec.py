"""Encodes a column as a JSON description and raw bytes."""

from typing import Any

import numpy as np
import orjson

from regfit_core.storage.integer_encoding import (
    EncodedIntegers,
    decode_integers,
    encode_as_integers,
)
from regfit_core.tables.table import Column, ColumnFormat, UnparsedCells

_FLOAT, _CODE = np.dtype("<f8"), np.dtype("<i4")


def pack_column(column: Column) -> tuple[dict[str, Any], memoryview]:
    """The bytes are the values, and then any stray words and labels."""
    words, variants = column.unparsed, column.variants
    description: dict[str, Any] = {
        "format": {name: getattr(column.format, name) for name in ColumnFormat.__slots__},
        "origin": column.origin,
        "doubts": list(column.issues),
        "rows": len(column.values),
        "words": len(words.rows) if words else 0,
        "variants": len(variants.rows) if variants else 0,
    }
    stored = np.ascontiguousarray(column.values, _get_dtype(column.format))
    if encoded := encode_as_integers(stored):
        stored = encoded.integers
        description |= {"integers": stored.dtype.str, "divisor": encoded.divisor}
    values = stored.view(np.uint8).data
    if not (column.levels or column.spellings or words):
        return description, values
    cells = [each for each in (words, variants) if each]
    indexes = [array.astype(_CODE).data for each in cells for array in (each.rows, each.codes)]
    texts = [each.texts if each else () for each in (words, variants)]
    tail = orjson.dumps([column.levels, column.spellings, *texts])
    return description, memoryview(b"".join((values, *indexes, tail)))


def unpack_column(description: dict[str, Any], raw: bytes | bytearray | memoryview) -> Column:
    """The column's values may share memory with `raw`."""
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in description["format"].items()
    }
    format_ = ColumnFormat(**fields)
    values = np.frombuffer(
        raw, description.get("integers", _get_dtype(format_)), description["rows"]
    )
    counts = 2 * description["words"], 2 * description.get("variants", 0)
    indexes = np.frombuffer(raw, _CODE, sum(counts), values.nbytes)
    tail = memoryview(raw)[values.nbytes + indexes.nbytes :]
    levels, spellings, *texts = orjson.loads(tail) if len(tail) else ((), ())
    words, variants = (
        UnparsedCells(tuple(texts[index]), *part.reshape(2, -1)) if len(part) else None
        for index, part in enumerate((indexes[: counts[0]], indexes[counts[0] :]))
    )
    if "integers" in description:
        values = decode_integers(
            EncodedIntegers(values, description["divisor"]), _get_dtype(format_)
        )
    return Column(
        format_,
        values,
        tuple(levels),
        description["origin"],
        tuple(description["doubts"]),
        words,
        tuple((value, text) for value, text in spellings),
        variants,
    )


def _get_dtype(format_: ColumnFormat) -> np.dtype[Any]:
    return _CODE if format_.type == "category" else _FLOAT
