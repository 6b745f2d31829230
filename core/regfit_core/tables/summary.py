"""Column summaries, which let a request be checked without loading the data."""

import re
from typing import TypedDict

import numpy as np

from regfit_core.specs.fit import Label
from regfit_core.tables.column_transforms import (
    are_integers,
    find_distinct_values,
    get_missing_mask,
    simplify_number,
)
from regfit_core.tables.sentinel_values import find_sentinel_issues
from regfit_core.tables.table import Column, ColumnIssue, ColumnType, Table

MAX_CLASSES = 100
_MAX_UNIQUE_LEVELS = 20
_MAX_LEVELS = 100_000
_MAX_LISTED_LABEL_LENGTH = 200
_ENTITIES = (
    "row|record|serial|case|sr|sl|policy|pol|claim|customer|cust|client|account|invoice|order|"
    "ticket|member|patient|employee|student|user|contract|loan|transaction|sample|subject"
)
# Both are matched against a header in lower case, with single spaces between its words.
_ID_HEADER = re.compile(
    r"(.* )?(id|uuid|guid)( .*)?|index|idx|key|#|nr|no|serial|obs|编号|序号|row|[cpsu]id"
    rf"|(.* )?({_ENTITIES}|s) ?(id|no|nr|num|number|names?|index|key|ref|#)|id({_ENTITIES})"
    r"|unnamed \d+|index level \d+"
)
# These name an id only if the column counts in steps of one.
_COUNTER_HEADER = re.compile(
    rf"(?!.*\b(year|quarter|month|week|day|hour|time|period|step|atomic)\b)"
    rf"((.* )?(no|nr|num|number|nummer|seq|sequence|counter)|instant|observation|entry|{_ENTITIES})"
)
_WORD_BOUNDARY = re.compile(r"[^\w#]+|_+|(?<=[a-z])(?=[A-Z])|(?<=^ID)(?=[a-z])")


class ColumnSummary(TypedDict):
    """`distinct` and `values` are None where there are too many to count cheaply or to list.

    `left_out` says why a fit does not use the column unless it is asked for.
    """

    name: str
    type: ColumnType
    missing: int
    min: float | None
    max: float | None
    distinct: int | None
    values: list[Label] | None
    left_out: str | None
    doubts: list[ColumnIssue]


def summarize_table(table: Table) -> list[ColumnSummary]:
    summaries = [_summarize_column(column) for column in table.columns]
    extremes = [
        (column, low, high)
        for column, summary in zip(table.columns, summaries, strict=True)
        if summary["type"] == "number"
        and (low := summary["min"]) is not None
        and (high := summary["max"]) is not None
    ]
    far_out = find_sentinel_issues(extremes)
    for column, summary in zip(table.columns, summaries, strict=True):
        for issue in far_out.get(column.name, ()):
            # JSON has null, so an outlier in inline data is only a warning.
            if column.origin == "inline":
                issue["code"] = "suspect_value"
            summary["doubts"].append(issue)
    return summaries


def _summarize_column(column: Column) -> ColumnSummary:
    missing_count = int(np.count_nonzero(get_missing_mask(column)))
    filled = len(column.values) - missing_count
    summary = ColumnSummary(
        name=column.name,
        type=column.format.type,
        missing=missing_count - (len(column.unparsed.rows) if column.unparsed else 0),
        min=None,
        max=None,
        distinct=0,
        values=[],
        left_out=None,
        doubts=list(column.issues),
    )
    if not filled:
        summary["left_out"] = "it is empty"
    elif column.format.type == "category":
        levels = column.levels
        listable = len(levels) <= MAX_CLASSES and all(
            len(str(level)) <= _MAX_LISTED_LABEL_LENGTH for level in levels
        )
        summary["distinct"] = len(levels)
        summary["values"] = list(levels) if listable else None
        summary["left_out"] = _explain_free_text(column, filled)
    else:
        summary["min"] = float(np.fmin.reduce(column.values))
        summary["max"] = float(np.fmax.reduce(column.values))
        found = find_distinct_values(column.values, MAX_CLASSES)
        summary["distinct"] = None if found is None else len(found)
        summary["values"] = (
            None if found is None else [simplify_number(value) for value in found.tolist()]
        )
        if _is_row_id(column, filled):
            summary["left_out"] = "it numbers the rows"
    return summary


def has_digit(label: Label) -> bool:
    return any(map(str.isdigit, str(label)))


def _explain_free_text(column: Column, filled: int) -> str | None:
    levels = len(column.levels)
    # Digits in every label suggest values in a notation that was not recognized.
    is_stated = column.origin == "declared" or (
        column.origin == "inline" and not all(map(has_digit, column.levels[:_MAX_UNIQUE_LEVELS]))
    )
    if levels == filled > (_MAX_UNIQUE_LEVELS if is_stated else 2):
        return "its text differs in every row, like an id or free text"
    if levels > _MAX_LEVELS or (levels > _MAX_UNIQUE_LEVELS and 2 * levels > filled):
        return f"it has {levels:,} different texts in {filled:,} rows, like names or free text"
    return None


def _is_row_id(column: Column, filled: int) -> bool:
    if column.format.type != "number" or column.origin not in ("named", "blank"):
        return False
    header = " ".join(_WORD_BOUNDARY.sub(" ", column.name).lower().split())
    is_id_header = column.origin == "blank" or _ID_HEADER.fullmatch(header)
    if not (is_id_header or _COUNTER_HEADER.fullmatch(header)):
        return False
    values = column.values
    if filled < len(values):
        values = values[~np.isnan(values)]
    if not are_integers(values) or not (is_id_header or np.ptp(values) == filled - 1):
        return False
    # Ids past 2^53 are rounded when read, so neighbours may no longer differ.
    if values.min() >= 2**53 or (values[1:] > values[:-1]).all():
        return True
    ordered = np.sort(values)
    return bool((ordered[1:] > ordered[:-1]).all())
