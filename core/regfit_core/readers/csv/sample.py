"""Takes the first lines of a text file, up to the end of its first table."""

import io
import re
from itertools import islice
from typing import NamedTuple

from regfit_core.errors import RegfitError
from regfit_core.limits import MIB
from regfit_core.parsing.tokens.token_types import is_value
from regfit_core.readers.common.raw_table import ReadRequest, build_unreadable_error
from regfit_core.readers.csv.dialect import (
    MAX_LINE_BYTES,
    SEPARATORS,
    SPACE,
    get_declared_separator,
    split_rows,
)
from regfit_core.readers.layout.extent import Extent, find_extent
from regfit_core.tables.size_limits import check_shape

SAMPLE_LINES = 200
SAMPLE_BYTES = 65_536
MIN_SAMPLE_LINES = 12
_MAX_PREAMBLE_LINES = 5_000


class Sample(NamedTuple):
    """`table_lines` omits the preamble, and has a placeholder for each multi-line cell."""

    line_count: int
    preamble_line_count: int
    table_lines: list[str]


def take_sample(data: bytes, request: ReadRequest) -> Sample:
    lines, ends = _read_records(data, SAMPLE_LINES, SAMPLE_BYTES, request)
    extent = _locate_table(lines, request)
    if ends[-1] >= MIN_SAMPLE_LINES and (extent is None or extent.start > MIN_SAMPLE_LINES):
        sampled_count = len(lines)
        lines, ends = _read_records(data, _MAX_PREAMBLE_LINES, MIB, request)
        extent = _locate_table(lines, request)
    else:
        sampled_count = SAMPLE_LINES
    if extent is None:
        start = next((index for index, line in enumerate(lines) if line[0] not in "#\r\n"), 0)
        values = (i for i, line in enumerate(lines[:SAMPLE_LINES]) if is_value(line.strip()))
        extent = Extent(start, next(values, len(lines)), start + sampled_count)
    start, first_data, end = extent
    end = min(end, first_data + min(request.options.max_rows or SAMPLE_LINES, SAMPLE_LINES))
    if start == first_data or lines[max(start - 1, 0)].startswith("#"):
        # The line above may be a header: a comment, or the name of a single column.
        start = next((index for index in range(start - 1, -1, -1) if lines[index].strip()), 0)
    return Sample(ends[min(end, len(lines))], ends[start], lines[start:end])


def _locate_table(lines: list[str], request: ReadRequest) -> Extent | None:
    """The extent under the separator that finds the earliest table, preferably with a header."""
    declared, text = get_declared_separator(request), "".join(lines)
    extents = []
    for separator in [declared] if declared else (*SEPARATORS, SPACE):
        if separator == request.quote or separator not in text:
            continue
        # An unclosed quote must not continue into the next line.
        groups = [[line] for line in lines] if request.quote and request.quote in text else [lines]
        rows = [row for group in groups for _, row in split_rows(group, separator, request.quote)]
        if extent := find_extent(rows, 0.5 if separator == SPACE else 0):
            has_header = extent.start < extent.first_data
            extents.append((separator == SPACE or not has_header, extent.first_data, extent))
            if has_header and extent.first_data == 1 and separator != SPACE:
                return extent
    return min(extents)[2] if extents else None


def _read_records(
    data: bytes, max_count: int, max_bytes: int, request: ReadRequest
) -> tuple[list[str], list[int]]:
    """The first records, and the number of lines before each of them and after the last."""
    lines = list(islice(io.BytesIO(data[:max_bytes]), max_count))
    is_complete = len(data) <= max_bytes or (len(lines) == max_count and lines[-1][-1:] == b"\n")
    if is_complete and lines and max(map(len, lines)) <= request.limits.columns:
        records = list(map(bytes.decode, lines))
        if not request.quote or request.quote not in "".join(records):
            return records, list(range(len(records) + 1))
    quote = re.escape((request.quote or "\0").encode())
    cell = rb"(?<![^,;|\s])%b(?:[^%b]++|%b%b)*+%b" % ((quote,) * 5)
    record_pattern = re.compile(rb"(?:[^\n%b]++|%b|%b)*+\n?" % (quote, cell, quote))
    records = []
    ends, position = [0], 0
    while position < len(data) and len(records) < max_count:
        if position > max_bytes and len(records) >= MIN_SAMPLE_LINES:
            break
        match = record_pattern.match(data, position, position + MAX_LINE_BYTES)
        assert match
        record, position = match[0], match.end()
        line_count = record.count(b"\n", 0, -1) + 1
        try:
            if line_count > 1 or len(record) > request.limits.columns:
                record = re.sub(cell, lambda m: b"text" if _is_long(m[0]) else m[0], record)
                _check_width(record, request)
            if len(match[0]) == MAX_LINE_BYTES:
                raise build_unreadable_error(
                    "a table", f"line {ends[-1] + 1} is over {MAX_LINE_BYTES:,} bytes"
                )
        except RegfitError:
            if len(records) >= (request.options.max_rows or SAMPLE_LINES):
                break
            raise
        records.append(record.decode())
        ends.append(ends[-1] + line_count)
    return records, ends


def _is_long(cell: bytes) -> bool:
    return b"\n" in cell or len(cell) > 1_000


def _check_width(line: bytes, request: ReadRequest) -> None:
    limits = request.limits
    separator_count = max(line.count(separator.encode()) for separator in SEPARATORS)
    # A cell of aligned text may have several words, hence the factor of 4.
    check_shape(1, separator_count or len(line.split(maxsplit=4 * limits.columns + 4)) // 4, limits)
