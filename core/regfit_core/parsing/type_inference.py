"""Infers a column's type, and dispatches to the parser of that type.

Each distinct text is parsed once, so repeated cells add no cost.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regfit_core.parsing.context import MAX_STRAY_WORDS, SAMPLE_SIZE, Cells, ParseContext
from regfit_core.parsing.date_columns import read_dates
from regfit_core.parsing.label_columns import read_labels
from regfit_core.parsing.missing import mask_missing_values, normalize_labels
from regfit_core.parsing.number_columns import read_numbers
from regfit_core.parsing.tokens.dates import is_date
from regfit_core.parsing.tokens.numbers import is_number, is_zero_padded
from regfit_core.parsing.tokens.token_types import MISSING_NUMBERS
from regfit_core.tables.table import Column, ColumnFormat, ColumnType


def parse_column(
    name: str, cells: Cells, context: ParseContext, expected: ColumnFormat | None
) -> Column:
    """Read cells as a model's type, or else as their declared or inferred type."""
    known = expected or ColumnFormat(name, "number")
    extra = (*known.missing_values, *context.options.missing_values)
    texts = [text.strip() for text in cells.texts]
    absent = normalize_labels(extra) | ({""} if context.strict else MISSING_NUMBERS)
    present = {code: text for code, text in enumerate(texts) if text.casefold() not in absent}
    type_ = expected.type if expected else context.declared_type or _infer_type(present, cells)
    known = replace(known, type=type_, missing_values=extra)
    if type_ == "category":
        column = read_labels(known, texts, cells, context, is_training=expected is None)
    elif type_ == "date":
        column = read_dates(known, present, cells, context, is_training=expected is None)
    else:
        column = read_numbers(known, present, cells, context)
    return mask_missing_values(column, extra)


def _infer_type(present: dict[int, str], cells: Cells) -> ColumnType:
    """Number or date, unless too many cells are words to be data-entry errors."""
    if not present:
        return cells.parsed_type
    if _are_padded_codes(list(present.values()), cells):
        return "category"
    counts = np.bincount(cells.codes + 1, minlength=len(cells.texts) + 1)[1:]
    parsed = 0 if cells.parsed is None else int(np.count_nonzero(~np.isnan(cells.parsed)))
    stride = max(1, len(present) // SAMPLE_SIZE)
    sample = list(present)[::stride]
    tests: dict[ColumnType, Callable[[str], bool]] = {"number": is_number, "date": is_date}
    for type_, reads in tests.items():
        words = [code for code in sample if not reads(present[code])]
        parsed_count = parsed if type_ == cells.parsed_type else 0
        word_cells = int(counts[words].sum()) * stride
        value_cells = int(counts[sample].sum()) * stride - word_cells + parsed_count
        distinct_values = (len(sample) - len(words)) * stride + parsed_count
        if len(words) * stride > MAX_STRAY_WORDS:
            if value_cells >= 9 * word_cells:
                return type_
        elif value_cells >= word_cells or distinct_values >= max(3, len(words) / 2):
            return type_
    return "category"


def _are_padded_codes(texts: list[str], cells: Cells) -> bool:
    """Digits of one width, some with a leading zero: postcodes, and not quantities."""
    width = len(texts[0])
    if not (
        all(len(t) == width and t.isdigit() for t in texts) and any(map(is_zero_padded, texts))
    ):
        return False
    parsed = np.empty(0) if cells.parsed is None else cells.parsed[~np.isnan(cells.parsed)]
    return bool(((parsed % 1 == 0) & (np.log10(parsed.clip(1)) // 1 == width - 1)).all())
