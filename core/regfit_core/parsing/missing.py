"""Applies the option `missing_values`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from regfit_core.parsing.tokens.numbers import parse_number
from regfit_core.specs.fit import Label
from regfit_core.tables.column_transforms import build_category
from regfit_core.tables.table import Column, UnparsedCells, normalize_label


def normalize_labels(missing_values: Iterable[Label]) -> set[str]:
    return {normalize_label(value) for value in missing_values}


def parse_missing_numbers(missing_values: Iterable[Label]) -> list[float]:
    """The numbers among `missing_values`, whether they were sent as numbers or as text."""
    numbers = (parse_number(str(value).strip()) for value in missing_values)
    return [number for number in numbers if number is not None]


def mask_missing_values(column: Column, missing_values: Sequence[str | float]) -> Column:
    """Sets the cells in `missing_values` to missing, and records those values in the format."""
    if not missing_values:
        return column
    missing_markers = tuple(dict.fromkeys((*column.format.missing_values, *missing_values)))
    format_ = replace(column.format, missing_values=missing_markers)
    keys, numbers = normalize_labels(missing_values), parse_missing_numbers(missing_values)
    if format_.type == "category":
        keys |= normalize_labels(numbers)
        labels = [None if normalize_label(level) in keys else level for level in column.levels]
        relabelled = build_category(format_, labels, column.values)
        return replace(column, format=format_, values=relabelled.values, levels=relabelled.levels)
    values, words = column.values, column.unparsed
    if numbers and (hits := np.isin(values, numbers)).any():
        values = np.where(hits, np.nan, values)
    if words:
        left = np.array([normalize_label(text) not in keys for text in words.texts])[words.codes]
        words = (
            UnparsedCells(words.texts, words.rows[left], words.codes[left]) if left.any() else None
        )
    issues = tuple(issue for issue in column.issues if normalize_label(issue["value"]) not in keys)
    return replace(column, format=format_, values=values, unparsed=words, issues=issues)
