"""Recognizes rows of units between the header and the data."""

import re
from collections.abc import Sequence

from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.readers.common.raw_table import ReadRequest
from regfit_core.readers.layout.extent import Row, count_values
from regfit_core.tables.table import normalize_label

_MAX_UNIT_ROWS = 3
_SYMBOL = (
    r"(?:[pnuµμmcdhkMG]?(?:m|g|s|[lL]|V|A|W|Wh|Ah|J|N|Pa|Hz|mol|bar|eV|S|B|Ω|cal)|[°º]\s?[A-Z]?"
    r"|[CFKdhtx%‰$€£¥℃]|pH|Nm|USD|EUR|GBP|CHF|JPY|CNY|(?i:deg(?:rees?)?[ _]?[CFKNE]?|rad|rpm|psi"
    r"|pp[mbt]|atm|mph|kph|mmhg|ntu|psu|dbm?|lux|a\.u\.|yyyy.*|dd.mm.*|hh:mm.*|utc|celsius|kelvin"
    r"|percent|pct|(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|in|inch|ft|feet|mi|mile"
    r"|lb|oz|ha|ton|tonne|volt|amp|watt|ohm|count|unit|dollar|euro|(?:milli|centi|kilo)?"
    r"(?:meter|metre|gram|liter|litre))s?|avg|smp|max|float|double|int|integer|numeric)\d*)"
)
_TERM = rf"{_SYMBOL}(?:\^?-?\d|[⁻¹²³]+)?"
_UNIT = re.compile(rf"\[[^.]*\]|\(-\)|\(?(?:1?/)?{_TERM}(?:[ /*·]{_TERM}){{0,4}}\)?")


def count_unit_rows(names: Row, rows: Sequence[Row], request: ReadRequest) -> int:
    """How many of the first `rows` describe the columns.

    Such a row has no value, and has words in columns of values. When scoring, only the model's
    number and date columns count, so a row that can be scored is never a row of units.
    """
    count = next((index for index, row in enumerate(rows) if count_values(row)), 0)
    if not count:
        return 0
    options, data = request.options, rows[count:]
    numeric = {normalize_label(each.name) for each in request.formats if each.type != "category"}
    columns = [
        index
        for index, name in enumerate(names)
        if (normalize_label(name) in numeric or not request.formats)
        and f"{name}:category" not in options.column_types
        and any(is_value(row[index]) for row in data[:12] if index < len(row))
    ]
    in_data = {cell for row in data for cell in enumerate(row)}
    declared = request.missing_words
    unit_count, has_units = 0, False
    for row in rows[: min(count, _MAX_UNIT_ROWS)]:
        words = [row[index] for index in columns if index < len(row) and is_word(row[index])]
        repeats = any(cell in in_data and is_word(cell[1]) for cell in enumerate(row))
        if not words or repeats or not declared.isdisjoint(map(normalize_label, words)):
            break
        is_units = 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words)
        # Descriptions, which differ in every column, may accompany a row of units.
        if not is_units and not len(set(words)) == len(words) > 1:
            break
        unit_count, has_units = unit_count + 1, has_units or is_units
    return unit_count if has_units else 0
