"""Converts lists, arrays and frames to named columns, and those to JSON or Arrow."""

import io
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from regfit.data.upload import ARROW_MEDIA_TYPE, Upload
from regfit.errors import InvalidInput
from regfit_core.parsing.inline_data import generate_column_names, split_columns
from regfit_core.specs.reading import ReadOptions

if TYPE_CHECKING:
    import polars as pl

# An array of objects holds values of one type, and None. A polars Series is sent as it is.
type Values = NDArray[Any] | pl.Series
type Columns = dict[str, Values]


def extract_columns(x: Any) -> tuple[dict[str, Any], bool]:
    """Returns the unconverted columns of `x`, and whether they have names other than x1, x2…"""
    if _is_instance(x, "polars", "LazyFrame"):
        x = x.collect()
    if _is_instance(x, "polars", "DataFrame"):
        return x.to_dict(), True
    if _is_instance(x, "pandas", "DataFrame"):
        if all(isinstance(label, int) for label in x.columns):
            return _assign_default_names([column for _, column in x.items()])
        if x.columns.has_duplicates:
            duplicate = x.columns[x.columns.duplicated()][0]
            raise InvalidInput(
                "duplicate_column", f"Two columns are named {duplicate!r}. Rename one."
            )
        return {str(name): column for name, column in x.items()}, True
    if _is_instance(x, "pandas", "Series") or _is_instance(x, "polars", "Series"):
        return ({name: x}, True) if (name := get_series_name(x)) else _assign_default_names([x])
    if _is_instance(x, "pandas", "Categorical"):
        return _assign_default_names([x])
    if isinstance(x, Mapping):
        return {str(name): v if _is_sequence(v) else [v] for name, v in x.items()}, True
    if isinstance(x, list | tuple):
        rows = [list(row) if isinstance(row, tuple | np.ndarray) else row for row in x]
        names, lists = split_columns(rows)
        if names:
            return dict(zip(map(str, names), lists, strict=True)), True
        return _assign_default_names(lists)
    array = _to_array(x)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}, True
    if array.ndim not in (1, 2):
        raise InvalidInput(
            "invalid_data",
            f"x is a {type(x).__name__} of {array.ndim} dimensions. "
            "Pass rows, one flat input, a frame, named columns or a file's path.",
        )
    return _assign_default_names([array] if array.ndim == 1 else list(array.T))


def declare_categories(raw_columns: Mapping[str, Any], reading: ReadOptions) -> ReadOptions:
    """polars has no numeric categories, so pandas categories are sent in `column_types`."""
    declared = [
        f"{name}:category"
        for name, column in raw_columns.items()
        if name and _is_instance(getattr(column, "dtype", None), "pandas", "CategoricalDtype")
    ]
    return replace(reading, column_types=(*declared, *reading.column_types))


def get_series_name(series: object) -> str | None:
    name = getattr(series, "name", None)
    return name if isinstance(name, str) and name else None


def convert_columns(raw_columns: Mapping[str, Any]) -> Columns:
    """Raises InvalidInput unless the columns are flat, finite and equally long."""
    columns = {name: _convert_column(name, column) for name, column in raw_columns.items()}
    lengths = {name: len(values) for name, values in columns.items()}
    first_name, row_count = next(iter(lengths.items()), ("", 0))
    for name, length in lengths.items():
        if length != row_count:
            raise InvalidInput(
                "length_mismatch",
                f"{first_name!r} has {row_count} values but {name!r} has {length}. "
                "Their lengths must be the same.",
            )
    if not row_count:
        raise InvalidInput("invalid_data", "The data has no rows, or no columns.")
    return columns


def is_numeric(values: Values) -> bool:
    return (
        values.dtype.kind in "fiu" if isinstance(values, np.ndarray) else values.dtype.is_numeric()
    )


def to_json(columns: Columns) -> dict[str, list[Any]]:
    return {name: _to_json_values(values) for name, values in columns.items()}


def to_arrow(columns: Columns) -> Upload:
    import polars as pl

    series = {name: _to_series(name, values) for name, values in columns.items()}
    # Integer labels usually fit in one byte instead of eight.
    shrunk = {name: s.shrink_dtype() if s.dtype.is_integer() else s for name, s in series.items()}
    pl.DataFrame(shrunk).write_ipc_stream(stream := io.BytesIO())
    stream.seek(0)
    return Upload(stream, ARROW_MEDIA_TYPE)


def _convert_column(name: str, column: Any) -> Values:
    if _is_instance(column, "polars", "Series"):
        if not (column.dtype.is_float() or column.dtype.is_decimal()):
            series: pl.Series = column
            return series
        column = column.cast(float).to_numpy()
    elif hasattr(column, "isna") and not _has_numpy_dtype(column):
        # pandas has several missing-value markers, which only `isna` recognizes.
        is_missing = np.asarray(column.isna())
        column = np.array(column.astype(object))
        column[is_missing] = None
    array = _to_array(column)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InvalidInput(
            "invalid_data", f"{name!r} must have one value for each row, not shape {array.shape}."
        )
    if array.dtype.kind in "OUT":
        array = _unify_cell_types(name, array.tolist())
    if array.dtype.kind == "M":
        return array.astype("datetime64[us]")
    if array.dtype.kind == "f":
        return _check_finite(name, np.ascontiguousarray(array, np.float64))
    if array.dtype.kind not in "Oiub":
        raise _create_type_error(name, str(array.dtype))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _unify_cell_types(name: str, cells: list[Any]) -> NDArray[Any]:
    """Returns numbers, booleans, dates or strings. Mixed types become strings, as in a file."""
    types = set(map(type, cells))
    if not types <= {int, str, bool, type(None)} and types != {float}:
        cells = [_to_python_scalar(cell) for cell in cells]
        types = set(map(type, cells))
    has_missing = type(None) in types
    types.discard(type(None))
    if unsupported := [t for t in types if not issubclass(t, int | float | str | date)]:
        raise _create_type_error(name, unsupported[0].__name__)
    if types in ({int}, {bool}):
        return np.array(cells, dtype=object if has_missing else None)
    if types <= {int, float}:
        return np.array(cells, dtype=np.float64)
    if len(types) > 1:
        cells = [None if cell is None else str(cell) for cell in cells]
    return np.array(cells, dtype=object)


def _to_python_scalar(cell: Any) -> Any:
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, Decimal):
        cell = float(cell)
    return None if isinstance(cell, float | date) and cell != cell else cell


def _check_finite(name: str, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    if (infinite := np.isinf(numbers)).any():
        raise InvalidInput(
            "not_finite",
            f"{name!r} is infinite at index {infinite.argmax()}. Use NaN for a missing value.",
        )
    return numbers


def _to_json_values(values: Values) -> list[Any]:
    cells: list[Any] = values.tolist() if isinstance(values, np.ndarray) else values.to_list()
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        for row in np.flatnonzero(np.isnan(values)):
            cells[row] = None
    elif not is_numeric(values):
        return [cell.isoformat() if isinstance(cell, date) else cell for cell in cells]
    return cells


def _to_series(name: str, values: Values) -> pl.Series:
    import polars as pl

    if not isinstance(values, np.ndarray):
        return values.alias(name)
    return pl.Series(name, values.tolist() if values.dtype.kind == "O" else values)


def _to_array(values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray):
        return np.array(values.tolist(), dtype=object)
    return np.asarray(values)


def _has_numpy_dtype(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _assign_default_names(columns: list[Any]) -> tuple[dict[str, Any], bool]:
    return dict(zip(generate_column_names(len(columns)), columns, strict=True)), False


def _is_sequence(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _is_instance(value: object, module: str, class_name: str) -> bool:
    """isinstance without importing `module`: an instance exists only if it is imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))


def _create_type_error(name: str, type_name: str) -> InvalidInput:
    return InvalidInput(
        "wrong_type", f"{name!r} holds {type_name} values. Use numbers, booleans, dates or text."
    )
