"""Parses a polars Series: simple cells in bulk, and the rest with `parse_column`."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.parsing.context import Cells, ParseContext
from regfit_core.parsing.json_values import build_text_cells
from regfit_core.parsing.missing import mask_missing_values
from regfit_core.parsing.number_columns import MAX_SPELLINGS
from regfit_core.parsing.tokens.dates import is_date
from regfit_core.parsing.tokens.numbers import (
    CURRENCY,
    GROUPING,
    PATTERNS,
    detect_decimal_mark,
    is_number,
    is_zero_padded,
)
from regfit_core.parsing.type_conversion import convert_column
from regfit_core.parsing.type_inference import parse_column
from regfit_core.tables.column_transforms import build_category, find_blocking_issue
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import DAY_S, MISSING_CODE, Column, ColumnFormat

UNREADABLE_TYPES = "lists, records, bytes or an unsupported Arrow or extension type"
_SAMPLE_SIZE = 100
# Up to here, a loop costs less than starting polars' queries.
_MAX_PYTHON_ROWS = 2_000
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_DAY_AND_TIME = re.compile(
    r"^(?P<day>[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}) "
    r"(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]))?$"
)
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ")


def is_readable(series: pl.Series) -> bool:
    """An extension's stored values may mean something else: pandas keeps the year 2020 as 50."""
    dtype = series.dtype
    return not (dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension))


def parse_series(
    name: str, series: pl.Series, context: ParseContext, expected: ColumnFormat | None
) -> Column:
    column = _convert_typed_series(name, series, context)
    if column is None:
        return _parse_text(name, _convert_to_text(name, series), context, expected)
    column = mask_missing_values(column, context.options.missing_values)
    return convert_column(column, expected, context) if expected else column


def convert_to_json_types(name: str, series: pl.Series) -> pl.Series:
    """Long integers stay exact; dates and decimals become text."""
    if series.dtype.is_float():
        return series.cast(pl.Float64).fill_nan(None)
    plain = series.dtype.is_integer() or series.dtype == pl.Boolean
    return series if plain else _convert_to_text(name, series)


def _convert_typed_series(name: str, series: pl.Series, context: ParseContext) -> Column | None:
    """None for text, and for numbers that include an infinity, which is a stray word."""
    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        values = series.cast(pl.Float64).to_numpy()
        if dtype.is_float() and np.count_nonzero(np.isinf(values)):
            return None
        return Column(ColumnFormat(name, "number", None if context.quoted else "."), values)
    if dtype == pl.Boolean:
        codes = series.cast(pl.Int32).fill_null(MISSING_CODE).to_numpy()
        return build_category(ColumnFormat(name, "category"), (False, True), codes)
    if dtype in (pl.Date, pl.Datetime):
        return Column(ColumnFormat(name, "date"), _convert_to_days(series))
    if dtype == pl.Duration:
        return Column(ColumnFormat(name, "number"), _convert_to_days(series))
    return None


def _convert_to_days(series: pl.Series) -> NDArray[np.float64]:
    unit = getattr(series.dtype, "time_unit", None)
    ticks = series.to_physical().cast(pl.Float64).to_numpy()
    return ticks / {"ms": 1e3, "us": 1e6, "ns": 1e9}[unit] / DAY_S if unit else ticks


def _convert_to_text(name: str, series: pl.Series) -> pl.Series:
    if not is_readable(series):
        raise InvalidInput(
            "invalid_cell",
            f"Column {format_value(name)} holds {UNREADABLE_TYPES}. Send one plain value a cell.",
        )
    if series.dtype == pl.Duration:
        return series.dt.to_string()
    return series.cast(pl.String)


def _parse_text(
    name: str, texts: pl.Series, context: ParseContext, expected: ColumnFormat | None
) -> Column:
    if (
        len(texts) > _SAMPLE_SIZE
        and (expected.type if expected else context.declared_type) != "category"
    ):
        column = _parse_vectorized(name, texts, context, expected)
        if column is not None:
            return column
    return parse_column(name, _build_cells(texts), context, expected)


def _parse_vectorized(
    name: str, texts: pl.Series, context: ParseContext, expected: ColumnFormat | None
) -> Column | None:
    """None if the cells that polars could not parse contradict the type or the decimal mark."""
    spread = texts.gather_every(len(texts) // _SAMPLE_SIZE)
    sample = [text for text in spread.str.strip_chars().to_list() if text]
    mark = context.options.decimal or detect_decimal_mark(sample) or context.mark
    if 2 * sum(map(is_number, sample)) > len(sample):
        texts = texts.str.strip_chars()
        if expected is None and _needs_spelling(texts, sample, context):
            return None
        values = _normalize_numbers(texts, mark, sample).cast(pl.Float64, strict=False).to_numpy()
        cells = _collect_unparsed(texts, np.where(np.isinf(values), np.nan, values))
    elif 2 * sum(map(bool, map(_DAY_AND_TIME.search, sample))) > len(sample):
        return _parse_datetimes(name, texts, context, expected)
    elif 2 * sum(map(is_date, sample)) > len(sample):
        cells = replace(_collect_unparsed(texts, _parse_iso_dates(texts)), parsed_type="date")
    else:
        return None
    if (expected.type if expected else context.declared_type) not in (None, cells.parsed_type):
        return None
    column = parse_column(name, cells, replace(context, mark=mark), expected)
    is_consistent = cells.parsed_type == "date" or mark in (None, column.format.decimal)
    return column if is_consistent and column.format.type == cells.parsed_type else None


def _needs_spelling(texts: pl.Series, sample: list[str], context: ParseContext) -> bool:
    """Whether the numbers may be labels: zero-padded codes, or few distinct values."""
    digits = [text for text in sample if text.isdigit()]
    is_one_width = 2 * len(digits) > len(sample) and len(set(map(len, digits))) == 1
    if is_one_width and len(digits[0]) > 1 and texts.str.starts_with("0").any():
        return True
    is_likely = (
        context.quoted or any(map(is_zero_padded, sample)) or 2 * len(set(sample)) < _SAMPLE_SIZE
    )
    return is_likely and texts.n_unique() <= MAX_SPELLINGS


def _normalize_numbers(texts: pl.Series, mark: str | None, sample: list[str]) -> pl.Series:
    """Rewrites common number formats for polars. Each step runs only if `sample` needs it."""
    signs = set("".join(sample))
    if "%" in signs:
        texts = texts.str.replace(" ?%$", "e-2")
    if not signs.isdisjoint(CURRENCY):
        texts = texts.str.replace(f"^[{CURRENCY}] ?| ?[{CURRENCY}]$", "")
    if mark is None:
        return texts.set(~texts.str.contains(r"^[+-]?[0-9]+(e-2)?$"), None)
    if mark == "," or not signs.isdisjoint(f",{GROUPING}"):
        texts = texts.set(~texts.str.contains(f"^(?:{PATTERNS[mark].pattern})$"), None)
        # The first few that may have a decimal mark are left for the check of thousands.
        grouped = texts.str.contains(rf"^\d{{1,3}}[{'.,'.replace(mark, '')}]\d{{3}}$")
        texts = texts.set(grouped & (grouped.cum_sum() <= _SAMPLE_SIZE), None)
        texts = texts.str.replace_many(dict.fromkeys(f".,{GROUPING}", "") | {mark: "."})
    return texts


def _parse_datetimes(
    name: str, texts: pl.Series, context: ParseContext, expected: ColumnFormat | None
) -> Column | None:
    """Parses each distinct day once, and the times in bulk. None if any cell is irregular."""
    parts = texts.str.extract_groups(_DAY_AND_TIME.pattern).struct.unnest()
    days = parts["day"].fill_null(texts)
    column = parse_column(name, _build_cells(days), context, expected)
    if column.format.type != "date" or find_blocking_issue(column) or column.format.missing_values:
        return None
    clock = parts.select("hour", "minute", "second").cast(pl.Float64).fill_null(0).to_numpy()
    seconds = np.where(parts["day"].is_null().to_numpy(), np.nan, clock @ [3600.0, 60.0, 1.0])
    timed = (column.values * DAY_S + seconds) / DAY_S
    return replace(column, values=np.where(np.isnan(seconds), column.values, timed))


def _parse_iso_dates(texts: pl.Series) -> NDArray[np.float64]:
    iso = texts.set(~texts.str.contains(_ISO_DATE), None)
    first = iso.drop_nulls().head(1)
    for format_ in _ISO_FORMATS:
        if first.str.to_datetime(format_, time_unit="us", strict=False).count():
            return _convert_to_days(iso.str.to_datetime(format_, time_unit="us", strict=False))
    return np.full(len(texts), np.nan)


def _collect_unparsed(texts: pl.Series, parsed: NDArray[np.float64]) -> Cells:
    rows = np.flatnonzero(np.isnan(parsed))
    rest = _build_cells(texts.gather(rows))
    codes = np.full(len(texts), MISSING_CODE, np.int32)
    codes[rows] = rest.codes
    return Cells(rest.texts, codes, parsed)


def _build_cells(texts: pl.Series) -> Cells:
    if len(texts) <= _MAX_PYTHON_ROWS:
        return build_text_cells(texts.to_list())
    distinct = texts.drop_nulls().unique(maintain_order=True)
    codes = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(MISSING_CODE)
    return Cells(distinct.to_list(), codes.to_numpy())
