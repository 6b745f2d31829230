"""Parquet and Arrow."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import polars as pl
from arro3 import io as arrow_io
from arro3.core import RecordBatchReader, Schema, Table

from regfit_core.errors import InvalidInput, RegfitError
from regfit_core.limits import MIB, Limits
from regfit_core.parsing.inline_data import generate_column_names
from regfit_core.readers.arrow_types import convert_table, find_categorical, needs_conversion
from regfit_core.readers.common.raw_table import RawTable, ReadRequest, build_unreadable_error
from regfit_core.readers.common.source import Source, get_size, has_suffix, open_source, read_head
from regfit_core.subprocess_executor import limit_memory
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.size_limits import check_shape, check_unpacked_size
from regfit_core.tables.table import normalize_label

# A frame, and the schema that the file declares.
type Decoded = tuple[pl.DataFrame, Schema]

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
# Each of polars' threads has a stack and an allocator arena.
_BASE_MEMORY_BYTES = (256 + 32 * (os.cpu_count() or 1)) * MIB
_MEMORY_PER_CELL = 64
_MAX_COMPRESSION_RATIO = 4_000
_BATCH_GROUP_BYTES = 32 * MIB
# 0001-01-01 and 10000-01-01, in days since 1970.
_MIN_DAY, _END_DAY = -719_162, 2_932_897
_TICKS_PER_DAY = {None: 1, "ms": 86_400_000, "us": 86_400_000_000}


def read_parquet(source: Source, request: ReadRequest) -> RawTable:
    return _read_table("Parquet", _decode_parquet, source, request)


def read_arrow(source: Source, request: ReadRequest) -> RawTable:
    return _read_table("Arrow", _decode_arrow, source, request)


def _decode_parquet(source: Source, request: ReadRequest) -> Decoded:
    limits = request.limits
    if not has_suffix(source, b"PAR1"):
        raise build_unreadable_error("Parquet", "it is truncated")
    reader = _open_reader(arrow_io.read_parquet, source, limits)
    schema = reader.schema if reader else Schema([])
    if not any(map(needs_conversion, schema.types)):
        with suppress(*_POLARS_ERRORS):
            scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            scan = scan.select(_select_columns(scan.collect_schema().names(), request))
            row_count, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
            check_shape(row_count, width, limits)
            _limit_decoder_memory(get_size(source), limits, row_count * width)
            return _repair_int96(source, scan.collect()), schema
    assert reader
    return _repair_int96(source, _read_batches(reader, limits)), schema


def _select_columns(names: list[str], request: ReadRequest) -> pl.Expr:
    """The columns that scoring needs. All, if one has no match: the error lists the others."""
    expected = {
        normalize_label(name) for name in (*request.keep, *(f.name for f in request.formats))
    }
    keys = list(map(normalize_label, names))
    if not expected or request.options.header is False or not expected <= set(keys):
        return pl.all()
    return pl.nth([index for index, key in enumerate(keys) if key in expected])


def _decode_arrow(source: Source, request: ReadRequest) -> Decoded:
    limits = request.limits
    is_file = read_head(source, 6) == b"ARROW1"
    if is_file and not has_suffix(source, b"ARROW1"):
        raise build_unreadable_error("Arrow", "it is truncated")
    with open_source(source) as stream:
        reader = _open_reader(
            arrow_io.read_ipc if is_file else arrow_io.read_ipc_stream, stream, limits
        )
        if reader is None:
            stream.seek(0)
            return (pl.read_ipc if is_file else pl.read_ipc_stream)(stream.read()), Schema([])
        schema, frame = reader.schema, _read_batches(reader, limits)
        # A reader stops at the end marker, which would drop the remaining rows with no error.
        if not is_file and stream.read().strip(b"\0\r\n"):
            cause = "it has data after its end marker, so it is damaged or is several streams"
            raise build_unreadable_error("Arrow", cause)
    return frame, schema


def _open_reader(
    open_: Callable[..., RecordBatchReader], source: Source | BinaryIO, limits: Limits
) -> RecordBatchReader | None:
    """None if arro3 rejects the schema: it panics on types that only polars has, such as Int128."""
    try:
        reader = open_(source)
        names = reader.schema.names
    except BaseException:
        return None
    check_shape(0, len(names), limits)
    for name, count in Counter(names).items():
        if count > 1:
            raise build_unreadable_error(
                "a table", f"{count} columns are named {format_value(name)}"
            )
    return reader


def _read_batches(reader: RecordBatchReader, limits: Limits) -> pl.DataFrame:
    """A batch's columns share one buffer. They are copied, so that each can be freed on its own."""
    schema, batches, frames, row_count, size = reader.schema, [], [], 0, 0
    for batch in reader:
        batches.append(batch)
        row_count, size = row_count + batch.num_rows, size + batch.nbytes
        check_shape(row_count, batch.num_columns, limits)
        if size > _BATCH_GROUP_BYTES and len(batches) > 1:
            frames.append(convert_table(Table.from_batches(batches, schema=schema)).rechunk())
            batches, size = [], 0
    if batches or not frames:
        frames.append(convert_table(Table.from_batches(batches, schema=schema)))
    return pl.concat(frames, rechunk=False)


def _limit_decoder_memory(file_size: int, limits: Limits, cell_count: int = 0) -> None:
    unpacked_size = min(_MAX_COMPRESSION_RATIO * file_size, limits.upload_bytes * 5 // 4)
    limit_memory(_BASE_MEMORY_BYTES + unpacked_size + _MEMORY_PER_CELL * cell_count)


def _repair_int96(source: Source, frame: pl.DataFrame) -> pl.DataFrame:
    """INT96 timestamps outside 1677 to 2262 overflow as nanoseconds, so read microseconds."""
    schema = {
        name: pl.Datetime("us", dtype.time_zone)
        for name, dtype in frame.schema.items()
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
    }
    if schema:
        # polars rejects `schema` for INT64 timestamps, which cannot overflow.
        with suppress(*_POLARS_ERRORS):
            columns = pl.scan_parquet(
                source, glob=False, hive_partitioning=False, schema=schema, extra_columns="ignore"
            ).collect()
            return frame.with_columns(
                each for each in columns if (each.to_physical().abs() > 2**63 // 1_000).any()
            )
    return frame


def _read_table(
    kind: str,
    decode: Callable[[Source, ReadRequest], Decoded],
    source: Source,
    request: ReadRequest,
) -> RawTable:
    _limit_decoder_memory(get_size(source), request.limits)
    try:
        frame, schema = decode(source, request)
        check_unpacked_size(sum(map(_count_text_bytes, frame.get_columns())), request.limits)
    except RegfitError, MemoryError, KeyboardInterrupt:
        raise
    except BaseException:  # A Rust panic is not an Exception, and its text is not for users.
        cause = "its data is truncated, damaged or in an unsupported encoding"
        raise build_unreadable_error(kind, cause) from None
    _limit_decoder_memory(get_size(source), request.limits, frame.height * frame.width)
    categorical = find_categorical(schema)
    has_names = request.options.header is not False
    names = frame.columns if has_names else generate_column_names(frame.width)
    raw = RawTable(names if has_names else None, [*frame.get_columns()])
    for name, column in zip(names, frame.get_columns(), strict=True):
        if column.name in categorical or isinstance(column.dtype, pl.Categorical | pl.Enum):
            raw.categorical.add(name)
        if isinstance(column.dtype, pl.Date | pl.Datetime):
            used = {
                normalize_label(each)
                for each in (*request.keep, *(f.name for f in request.formats))
            }
            if not (used and has_names) or normalize_label(name) in used:
                _check_date_range(name, column)
    return raw


def _check_date_range(name: str, column: pl.Series) -> None:
    if ticks_per_day := _TICKS_PER_DAY.get(getattr(column.dtype, "time_unit", None)):
        is_outside = ~(column.to_physical() // ticks_per_day).is_between(_MIN_DAY, _END_DAY - 1)
        if is_outside.any():
            raise InvalidInput(
                "invalid_cell",
                f"Column {format_value(name)} has a date or timestamp outside the years 1 to 9999 "
                f"in {format_row_number(is_outside.arg_true()[0])}. Correct it, or replace it "
                "with null.",
            )


def _count_text_bytes(series: pl.Series) -> int:
    """The size once a dictionary is expanded, as parsing the column does."""
    dtype = series.dtype
    if isinstance(dtype, pl.String):
        return int(series.str.len_bytes().cast(pl.Int64).sum())
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return int(series.cat.len_bytes().cast(pl.Int64).sum())
    return 0
