"""Detects the separator of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from regfit_core.errors import InvalidInput
from regfit_core.limits import MIB
from regfit_core.parsing.tokens.dates import is_date
from regfit_core.parsing.tokens.numbers import is_number
from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.readers.common.raw_table import ReadRequest, build_unreadable_error
from regfit_core.readers.layout.extent import Row
from regfit_core.tables.message_format import format_value
from regfit_core.tables.table import normalize_label

SPACE = " "
# The unit separator: no table has it, so with it every line is a single cell.
NONE = "\x1f"
SEPARATORS = ("\t", ";", "|", ",")
MAX_LINE_BYTES = 8 * MIB

_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACE, "comma": ",", "semicolon": ";", "none": NONE}
_LEADING_ZERO_OR_MINUS_ZERO = re.compile(r"-0,|.*,0\d")
_SAMPLE_CELLS = 40

# The default of 128 KiB rejects valid cells. The limit is global to the process.
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


def split_rows(
    lines: Iterable[str], separator: str, quote: str | None
) -> Iterator[tuple[int, Row]]:
    """Each row with the number of lines before it. Cells are stripped, except for line breaks."""
    if separator == SPACE:
        lines = (line.replace("\t", SPACE).strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            yield line, [cell if "\n" in cell else cell.strip() for cell in row]
            line = reader.line_num
    except csv.Error as error:
        raise build_unreadable_error(
            "a table", f"{error}; is a quote left open in line {line + 1}?"
        ) from None


def get_declared_separator(request: ReadRequest) -> str | None:
    given = request.options.separator
    if given is None:
        return None
    separator = _NAMED.get(given.lower(), given)
    if len(separator.encode()) != 1 or separator in ("\r", "\n", "\0", request.quote):
        raise InvalidInput(
            "invalid_option",
            f"`separator` is {format_value(given)}. Use an ASCII character other than `quote`, or "
            "`tab`, `space` or `none`.",
        )
    return separator


def find_separator(lines: list[str], request: ReadRequest) -> str:
    if declared := get_declared_separator(request):
        return declared
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    formats = request.formats
    if (
        len(formats) == 1
        and lines
        and normalize_label(lines[0]) == normalize_label(formats[0].name)
    ):
        return NONE
    text = "".join(lines)
    present = [each for each in (*SEPARATORS, SPACE) if each in text]
    is_only_candidate = len(present) == 1 and present != [SPACE] and str(request.quote) not in text
    if is_only_candidate and all(present[0] in line for line in lines):
        return NONE if present == [","] and _is_one_column(lines, ",", request) else present[0]
    scores = {
        separator: _score_separator(lines, separator, request.quote) for separator in SEPARATORS
    }
    best = max(scores, key=scores.__getitem__)
    # Spaces also pad cells and separate words, so they need a clearly higher score.
    space_score = _score_separator(lines, SPACE, request.quote)
    if space_score > max(scores[best] + 0.25, 0.5) and not _is_one_column(lines, SPACE):
        return SPACE
    if not scores[best] or (best == "," and _is_one_column(lines, ",", request)):
        return NONE
    return best


def _score_separator(lines: list[str], separator: str, quote: str | None) -> float:
    """The fraction of rows with the modal width, plus the fraction of cells that are values."""
    if separator == quote or separator not in "".join(lines):
        return 0.0
    rows = [row for _, row in split_rows(lines, separator, quote)]
    rows = rows[next((i for i, row in enumerate(rows) if len(row) > 1), 0) :]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() < len(rows) or not widths:
        return 0.0
    sampled = rows[1:][-_SAMPLE_CELLS:] or rows
    cells = [cell for row in sampled for cell in row[:_SAMPLE_CELLS] if cell]
    values = sum(map(is_value, cells)) / max(len(cells), 1)
    even = max(widths.values()) / len(rows)
    if separator == SPACE and not values:
        return even if even == 1 and all(SPACE in line.strip() for line in lines) else 0.0
    return even + values


def _is_one_column(lines: list[str], separator: str, request: ReadRequest | None = None) -> bool:
    """Whether the separator occurs only inside values, as in 1,5 or 1 May 2024."""
    cells = [line.strip() for line in lines]
    split = [cell for cell in cells if separator in cell]
    if all(map(is_date, split)):
        return True
    if not all(map(is_number, split)):
        return False
    if is_word(cells[0]) or len(split) < len(cells):
        return True
    if request is None:
        return False
    if request.formats:
        return len(request.formats) == 1 and request.formats[0].decimal == ","
    return request.options.decimal == "," or any(map(_LEADING_ZERO_OR_MINUS_ZERO.match, split))
