"""Transforms of parsed columns: conversion to categories, concatenation and row selection."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.specs.fit import Label
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.table import (
    DAY_S,
    MISSING_CODE,
    Column,
    ColumnFormat,
    ColumnIssue,
    normalize_label,
)

# The block size that bounds temporary arrays.
BLOCK_ROWS = 65_536
_FIRST_BLOCK = 256
MAX_EXACT_INTEGER = 2**53
# The codes of the column issues that do not block a fit or a score.
WARNING_CODES = ("assumed_thousands", "assumed_century", "merged_labels", "distinct_labels")


def build_category(
    format_: ColumnFormat, labels: Sequence[Label | None], codes: NDArray[Any]
) -> Column:
    """Row i has `labels[codes[i]]`. Equivalent labels merge, under the most frequent spelling."""
    keys = [
        None if each is None else normalize_label(each, format_.case_sensitive) for each in labels
    ]
    counts = count_codes(codes, len(labels)).tolist()
    spelled: dict[str, Label] = {}
    for code in sorted(range(len(counts)), key=counts.__getitem__, reverse=True):
        key, label = keys[code], labels[code]
        if counts[code] and key is not None and label is not None and key not in spelled:
            spelled[key] = simplify_number(label)
    numeric = sorted((v, key) for key, v in spelled.items() if not isinstance(v, str))
    order = [key for _, key in numeric] + sorted(
        k for k, v in spelled.items() if isinstance(v, str)
    )
    position: dict[str | None, int] = {key: index for index, key in enumerate(order)}
    new_codes = [position.get(key, MISSING_CODE) for key in keys]
    if new_codes != list(range(len(keys))):
        codes = np.array([*new_codes, MISSING_CODE], np.int32)[codes]
    levels = tuple(spelled[key] for key in order)
    return Column(replace(format_, type="category"), codes.astype(np.int32, copy=False), levels)


def count_codes(codes: NDArray[Any], levels: int) -> NDArray[np.int64]:
    counts = np.zeros(levels + 1, np.int64)
    step = max(BLOCK_ROWS, levels)
    for start in range(0, len(codes), step):
        counts += np.bincount(codes[start : start + step] + 1, minlength=levels + 1)
    return counts[1:]


def simplify_number(label: Label) -> Label:
    """Converts an integral float, such as 1.0, to an int."""
    if isinstance(label, float) and label.is_integer() and abs(label) <= MAX_EXACT_INTEGER:
        return int(label)
    return label


def are_integers(values: NDArray[np.float64]) -> bool:
    """Ignores NaN. The first 100 values are checked first, for an early exit."""
    return not any(np.count_nonzero(np.floor(part) < part) for part in (values[:100], values))


def find_distinct_values(values: NDArray[np.float64], maximum: int) -> NDArray[np.float64] | None:
    """The sorted distinct values, or None if there are more than `maximum`."""
    found = values[:0]
    start, step = 0, _FIRST_BLOCK
    while start < len(values):
        block = values[start : start + step]
        if len(found) == 2:
            block = block[(block != found[0]) & (block != found[1])]
        merged = np.concatenate((found, block[~np.isnan(block)]))
        merged.sort()
        found = np.concatenate((merged[:1], merged[1:][merged[1:] != merged[:-1]]))
        if len(found) > maximum:
            return None
        start, step = start + step, max(BLOCK_ROWS, len(found))
    return found


def convert_to_category(column: Column) -> Column:
    """Each distinct number, date or stray word becomes a level."""
    if column.format.type == "category":
        return column
    values = column.values
    distinct = find_distinct_values(values, len(values))
    assert distinct is not None
    codes = np.empty(len(values), np.int32)
    for start in range(0, len(values), BLOCK_ROWS):
        block = values[start : start + BLOCK_ROWS]
        found = block > distinct[0] if len(distinct) == 2 else np.searchsorted(distinct, block)
        codes[start : start + BLOCK_ROWS] = found
        codes[start : start + BLOCK_ROWS][np.isnan(block)] = MISSING_CODE
    labels = _get_labels(column, distinct)
    if variants := column.variants:
        present = ~np.isnan(values[variants.rows])
        codes[variants.rows[present]] = len(labels) + variants.codes[present]
        labels += variants.texts
    if column.unparsed:
        codes[column.unparsed.rows] = len(labels) + column.unparsed.codes
        labels += column.unparsed.texts
    format_ = column.format
    as_numbers = format_.type == "number" and not column.spellings
    decimal = (format_.decimal or ".") if as_numbers else None
    date_order = (format_.date_order or "ymd") if format_.type == "date" else None
    return build_category(replace(format_, decimal=decimal, date_order=date_order), labels, codes)


def _get_labels(column: Column, distinct: NDArray[np.float64]) -> list[Label]:
    if column.format.type == "date":
        return [*format_dates(distinct)]
    if len(distinct) and max(-distinct[0], distinct[-1]) >= MAX_EXACT_INTEGER:
        raise InvalidInput(
            "labels_too_long",
            f"Column {format_value(column.name)} has numbers too long to tell apart as labels. "
            f"Send the file with `column_types={column.name}:category`, or write them as text.",
        )
    spellings = dict(column.spellings)
    return [spellings.get(value, value) for value in distinct.tolist()]


def format_dates(days: NDArray[np.float64]) -> list[str]:
    moments = np.round(days * DAY_S).astype("datetime64[s]")
    return [text.removesuffix("T00:00:00") for text in np.datetime_as_string(moments).tolist()]


def build_stray_word_issue(format_: ColumnFormat, text: str, location: str) -> ColumnIssue:
    message = (
        f"Column {format_value(format_.name)} holds {format_.type}s, but {location} has "
        f"{format_value(text)}."
    )
    return ColumnIssue(code="stray_word", message=message, value=text)


def find_blocking_issue(column: Column) -> ColumnIssue | None:
    for issue in column.issues:
        if issue["code"] not in WARNING_CODES:
            return issue
    if words := column.unparsed:
        text = words.texts[words.codes[0]]
        return build_stray_word_issue(column.format, text, format_row_number(int(words.rows[0])))
    return None


def get_missing_mask(column: Column) -> NDArray[np.bool_]:
    is_category = column.format.type == "category"
    mask: NDArray[np.bool_] = column.values < 0 if is_category else np.isnan(column.values)
    return mask


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Concatenates columns of one format. The result may list a level twice."""
    values = np.concatenate([column.values for column in columns])
    if columns[0].format.type != "category":
        return Column(columns[0].format, values)
    levels: list[Label] = []
    offsets: list[int] = []
    for column in columns:
        offsets += [len(levels)] * len(column.values)
        levels += column.levels
    np.add(values, offsets, out=values, where=values != MISSING_CODE)
    return Column(columns[0].format, values, tuple(levels))


def slice_column(column: Column, rows: slice) -> Column:
    """A slice of a category keeps no more levels than it has rows."""
    values, levels = column.values[rows], column.levels
    if column.verbatim is not None:
        return Column(column.format, values, verbatim=column.verbatim[rows])
    if len(levels) > len(values):
        codes, inverse = np.unique(np.append(values, np.int32(MISSING_CODE)), return_inverse=True)
        values = (inverse[:-1] - 1).astype(np.int32)
        levels = tuple([levels[code] for code in codes[1:].tolist()])
    return Column(column.format, values, levels)


def take_rows(column: Column, rows: NDArray[np.bool_]) -> Column:
    """Selects `rows`, and drops the levels that no longer occur."""
    if column.format.type == "category":
        return build_category(column.format, column.levels, column.values[rows])
    return Column(column.format, column.values[rows])
