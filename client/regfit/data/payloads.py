"""Chooses JSON or Arrow for in-memory data. The choice never changes the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regfit.data import conversion
from regfit.data.sources import Data, open_file
from regfit.data.upload import Upload
from regfit.errors import InvalidInput
from regfit_core.families import get_family
from regfit_core.limits import Limits
from regfit_core.parsing.inline_data import generate_column_names, generate_unique_name
from regfit_core.specs.fit import Kind
from regfit_core.specs.kinds import KINDS
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_matching import check_record_keys, match_columns
from regfit_core.tables.column_transforms import find_blocking_issue
from regfit_core.tables.summary import MAX_CLASSES
from regfit_core.tables.table import ColumnFormat
from regfit_core.warning_records import WarningRecord, create_warning
from regfit_core.writers.tables import to_list

MAX_INLINE_CELLS = 20_000


@dataclass(frozen=True)
class RequestPayload:
    """Either `fields` holds the data, or `file` does, to be read under `reading`.

    `warnings` are those of the files that were read in this process.
    """

    fields: dict[str, Any] = field(default_factory=dict)
    file: Upload | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    warnings: Sequence[WarningRecord] = ()


def build_fit_payload(
    x: Data, y: Data, kind: Kind, target: str | None, weights: Data, reading: ReadOptions
) -> RequestPayload:
    """Named columns are sent as a table, so they keep their types and an id column is dropped."""
    warnings: list[WarningRecord] = []
    raw, has_names = _load_columns(x, reading, warnings)
    inputs = list(raw)
    if y is not None:
        y = _load_target(y, reading, warnings)
        if conversion.get_series_name(y) in raw:
            raise InvalidInput(
                "target_among_inputs",
                f"The target {y.name!r} is also a column of x. Pass target= instead of y.",
            )
        series_name = conversion.get_series_name(y) if has_names else None
        target = generate_unique_name(target or series_name or "y", raw)
        raw[target] = y
    if not (weights is None or isinstance(weights, str)):
        raw[name := generate_unique_name("weights", raw)] = weights
        weights = name
    columns = conversion.convert_columns(raw)
    weights_field = {"weights": weights} if weights else {}

    reading = conversion.declare_categories({i: raw[i] for i in inputs if i != target}, reading)
    is_numeric = all(conversion.is_numeric(columns[name]) for name in inputs)
    is_array = is_numeric and not has_names and target == "y" and not reading.column_types
    if is_array and _fits_inline(columns):
        cells = conversion.to_json(columns)
        return RequestPayload({"y": cells.pop("y"), "x": cells, **weights_field}, warnings=warnings)
    if is_array:
        reading = ReadOptions(as_inline=True)
    elif kind in KINDS and get_family(kind).has_classes and target in columns:
        # In memory a missing label is None or NaN, so "None" or "NA" is a class like any other.
        labels = reading.literal_labels + _list_text_labels(columns[target])
        reading = replace(reading, literal_labels=labels)
    fields = {"target": target, **weights_field}
    return RequestPayload(fields, conversion.to_arrow(columns), reading, warnings)


def build_scoring_payload(
    x: Data, y: Data, formats: Sequence[ColumnFormat], reading: ReadOptions, weights: Data = None
) -> RequestPayload:
    """The columns that `formats` names and no others. `weights` and `y`, if given, are the last.

    With no formats, all columns go, and the server matches them.
    """
    if y is None and weights is None and (file := open_file(x)) is not None:
        return RequestPayload(file=file, reading=reading)
    warnings: list[WarningRecord] = []
    raw, has_names = _load_columns(x, reading, warnings)
    if formats:
        separate = {-2: weights, -1: y}
        expected = [f for i, f in enumerate(formats, -len(formats)) if separate.get(i) is None]
        names, default_names = list(raw), generate_column_names(len(raw))
        filled_names = [name or default for name, default in zip(names, default_names, strict=True)]
        indices = match_columns(filled_names if has_names else None, len(names), expected, keep=())
        if has_names and isinstance(x, list | tuple):
            check_record_keys(list(x), [names[index] for index in indices])
        raw = {item.name: raw[names[i]] for item, i in zip(expected, indices, strict=True)}
        has_names = True
    if y is not None:
        raw[formats[-1].name] = _load_target(y, reading, warnings)
    if weights is not None:
        raw[formats[-2].name] = weights
    columns = conversion.convert_columns(raw)
    if not _fits_inline(columns):
        reading = ReadOptions(as_inline=True, header=None if has_names else False)
        return RequestPayload(file=conversion.to_arrow(columns), reading=reading, warnings=warnings)
    cells = conversion.to_json(columns)
    rows = cells if has_names else list(map(list, zip(*cells.values(), strict=True)))
    return RequestPayload({"x": rows}, warnings=warnings)


def _fits_inline(columns: conversion.Columns) -> bool:
    return sum(map(len, columns.values())) <= MAX_INLINE_CELLS


def _load_columns(
    x: Data, reading: ReadOptions, warnings: list[WarningRecord]
) -> tuple[dict[str, Any], bool]:
    """Parses a file in this process, which is needed to join it with a separate target."""
    if (file := open_file(x)) is None:
        return conversion.extract_columns(x)
    from regfit_core.readers import read_table

    table = read_table(file.read_all(), reading, Limits())
    for column in table.columns:
        if issue := find_blocking_issue(column):
            raise InvalidInput(issue["code"], f"{file.name or 'The file'}: {issue['message']}")
        warnings += [create_warning(issue["code"], issue["message"]) for issue in column.issues]
    warnings += table.warnings
    has_names = any(column.origin != "headerless" for column in table.columns)
    return {
        column.name: column.values if column.format.type == "number" else to_list(column)
        for column in table.columns
    }, has_names


def _load_target(y: Data, reading: ReadOptions, warnings: list[WarningRecord]) -> Any:
    if (file := open_file(y)) is None:
        return y
    raw, _ = _load_columns(file, replace(reading, column_types=()), warnings)
    if len(raw) != 1:
        raise InvalidInput(
            "invalid_data", f"The file of targets must have one column, but it has {len(raw)}."
        )
    return raw.popitem()[1]


def _list_text_labels(values: conversion.Values) -> tuple[str, ...]:
    if conversion.is_numeric(values):
        return ()
    distinct = set(values.tolist()) if isinstance(values, np.ndarray) else values.unique()
    labels = {label for label in distinct if isinstance(label, str) and label.strip()}
    return tuple(sorted(labels)) if len(labels) <= MAX_CLASSES else ()
