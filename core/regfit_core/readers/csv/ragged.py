"""Lines with more or fewer cells than the table has columns."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput
from regfit_core.limits import MIB
from regfit_core.readers.common.raw_table import RawTable, ReadRequest
from regfit_core.readers.csv.dialect import SPACE
from regfit_core.readers.layout.sections import find_notes_start
from regfit_core.tables.message_format import format_count
from regfit_core.tables.table import normalize_label
from regfit_core.warning_records import create_warning


def count_byte(data: bytes, byte: bytes) -> int:
    """Several times faster than bytes.count."""
    array = np.frombuffer(data, np.uint8)
    blocks = (array[start : start + MIB] for start in range(0, len(array), MIB))
    return sum(int(np.count_nonzero(block == ord(byte))) for block in blocks)


def build_long_row_error(line: int, cells: int, width: int) -> InvalidInput:
    return InvalidInput(
        "ragged_rows",
        f"Line {line} has {cells} cells, but the table has {format_count(width, 'column')}. "
        "Put quotes around a cell that holds the separator, or set `separator`, `quote`, "
        "`skip_rows` or `max_rows`.",
    )


def check_short_rows(
    blocks: Iterable[bytes], separator: str, raw: RawTable, request: ReadRequest
) -> None:
    """polars fills a short line with nulls and says nothing, so count the separators."""
    widths = [_count_cells(block, separator, request.quote, len(raw.columns)) for block in blocks]
    report_short_rows(np.concatenate(widths)[: raw.row_count], raw, request)


def _count_cells(block: bytes, separator: str, quote: str | None, width: int) -> NDArray[np.int32]:
    """In each row of `block`. A blank row counts as `width`."""
    array = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(array == ord(quote or "\0"))

    def find_unquoted(char: str) -> NDArray[np.intp]:
        found = np.flatnonzero(array == ord(char))
        return found[np.searchsorted(quotes, found) % 2 == 0] if len(quotes) else found

    ends = find_unquoted("\n")
    if not len(ends) or ends[-1] < len(array) - 1:
        ends = np.append(ends, len(array))
    widths = np.diff(np.searchsorted(find_unquoted(separator), ends), prepend=0) + 1
    starts = np.append(0, ends[:-1] + 1)
    for row in np.flatnonzero(widths < width).tolist():
        if not block[starts[row] : ends[row]].strip(b" \r" + separator.encode()):
            widths[row] = width
    return widths.astype(np.int32)


def report_short_rows(widths: NDArray[np.integer], raw: RawTable, request: ReadRequest) -> None:
    """Warns, because some programs omit a line's trailing empty cells.

    Raises if the text is aligned, which hides which cell is absent, or if a model needs that cell.
    """
    width = len(raw.columns)
    names = raw.names or ["?"] * width
    named = max(index + 1 for index, name in enumerate(names) if name)
    widths = widths[: find_notes_start(raw, request)]
    short = np.flatnonzero(widths < named)
    if not len(short):
        return
    expected = {normalize_label(format_.name) for format_ in request.formats}
    needed = max(
        (i + 1 for i, name in enumerate(names) if normalize_label(name) in expected), default=0
    )
    if raw.separator == SPACE or (expected and not raw.names):
        needed = named
    if len(incomplete := np.flatnonzero(widths < needed)):
        row = int(incomplete[0])
        raise InvalidInput(
            "ragged_rows",
            f"The table has {width} columns, but {raw.format_row(row)} has "
            f"{format_count(int(widths[row]), 'cell')}. Write NA for each missing cell.",
        )
    message = (
        f"The last cells are absent in {format_count(len(short), 'row')}, first in "
        f"{raw.format_row(int(short[0]))}. They were read as missing."
    )
    raw.warnings.append(create_warning("short_rows", message))
