"""Converts a column that already has a type to a model's, a declared or an inferred one."""

import re
from dataclasses import replace

import numpy as np

from regfit_core.errors import InvalidInput
from regfit_core.parsing.context import Cells, ParseContext
from regfit_core.parsing.date_numbers import convert_to_days, parse_compact_date
from regfit_core.parsing.missing import mask_missing_values
from regfit_core.parsing.tokens.dates import is_date
from regfit_core.parsing.type_inference import parse_column
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_transforms import convert_to_category
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import Column, ColumnFormat, ColumnIssue

_DATE_HEADER = re.compile(r"(?i)date|datum|fecha|dob|birth|born")
_TYPED_SOURCE = ParseContext(ReadOptions(), quoted=True)


def convert_column(
    column: Column, format_: ColumnFormat, context: ParseContext = _TYPED_SOURCE
) -> Column:
    """Numbers may stand for dates, and true and false for 1 and 0."""
    source, is_date_label = column.format.type, format_.type == "category" and format_.date_order
    if format_.type == "category" and not (is_date_label and source == "number"):
        column = convert_to_category(column)
    elif source == "category" or is_date_label:
        column = convert_to_category(column)
        texts = [str(int(v) if isinstance(v, bool) else v) for v in column.levels]
        return parse_column(format_.name, Cells(texts, column.values), _TYPED_SOURCE, format_)
    elif (source, format_.type) == ("date", "number"):
        raise InvalidInput(
            "wrong_type",
            f"Column {format_value(format_.name)} holds dates, but numbers are expected. Send "
            f"numbers, or upload the file with `column_types={format_.name}:number`.",
        )
    elif (source, format_.type) == ("number", "date"):
        column = replace(column, values=convert_to_days(column.values, format_, context.is_sheet))
    return mask_missing_values(replace(column, format=format_), format_.missing_values)


def resolve_type(column: Column, context: ParseContext) -> Column:
    """For training: the declared type, or dates if the column's numbers spell them."""
    declared, format_ = context.declared_type, column.format
    if declared is None:
        column = _infer_compact_dates(column, context) if format_.type == "number" else column
        return column if context.strict else _flag_unseparated_dates(column)
    if declared == format_.type:
        return column
    if declared == "category":
        return convert_to_category(column)
    return convert_column(column, replace(format_, type=declared), context)


def _infer_compact_dates(column: Column, context: ParseContext) -> Column:
    """20240102 and the like. A few other values, such as 0 or 99999999, become stray words."""
    values = column.values
    sample = [value for value in values[:: len(values) // 16 + 1].tolist() if value == value]
    if 2 * sum(parse_compact_date(value) is not None for value in sample) <= len(sample):
        return column
    distinct, inverse = np.unique(values, return_inverse=True)
    numbers = distinct[~np.isnan(distinct)].tolist()
    dates = [number for number in numbers if parse_compact_date(number) is not None]
    widths = {len(str(int(number))) for number in dates}
    min_count = max(3 if widths == {6} else 2, 4 * (len(numbers) - len(dates)))
    if len(widths) > 1 or len(dates) < min_count:
        return column
    codes = np.where(np.isnan(values), -1, inverse).astype(np.int32)
    if words := column.unparsed:
        codes[words.rows] = len(numbers) + words.codes
    cells = Cells([*map(format_value, numbers), *(words.texts if words else ())], codes)
    return parse_column(column.name, cells, replace(context, declared_type="date"), None)


def _flag_unseparated_dates(column: Column) -> Column:
    """Under a header that says "date", 231230 or 30122023 has no single order of its parts."""
    if column.format.type != "number" or not _DATE_HEADER.search(column.name):
        return column
    texts = [format_value(value) for value in column.values[:100].tolist() if value == value]
    padded = [text.zfill(len(text) + len(text) % 2) for text in texts]
    if not (
        texts and all(len(t) in (6, 8) and is_date(f"{t[:2]}/{t[2:4]}/{t[4:]}") for t in padded)
    ):
        return column
    message = (
        f"Column {format_value(column.name)} has {texts[0]}, which may be a date. Write it as "
        f"year-month-day, or send the file with `column_types={column.name}:number`."
    )
    issue = ColumnIssue(code="ambiguous_date", message=message, value=texts[0])
    return replace(column, issues=(*column.issues, issue))
