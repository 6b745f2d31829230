"""Reads a column's cells as labels, and decides whether letter case tells them apart."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from regfit_core.parsing.context import Cells, ParseContext
from regfit_core.parsing.missing import normalize_labels
from regfit_core.parsing.tokens.dates import find_date_orders, parse_date
from regfit_core.parsing.tokens.numbers import detect_decimal_mark, parse_number
from regfit_core.parsing.tokens.token_types import MISSING_LABELS
from regfit_core.specs.fit import Label
from regfit_core.tables.column_transforms import build_category, format_dates, simplify_number
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.table import Column, ColumnFormat, ColumnIssue, normalize_label

_SHORT_WORDS = frozenset({"no", "ok", "y", "n", "m", "f", "t", "ja", "si", "up", "on", "in"})


def read_labels(
    known: ColumnFormat, texts: list[str], cells: Cells, context: ParseContext, is_training: bool
) -> Column:
    literal = normalize_labels((*known.literal_labels, *context.options.literal_labels))
    if is_training:
        keys = normalize_labels(texts)
        signs = {"-"} if "+" in keys else set()
        literal = keys & (MISSING_LABELS - {""} if context.strict else literal | signs)
        known = replace(known, literal_labels=tuple(sorted(literal)))
    absent = (MISSING_LABELS - literal) | {""}
    labels: list[Label | None] = [
        None if normalize_label(text) in absent else text for text in texts
    ]
    if known.decimal:
        mark = (
            context.options.decimal or detect_decimal_mark(texts) or context.mark or known.decimal
        )
        numbers = (parse_number(text, mark) for text in texts)
        labels = [old if new is None else new for old, new in zip(labels, numbers, strict=True)]
    elif context.declared_type and not context.quoted and all(map(_is_integer, labels)):
        labels = [None if label is None else int(label) for label in labels]
    codes = cells.codes
    if cells.parsed is not None:
        rows = np.flatnonzero((codes < 0) & ~np.isnan(cells.parsed))
        distinct, inverse = np.unique(cells.parsed[rows], return_inverse=True)
        codes = codes.copy()
        codes[rows] = len(labels) + inverse
        labels += distinct.tolist()
        texts = [*texts, *(str(simplify_number(number)) for number in distinct.tolist())]
    if known.date_order:
        order, *_ = *find_date_orders(texts, known.date_order), "ymd"
        for code, text in enumerate(texts):
            day = parse_date(text, context.options.date_order or order, known.century_start)
            if day is not None:
                labels[code] = format_dates(np.array([day]))[0]
    if not is_training or context.options.case_sensitive:
        sensitive = known.case_sensitive or is_training
        return build_category(replace(known, case_sensitive=sensitive), labels, codes)

    column = build_category(known, labels, codes)
    if len(column.levels) == len(labels) - labels.count(None):
        return column
    issues = _check_letter_case(known.name, labels, context)
    if any(issue["code"] == "distinct_labels" for issue in issues):
        column = build_category(replace(known, case_sensitive=True), labels, codes)
    return replace(column, issues=issues)


def _is_integer(label: Label | None) -> bool:
    text = "0" if label is None else str(label)
    return len(text) < 16 and text.removeprefix("-").isdecimal() and str(int(text)) == text


def _check_letter_case(
    name: str, labels: list[Label | None], context: ParseContext
) -> tuple[ColumnIssue, ...]:
    spellings: dict[str, dict[str, None]] = {}
    for label in labels:
        if isinstance(label, str):
            spellings.setdefault(normalize_label(label), {})[normalize_label(label, True)] = None
    groups = [list(group) for group in spellings.values() if len(group) > 1]
    if not groups:
        return ()
    ambiguous = [group for group in groups if _may_be_distinct(group)]
    # If most groups are ordinary words in several casings, the others are merged too.
    if context.options.case_sensitive is False or 2 * len(ambiguous) < len(groups):
        ambiguous = []
    example = (ambiguous or groups)[0]
    if not ambiguous:
        code, remedy = "merged_labels", "They are one level; `case_sensitive=true` separates them."
    elif context.strict or context.declared_type:
        code, remedy = (
            "distinct_labels",
            "They are separate levels; spell them alike to merge.",
        )
    else:
        code = "ambiguous_case"
        remedy = "Set `case_sensitive=true` if they are different labels, or else `false`."
    message = (
        f"Column {format_value(name)} has labels that differ only in case: {format_list(example)}."
    )
    return (ColumnIssue(code=code, message=f"{message} {remedy}", value=example[0]),)


def _may_be_distinct(spellings: Collection[str]) -> bool:
    """Symbols such as mW and MW, or AA and Aa, as opposed to one word in its usual casings."""
    letters = "".join(filter(str.isalpha, next(iter(spellings)))).casefold()
    if letters in _SHORT_WORDS and len(next(iter(spellings))) == len(letters):
        return False
    irregular = sum(s not in (s.lower(), s.upper(), s.title(), s.capitalize()) for s in spellings)
    return len(letters) <= 2 or len(set(letters)) == 1 or irregular > (len(letters) > 4)
