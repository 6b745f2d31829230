"""Builds a Table from a file of any format, for training or for scoring."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.parsing.context import ParseContext
from regfit_core.parsing.inline_data import generate_column_names
from regfit_core.parsing.json_values import build_verbatim_column, parse_json_column
from regfit_core.parsing.number_columns import flag_comma_lists
from regfit_core.parsing.series import (
    UNREADABLE_TYPES,
    convert_to_json_types,
    is_readable,
    parse_series,
)
from regfit_core.parsing.type_conversion import resolve_type
from regfit_core.readers.column_types import get_declared_types
from regfit_core.readers.common.raw_table import RawColumn, RawTable, ReadRequest
from regfit_core.readers.dispatch import read_raw_table
from regfit_core.readers.encoding import get_legacy_encoding
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_matching import check_record_keys, match_columns
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import Column, ColumnFormat, Origin, Table
from regfit_core.warning_records import create_warning

_MAX_NAME_LENGTH = 1_000
_MAX_BOXED_ROWS = 100_000


def read_for_training(source: bytes | Path, options: ReadOptions, limits: Limits) -> Table:
    raw = read_raw_table(source, ReadRequest(options, limits))
    context = _build_context(raw, options)
    names = _deduplicate_names(raw)
    declared = get_declared_types(raw, names, options)
    columns, row_count = [], raw.row_count
    for index, (name, cells) in enumerate(zip(names, _drain_list(raw.columns), strict=True)):
        if _is_nested(cells):
            message = f"Skipped column {format_value(name)}: it holds {UNREADABLE_TYPES}."
            raw.warnings.append(create_warning("nested_column", message))
            continue
        own = replace(context, declared_type=declared[name]) if name in declared else context
        column = resolve_type(_parse_raw_column(name, cells, own, None), own)
        format_ = _record_options(column.format, raw, options)
        columns.append(replace(column, format=format_, origin=_get_origin(raw, index, own)))
    if raw.separator and not options.decimal:
        columns = flag_comma_lists(columns, raw.separator)
    if not columns:
        raise InvalidInput(
            "invalid_cell", f"Every column holds {UNREADABLE_TYPES}. Send a flat table."
        )
    return Table(tuple(columns), row_count, tuple(raw.warnings))


def read_for_scoring(
    source: bytes | Path,
    formats: Sequence[ColumnFormat],
    keep: Sequence[str],
    options: ReadOptions,
    limits: Limits,
    every_row: bool = True,
) -> Table:
    options = replace(options, quote=options.quote or (formats[0].quote if formats else None))
    raw = read_raw_table(source, ReadRequest(options, limits, formats, keep, every_row))
    context = _build_context(raw, options)
    positions = match_columns(
        _deduplicate_names(raw) if raw.names else None, len(raw.columns), formats, keep
    )
    if raw.records and raw.names:
        check_record_keys(
            raw.records, [raw.names[position] for position in positions[: len(formats)]]
        )
    row_count, chosen = raw.row_count, _drain_list([raw.columns[index] for index in positions])
    raw.columns.clear()
    columns = [
        _parse_raw_column(f.name, cells, context, f)
        for f, cells in zip(formats, chosen, strict=False)
    ]
    for name, cells in zip(keep, chosen, strict=True):
        columns.append(_build_kept_column(name, cells))
    return Table(tuple(columns), row_count, tuple(raw.warnings))


def _build_kept_column(name: str, cells: RawColumn) -> Column:
    """A long column stays in polars, because a Python object for each cell takes 60 bytes more."""
    if isinstance(cells, list):
        return build_verbatim_column(name, cells)
    series = convert_to_json_types(name, cells)
    if series.dtype.is_integer() and len(series) > _MAX_BOXED_ROWS:
        with suppress(pl.exceptions.InvalidOperationError):
            series = series.cast(pl.Int64)
    if len(series) <= _MAX_BOXED_ROWS or (series.dtype.is_integer() and series.dtype != pl.Int64):
        return build_verbatim_column(name, series.to_list())
    return Column(ColumnFormat(name, "category"), np.zeros(len(series), np.int32), verbatim=series)


def _drain_list[T](items: list[T]) -> Iterator[T]:
    """Removes each item as it is yielded, so that a raw column is freed once it is parsed."""
    items.reverse()
    while items:
        yield items.pop()


def _deduplicate_names(raw: RawTable) -> list[str]:
    """Distinct names: a blank is named by its position, and a repeat gets a number."""
    by_position = generate_column_names(len(raw.columns))
    given = [name.strip() for name in raw.names or by_position]
    reserved, names = set(given), dict[str, None]()
    numbers: dict[str, int] = {}
    for name, fallback in zip(given, by_position, strict=True):
        if len(name) > _MAX_NAME_LENGTH:
            raise InvalidInput(
                "invalid_header",
                f"The column name {format_value(name)} is over {_MAX_NAME_LENGTH:,} characters. "
                "Shorten it, or set `separator` or `skip_rows` if it is not a name.",
            )
        stem = unique = name or fallback
        while unique in names or (unique != name and unique in reserved):
            numbers[stem] = numbers.get(stem, 1) + 1
            unique = f"{stem}_{numbers[stem]}"
        if name and unique != name:
            message = (
                f"More than one column is named {format_value(name)}; one is now "
                f"{format_value(unique)}."
            )
            raw.warnings.append(create_warning("column_renamed", message))
        names[unique] = None
    return list(names)


def _build_context(raw: RawTable, options: ReadOptions) -> ParseContext:
    is_sheet = raw.quoted and raw.first_line is not None
    return ParseContext(
        options,
        strict=options.as_inline,
        quoted=raw.quoted,
        localized=is_sheet or raw.separator == ";",
        separator=raw.separator,
        mark=raw.mark,
        format_row=raw.format_row,
    )


def _record_options(format_: ColumnFormat, raw: RawTable, options: ReadOptions) -> ColumnFormat:
    """Records the options that resolved the training file, so that the model keeps them."""
    if options.decimal and format_.type == "number":
        format_ = replace(format_, decimal=options.decimal)
    if options.date_order and format_.type == "date":
        format_ = replace(format_, date_order=options.date_order)
    if (encoding := raw.encoding or get_legacy_encoding(options.encoding)) or options.quote:
        format_ = replace(format_, encoding=encoding, quote=options.quote)
    return format_


def _get_origin(raw: RawTable, index: int, context: ParseContext) -> Origin:
    if context.options.as_inline:
        return "inline"
    if raw.names is None:
        return "headerless"
    if context.declared_type:
        return "declared"
    return "named" if raw.names[index].strip() else "blank"


def _parse_raw_column(
    name: str, cells: RawColumn, context: ParseContext, expected: ColumnFormat | None
) -> Column:
    if isinstance(cells, pl.Series):
        return parse_series(name, cells, context, expected)
    return parse_json_column(name, cells, context, expected)


def _is_nested(cells: RawColumn) -> bool:
    if isinstance(cells, pl.Series):
        return not is_readable(cells)
    return isinstance(next((cell for cell in cells if cell is not None), None), list | dict)
