"""Finds a table's first row, and whether it is a header."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.numbers import is_number
from regfit_core.parsing.tokens.token_types import is_value, is_word
from regfit_core.readers.common.raw_table import ReadRequest, build_no_rows_error
from regfit_core.readers.layout.extent import Row, count_values, find_extent
from regfit_core.readers.layout.units import count_unit_rows
from regfit_core.tables.message_format import format_count, format_list, format_value
from regfit_core.tables.table import normalize_label
from regfit_core.warning_records import WarningRecord, create_warning

_MAX_PREAMBLE_ROWS = 40
_SAMPLE_COLUMNS = 60
_SAMPLE_ROWS = 12
_YEARS = range(1800, 2200)


@dataclass(frozen=True)
class Layout:
    """`body` is the index of the first row of data."""

    names: Row | None
    body: int
    warnings: list[WarningRecord]


def find_layout(rows: Sequence[Row], request: ReadRequest) -> Layout:
    """`rows` are the first rows, their cells stripped."""
    options = request.options
    if extent := find_extent(rows):
        rows = rows[: min(extent.end, extent.first_data + (options.max_rows or len(rows)))]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise build_no_rows_error()
    table = [rows[index] for index in filled]
    named = None if options.header is False else _find_model_header(table, request)
    start = 0
    if options.skip_rows is None and named is not None:
        start = named
    elif options.skip_rows is None:
        start = bisect_left(filled, extent.start) if extent else 0
        if extent and extent.start == extent.first_data:
            # Rows with missing cells, and a header with few names, may precede the extent.
            while start and len(table[start - 1]) == len(table[start]):
                start -= 1
            start = max(start - 1, 0)
        elif start and table[start - 1][0].startswith("#"):
            start -= 1  # a header may be written as a comment
        start += _count_title_rows(table[start:], filled[start:], request)
    has_header = options.header
    if has_header is None:
        has_header = named == start or _is_header(table[start], table[start + 1 :])
    if request.formats and not has_header:
        # A row to be scored may be a label and missing cells, which looks just like a title.
        while (
            start and len(table[start - 1]) == len(table[start]) and table[start - 1][0][:1] != "#"
        ):
            start -= 1
    warnings = []
    if start:
        message = (
            f"Skipped {format_count(start, 'line')} above the table, beginning "
            f"{format_value(next(filter(None, table[0])))}. Set `skip_rows` if that is wrong."
        )
        warnings.append(create_warning("title_skipped", message))
    if has_header:
        names = _strip_comment_marker(table[start])
        if unit_count := count_unit_rows(names, table[start + 1 :], request):
            message = (
                f"Skipped {format_count(unit_count, 'row')} of units below the header, beginning "
                f"{format_list(table[start + 1])}. If the words mean missing, set `missing_values`."
            )
            warnings.append(create_warning("units_skipped", message))
        return Layout(names, filled[start + unit_count] + 1, warnings)
    # With no preamble, leading empty rows are data: skipping them would shift the rest.
    return Layout(None, filled[start] if start else 0, warnings)


def _strip_comment_marker(row: Row) -> Row:
    """NumPy writes its header as a comment."""
    first = row[0] if row[0].startswith("# of ") else row[0].removeprefix("# ")
    return [first, *row[1:]]


def _find_model_header(table: list[Row], request: ReadRequest) -> int | None:
    """The first row that has all of a model's column names."""
    expected = {normalize_label(format_.name) for format_ in request.formats}
    found = (
        i
        for i, row in enumerate(table)
        if expected <= set(map(normalize_label, _strip_comment_marker(row)))
    )
    return next(found, None) if expected else None


def _count_title_rows(table: list[Row], positions: list[int], request: ReadRequest) -> int:
    """The number of rows above the table."""
    sizes = [sum(map(bool, row)) for row in table]
    modal_width = Counter(reversed(sizes[len(sizes) // 2 :])).most_common(1)[0][0]
    for index, (row, below) in enumerate(pairwise(table)):
        if not any(map(is_word, row)):
            return index
        if sizes[index] >= modal_width and count_unit_rows(row, table[index + 1 :], request):
            return index
        follows_blank_row = positions[index + 1] > positions[index] + 1
        if not _is_title(row, below, table[index + 2 :], modal_width, follows_blank_row):
            return _skip_preamble(table, positions, index)
    return len(table) - 1


def _is_title(
    row: Row, below: Row, rest: list[Row], modal_width: int, follows_blank_row: bool
) -> bool:
    """A comment, or text that is narrower than `modal_width` or differs from the header below."""
    size, size_below = sum(map(bool, row)), sum(map(bool, below))
    header_below = _labels_value_columns(below, rest)
    if row[0].startswith("#") and row[0] != "#":
        return header_below or below[0].startswith("#") or size < modal_width
    if modal_width == 1:  # a typo in a single column's first number is not a header
        return header_below and (follows_blank_row or not any(map(str.isdigit, "".join(below))))
    if size == 1:  # unless it is a header with no name over the row numbers
        return header_below or modal_width > 2 or bool(row[0])
    is_dissimilar = follows_blank_row or any(map(is_value, row))
    if 2 * size <= modal_width and (is_dissimilar or size_below < modal_width):
        return True
    return header_below and (is_dissimilar or size != size_below) and size_below >= modal_width - 1


def _skip_preamble(table: list[Row], positions: list[int], start: int) -> int:
    """Lines such as "Station,12" are as wide as a table. An empty line and a header end them."""
    for index in range(start + 1, min(len(table) - 1, _MAX_PREAMBLE_ROWS)):
        row, rest = table[index], table[index + 1 :]
        if positions[index] > positions[index - 1] + 1 and _labels_value_columns(row, rest):
            above = table[start:index]
            no_data = all(any(map(is_word, _get_value_column_cells(line, rest))) for line in above)
            is_table = (
                len(above) > 3
                and _labels_value_columns(above[0], above[1:])
                and (all(map(count_values, above[1:])))
            )
            return index if no_data and not is_table and row not in above else start
    return start


def _get_value_column_cells(row: Row, rest: list[Row]) -> Row:
    """The row's cells in the columns that hold numbers or dates further down."""
    cells = []
    for column, cell in enumerate(row[:_SAMPLE_COLUMNS]):
        below = [r[column] for r in rest[:_SAMPLE_ROWS] if column < len(r)]
        values = sum(map(is_value, below))
        if values and values >= sum(map(is_word, below)):
            cells.append(cell)
    return cells


def _labels_value_columns(row: Row, rest: list[Row]) -> bool:
    cells = [cell for cell in _get_value_column_cells(row, rest) if cell]
    return bool(cells) and all(map(is_word, cells))


def _is_header(row: Row, rest: list[Row]) -> bool:
    cells = _get_value_column_cells(row, rest)
    values = [cell for cell in cells if is_value(cell)]
    words = sum(map(is_word, cells))
    if not values and not words:
        # In columns of labels, a header is a row whose cells do not recur.
        seen = {(column, cell.casefold()) for r in rest for column, cell in enumerate(r) if cell}
        repeats = sum((column, cell.casefold()) in seen for column, cell in enumerate(row))
        is_repeated = 2 * repeats > len(row)
        return not is_repeated and not any(map(is_value, row)) and any(map(is_word, row))
    numbers = [int(cell) for cell in values if cell.isdecimal()]
    if words > len(values) or (
        words == len(values) and all(n in _YEARS for n in numbers) and numbers
    ):
        return True
    rising = len(numbers) == len(values) > 1 and all(a < b for a, b in pairwise(numbers))
    if rising and (words or _are_labels(numbers, row, rest)):
        return True
    if words:
        raise InvalidInput(
            "ambiguous_header",
            f"The first row, {format_list(row)}, has both numbers and words above columns of "
            "numbers. Send the file with `header=true` if it names the columns, or else "
            "`header=false`.",
        )
    return False


def _are_labels(numbers: list[int], row: Row, rest: list[Row]) -> bool:
    """Years, or pandas' 0, 1, 2, above numbers of another kind."""
    below = [cell for r in rest for cell in r if is_number(cell)]
    if all(number in _YEARS for number in numbers) and numbers[-1] - numbers[0] < 6 * len(numbers):
        return not any(cell.isdecimal() and int(cell) in _YEARS for cell in below)
    counting = numbers == list(range(len(numbers))) and len(row) > 2
    return counting and 2 * sum(cell.lstrip("-").isdecimal() for cell in below) <= len(below)
