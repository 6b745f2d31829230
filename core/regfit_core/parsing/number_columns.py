"""Reads a column's cells as numbers, and finds its decimal mark."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regfit_core.parsing.context import (
    SAMPLE_SIZE,
    Cells,
    ParseContext,
    build_column,
    describe_cell,
    select_cells,
)
from regfit_core.parsing.tokens.numbers import (
    detect_decimal_mark,
    find_ambiguous_mark,
    is_zero_padded,
    parse_number,
)
from regfit_core.tables.column_transforms import are_integers
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import Column, ColumnFormat, ColumnIssue

MAX_SPELLINGS = 1_000
# Past the square root of 1,000, a number is nearer to the others when read with decimals.
_MAX_THOUSANDS_RATIO = 32


def read_numbers(
    known: ColumnFormat, present: dict[int, str], cells: Cells, context: ParseContext
) -> Column:
    texts = list(present.values())
    mark = context.options.decimal or detect_decimal_mark(texts[:SAMPLE_SIZE]) or context.mark
    mark = mark or detect_decimal_mark(texts[SAMPLE_SIZE:])
    issues: list[ColumnIssue] = []
    if mark is None:
        mark, issues = _assume_decimal_mark(known, present, cells, context)
    values = {code: parse_number(text, mark or ".") for code, text in present.items()}
    numbers = {code: value for code, value in values.items() if value is not None}
    known = replace(known, decimal=mark)
    if mark and not (issues or context.options.decimal):
        issues = _check_thousands(known, numbers, cells, context)
    column = build_column(known, values, cells, context, issues)
    if cells.parsed is not None or len(texts) > MAX_SPELLINGS:
        return column
    spellings = {value: present[code] for code, value in numbers.items()}
    variants = [c for c, v in numbers.items() if _are_distinct_labels(present[c], spellings[v], v)]
    if variants or context.quoted or any(map(is_zero_padded, texts)):
        pairs = tuple(spellings.items())
        return replace(column, spellings=pairs, variants=select_cells(cells, variants))
    return column


def flag_comma_lists(columns: Sequence[Column], separator: str) -> list[Column]:
    """In a file whose decimal mark is the point, 1,2 may be a list of codes."""
    points, commas = (
        [c for c in columns if (c.format.type, c.format.decimal) == ("number", mark)]
        for mark in ".,"
    )
    if not (points and commas):
        return list(columns)
    points, commas = ([c for c in each if not are_integers(c.values)] for each in (points, commas))
    if not points or (separator != "," and len(commas) > len(points)):
        return list(columns)
    flagged = {}
    for column in (each for each in commas if each.origin != "declared"):
        name = column.name
        message = (
            f"Column {format_value(name)} has commas between digits, but "
            f"{format_value(points[0].name)} has decimal points. Send the file with "
            f"`column_types={name}:category` if they are labels, or `column_types={name}:number` "
            "if they are decimal commas."
        )
        issue = ColumnIssue(code="ambiguous_comma", message=message, value=",")
        flagged[name] = replace(column, issues=(*column.issues, issue))
    return [flagged.get(column.name, column) for column in columns]


def _are_distinct_labels(text: str, other: str, value: float) -> bool:
    """1.1 and 1.10 are, and so are 01 and 1. 1 and 1.0 are not."""
    is_code = any(is_zero_padded(each) or "e" in each.lower() for each in (text, other))
    return text != other and (is_code or not value.is_integer())


def _check_thousands(
    known: ColumnFormat, numbers: dict[int, float], cells: Cells, context: ParseContext
) -> list[ColumnIssue]:
    """Among 1,5 and 3,5, the cell 2.125 more likely has the wrong mark than thousands."""
    other_mark = "," if known.decimal == "." else "."
    grouped = {
        code: abs(value)
        for code, value in numbers.items()
        if other_mark in cells.texts[code] and find_ambiguous_mark(cells.texts[code].strip())
    }
    if not grouped:
        return []
    others = [value for code, value in numbers.items() if code not in grouped]
    others += known.training_range or ()
    if cells.parsed is not None:
        others.append(float(np.fmax.reduce(np.abs(cells.parsed), initial=0)))
    code = min(grouped, key=grouped.__getitem__)
    if not 0 < _MAX_THOUSANDS_RATIO * max(map(abs, others), default=0) < grouped[code]:
        return []
    remedy = "send it as a number" if context.strict else f"set `decimal={known.decimal}`"
    message = (
        f"{describe_cell(known.name, code, cells, context)}, far above its other values if "
        f"{format_value(other_mark)} marks thousands. Correct the cell, or {remedy} if it does."
    )
    return [ColumnIssue(code="ambiguous_number", message=message, value=cells.texts[code].strip())]


def _assume_decimal_mark(
    known: ColumnFormat, present: dict[int, str], cells: Cells, context: ParseContext
) -> tuple[str | None, list[ColumnIssue]]:
    """Chooses a decimal mark when no cell determines it, and reports cells such as 1.234."""
    code = next((code for code, text in present.items() if find_ambiguous_mark(text)), None)
    if code is None:
        return known.decimal, []
    text = present[code]
    mark = find_ambiguous_mark(text)
    found = describe_cell(known.name, code, cells, context)
    if context.separator == "," and mark == ".":
        return ".", []
    if known.decimal and not (known.whole and mark == "."):
        return known.decimal, []
    if context.separator == ",":
        message = f"{found}, read as thousands. If it has decimals, send the file with `decimal=,`."
        return ".", [ColumnIssue(code="assumed_thousands", message=message, value=text)]
    has_three_digit_value = any(t.isdigit() and len(t) == 3 for t in present.values())
    if mark == "." and not context.localized and (context.quoted or not has_three_digit_value):
        return ".", []
    remedy = (
        "Send it as a number."
        if context.strict
        else "Send the file with `decimal=.` or `decimal=,`."
    )
    message = (
        f"{found}, and nothing shows whether {format_value(mark)} marks decimals or thousands. "
    )
    return mark, [ColumnIssue(code="ambiguous_number", message=message + remedy, value=text)]
