"""Reads a column's cells as dates, and finds their order of parts and their century."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from regfit_core.parsing.context import Cells, ParseContext, build_column, describe_cell
from regfit_core.parsing.date_numbers import convert_to_days
from regfit_core.parsing.tokens.dates import (
    YEAR_DAYS,
    find_date_orders,
    get_today,
    get_year,
    may_be_month_and_day,
    parse_date,
)
from regfit_core.parsing.tokens.numbers import parse_number
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import Column, ColumnFormat, ColumnIssue

Days = dict[int, float | None]

_NEAR_FUTURE_DAYS = 10 * YEAR_DAYS


def read_dates(
    known: ColumnFormat,
    present: dict[int, str],
    cells: Cells,
    context: ParseContext,
    is_training: bool,
) -> Column:
    given, texts = context.options.date_order, list(present.values())
    orders = [given] if given else find_date_orders(texts, known.date_order, known.training_range)
    order = orders[0] if orders else "ymd"
    days = {code: parse_date(text, order, known.century_start) for code, text in present.items()}
    issues = _check_order(known, orders, days, cells, context)
    if orders:
        known = replace(known, date_order=None if len(orders) > 1 else order)
    if is_training and not (given or context.declared_type) and may_be_month_and_day(texts):
        message = (
            f"Column {format_value(known.name)} has {format_value(texts[0])}, whose number may be "
            f"a day or a year. Write the year in full, or set `column_types={known.name}:date` if "
            "it is one."
        )
        issues.append(ColumnIssue(code="ambiguous_date", message=message, value=texts[0]))
    if is_training:
        known, days, assumed = _choose_century(known, order, days, cells, context)
        issues += assumed

    if not (is_training and any(days.values())) and None in days.values():
        numbers = {code: parse_number(present[code]) for code, day in days.items() if day is None}
        converted = convert_to_days(np.array([*numbers.values()], float), known, context.is_sheet)
        days |= {c: day for c, day in zip(numbers, converted, strict=True) if not np.isnan(day)}
    if cells.parsed is not None and cells.parsed_type == "number":
        nearby = replace(known, training_range=known.training_range or _get_range(days.values()))
        cells = replace(cells, parsed=convert_to_days(cells.parsed, nearby, context.is_sheet))
    return build_column(known, days, cells, context, issues)


def center_century(column: Column) -> Column:
    """For a model: a two-digit year that is scored means the year nearest to the training dates."""
    first, last = (get_year(f.reduce(column.values)) for f in (np.fmin, np.fmax))
    if not 100 < first <= last < 2200:
        return column
    start = max((first + last) // 2 - 50, last - 90)
    start = min(start, first) if last - first < 100 else start
    return replace(column, format=replace(column.format, century_start=start))


def _check_order(
    known: ColumnFormat, orders: Sequence[str], days: Days, cells: Cells, context: ParseContext
) -> list[ColumnIssue]:
    for order in orders[1:]:
        for code, day in days.items():
            text = cells.texts[code].strip()
            if parse_date(text, order, known.century_start) == day:
                continue
            choices = " or ".join(f"`date_order={choice}`" for choice in orders)
            remedy = (
                "Write it as year-month-day."
                if context.strict
                else f"Send the file with {choices}."
            )
            found = describe_cell(known.name, code, cells, context)
            message = f"{found}, and no date in it shows which part is the day. {remedy}"
            return [ColumnIssue(code="ambiguous_date", message=message, value=text)]
    return []


def _choose_century(
    known: ColumnFormat, order: str, days: Days, cells: Cells, context: ParseContext
) -> tuple[ColumnFormat, Days, list[ColumnIssue]]:
    """Two-digit years are 1969 to 2068, unless the past 100 years fit the column better."""
    horizon = get_today() + _NEAR_FUTURE_DAYS
    future = [code for code, day in days.items() if day is not None and day > get_today()]
    start = get_year(get_today()) - 99
    code = next(
        (c for c in future if parse_date(cells.texts[c].strip(), order, start) != days[c]), -1
    )
    if code < 0:
        return known, days, []
    past = {each: parse_date(cells.texts[each].strip(), order, start) for each in days}
    (first, last), (past_first, past_last) = (
        _get_range(d.values()) or (0, 0) for d in (days, past)
    )
    # A column that starts in the 1900s is more likely of past events than of due dates.
    max_span = (1.5 if get_year(first) < 2000 else 1) * (last - first) - YEAR_DAYS
    if first > horizon or past_last - past_first < max_span:
        known, days = replace(known, century_start=start), past
    elif last <= horizon:
        return known, days, []
    message = (
        f"{describe_cell(known.name, code, cells, context)}, read as the year "
        f"{get_year(days[code] or 0)}. Write four-digit years if that is wrong."
    )
    return (
        known,
        days,
        [ColumnIssue(code="assumed_century", message=message, value=cells.texts[code])],
    )


def _get_range(days: Iterable[float | None]) -> tuple[float, float] | None:
    known = [day for day in days if day is not None]
    return (min(known), max(known)) if known else None
