"""Arrow types that polars rejects or does not report, read with arro3."""

import json
import re
from contextlib import suppress

import polars as pl
from arro3.core import ChunkedArray, DataType, Schema, Table

_MAX_SECONDS = 10**15


def find_categorical(schema: Schema) -> set[str]:
    """The dictionary columns. fastparquet declares them only in pandas' metadata."""
    names = {
        name
        for name, type_ in zip(schema.names, schema.types, strict=True)
        if DataType.is_dictionary(type_)
    }
    with suppress(ValueError, LookupError, TypeError):
        columns = json.loads(schema.metadata[b"pandas"])["columns"]
        names |= {each["field_name"] for each in columns if each["pandas_type"] == "categorical"}
    return names


def needs_conversion(type_: DataType) -> bool:
    """polars panics on most fixed UTC offsets, and overflows when it scales seconds."""
    if DataType.is_timestamp(type_):
        return type_.time_unit == "s" or (type_.tz or "").startswith(("+", "-"))
    return DataType.is_decimal256(type_) or _is_unsupported(type_)


def convert_table(table: Table) -> pl.DataFrame:
    """An unreadable column becomes binary nulls, which training skips and scoring rejects."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            series = None if _is_unsupported(column.type) else _convert_column(column)
        except Exception, pl.exceptions.PanicException:
            series = None
        if series is None:
            series = pl.repeat(None, table.num_rows, dtype=pl.Binary, eager=True)
        columns[name] = series
    return pl.DataFrame(columns)


def _is_unsupported(type_: DataType) -> bool:
    """By name, because arro3's `is_run_end_encoded` is true for integers and false for run ends."""
    return re.search("ListView|RunEndEncoded|Union|Interval", str(type_)) is not None


def _convert_column(column: ChunkedArray) -> pl.Series:
    type_ = column.type
    if DataType.is_decimal256(type_):
        # The cast through text is correctly rounded.
        return pl.Series(column.cast(DataType.string())).cast(pl.Float64)
    if not DataType.is_timestamp(type_):
        return pl.Series(column)
    ticks, unit = pl.Series(column.cast(DataType.int64())), type_.time_unit
    if unit == "s":
        ticks, unit = ticks.clip(-_MAX_SECONDS, _MAX_SECONDS) * 1_000, "ms"
    return ticks.cast(pl.Datetime(unit, "UTC" if type_.tz else None))
