"""Output columns as JSON lists, CSV or Arrow."""

import functools
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from numpy.typing import NDArray

from regfit_core.tables.column_transforms import format_dates
from regfit_core.tables.table import Column

if TYPE_CHECKING:
    import polars as pl

# Numbers with NaN for null, an array of labels with None for null, or a Column.
Output = NDArray[Any] | Column
type TableColumns = Mapping[str, Output | pl.Series]

_ARROW_END_MARKER = b"\xff\xff\xff\xff\0\0\0\0"
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?$|^[+-]$"


def to_list(column: Output) -> list[Any]:
    """JSON values, with None for a missing cell."""
    if isinstance(column, Column) and column.verbatim is not None:
        return column.verbatim.to_list()
    if isinstance(column, Column) and column.format.type == "category":
        labels = (*column.levels, None)
        return [labels[code] for code in column.values.tolist()]
    values = column.values if isinstance(column, Column) else column
    if values.dtype.kind != "f":
        return list(values.tolist())
    is_date = isinstance(column, Column) and column.format.type == "date"
    cells: list[Any] = format_dates(values) if is_date else values.tolist()
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        cells[row] = None
    return cells


def to_lists(columns: Mapping[str, Output]) -> dict[str, list[Any]]:
    return {name: to_list(column) for name, column in columns.items()}


def to_csv(columns: TableColumns, has_header: bool = True) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, in names too."""
    import polars as pl

    series = [convert_to_series(column) for column in columns.values()]
    body = pl.DataFrame(
        {
            str(index): _escape_formulas(s) if s.dtype == pl.String else s
            for index, s in enumerate(series)
        }
    )
    out = io.BytesIO()
    out.write(_format_header(tuple(columns)) if has_header else b"")
    # Most readers skip an empty line, which would shift the rows below it.
    body.write_csv(out, include_header=False, null_value='""' if len(series) == 1 else "")
    return out.getvalue()


@functools.lru_cache(maxsize=16)
def _format_header(names: tuple[str, ...]) -> bytes:
    """Cached, because for a short response it would cost as much as the rows."""
    import polars as pl

    escaped = _escape_formulas(pl.Series(names, dtype=pl.String))
    header = pl.DataFrame({str(index): [name] for index, name in enumerate(escaped)})
    return header.write_csv(include_header=False).encode()


def to_arrow(columns: TableColumns) -> bytes:
    """An Arrow IPC stream, in types that older Arrow libraries know."""
    import polars as pl

    frame = pl.DataFrame(
        [convert_to_series(column).alias(name) for name, column in columns.items()]
    )
    out = io.BytesIO()
    frame.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
    return out.getvalue()


def stream_csv(parts: Iterable[TableColumns]) -> Iterator[bytes]:
    return (to_csv(part, has_header=not index) for index, part in enumerate(parts))


def stream_arrow(parts: Iterable[TableColumns]) -> Iterator[bytes]:
    """One IPC stream, from parts whose columns have the same types."""
    for index, stream in enumerate(map(to_arrow, parts)):
        # The schema message is a marker, a length and that many bytes.
        start = 8 + int.from_bytes(stream[4:8], "little") if index else 0
        yield stream[start : -len(_ARROW_END_MARKER)]
    yield _ARROW_END_MARKER


def convert_to_series(column: Output | pl.Series) -> pl.Series:
    import polars as pl

    if isinstance(column, pl.Series):
        return column
    if isinstance(column, Column):
        if column.verbatim is not None:
            return column.verbatim
        if column.format.type == "category":
            codes = np.where(column.values < 0, len(column.levels), column.values)
            return _build_label_series([*column.levels, None]).gather(codes)
        if column.format.type == "date":
            return _build_label_series(to_list(column))
        column = column.values
    if column.dtype.kind == "f":
        if np.count_nonzero(finite := np.isfinite(column)) == len(column):
            return pl.Series(column)
        return pl.Series(np.where(finite, column, np.nan), nan_to_null=True)
    return _build_label_series(column.tolist()) if column.dtype.kind == "O" else pl.Series(column)


def _build_label_series(labels: Sequence[Any]) -> pl.Series:
    """Uses the labels' common type if they have one, and otherwise text."""
    import polars as pl

    types = set(map(type, labels)) - {type(None)}
    if types == {int, float}:
        return pl.Series(labels, dtype=pl.Float64, strict=False)
    if types == {int} and all(-(2**63) <= (label or 0) < 2**63 for label in labels):
        return pl.Series(labels, dtype=pl.Int64)
    if types in ({bool}, {float}, {str}):
        return pl.Series(labels)
    texts = [v if v is None or isinstance(v, str) else orjson.dumps(v).decode() for v in labels]
    return pl.Series(texts, dtype=pl.String)


def _escape_formulas(texts: pl.Series) -> pl.Series:
    is_formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_SIGNED_NUMBER)
    return ("'" + texts).zip_with(is_formula.fill_null(False), texts) if is_formula.any() else texts
