"""Reads delimited text. A sample determines the layout, and polars parses the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO

import numpy as np
import polars as pl

from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.numbers import detect_decimal_mark
from regfit_core.parsing.tokens.token_types import is_word
from regfit_core.readers.common.raw_table import RawTable, ReadRequest, build_no_rows_error
from regfit_core.readers.csv.dialect import SPACE, find_separator, split_rows
from regfit_core.readers.csv.fixed_width import convert_to_tabs
from regfit_core.readers.csv.quoting import check_multiline_cells
from regfit_core.readers.csv.ragged import (
    build_long_row_error,
    check_short_rows,
    count_byte,
    report_short_rows,
)
from regfit_core.readers.csv.row_names import drop_resampled_row_names, has_row_names
from regfit_core.readers.csv.sample import (
    MIN_SAMPLE_LINES,
    SAMPLE_BYTES,
    SAMPLE_LINES,
    take_sample,
)
from regfit_core.readers.csv.spill import iterate_blocks, spill_text
from regfit_core.readers.layout.extent import Row
from regfit_core.readers.layout.header import find_layout
from regfit_core.readers.layout.sections import find_notes_start
from regfit_core.tables.message_format import format_count
from regfit_core.tables.size_limits import check_density, check_shape
from regfit_core.tables.table import normalize_label
from regfit_core.warning_records import create_warning

_SAMPLE_CELLS = 4_000
_MAX_LABEL_COUNT = 30
_COMMENT = re.compile(rb"\n#(?:[\s#]|[a-z]+\s)")
_BARE_CR = re.compile(rb"\r(?!\n)")
_PLAIN_NUMBER = re.compile(r"([+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?)?", re.ASCII)
_END = "\0"

type DeferredRead = Callable[[], RawTable]


def read_delimited(data: bytes, request: ReadRequest) -> RawTable | DeferredRead:
    """A DeferredRead holds no reference to large `data`, so the caller can free that first."""
    if b"\r" in data and _BARE_CR.search(data):
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    options, quote = request.options, request.quote
    lines = count_byte(data, b"\n")
    check_shape(min(lines, options.max_rows or lines), 1, request.limits)
    skipped = min(options.skip_rows or 0, lines + 1)
    data = data[_find_line_offset(data, skipped) :].removesuffix(b"\x1a")
    if not data:
        raise build_no_rows_error()
    sample = take_sample(data, request)
    written = separator = find_separator(sample.table_lines, request)
    if written == SPACE and any(map(str.strip, sample.table_lines)):
        min_width = min(len(line.split()) for line in sample.table_lines[-MIN_SAMPLE_LINES:])
        row_count = min(lines - skipped - SAMPLE_LINES, options.max_rows or lines)
        check_shape(row_count * min_width, 1, request.limits)
        offset = _find_line_offset(data, sample.preamble_line_count)
        table = convert_to_tabs(data[offset:], sample.table_lines, quote)
        data, separator = data[:offset].replace(b"\t", b" ") + table, "\t"

    head = [*islice(_iterate_lines(data), sample.line_count)]
    numbered = list(split_rows(head, separator, quote))
    layout = find_layout([row for _, row in numbered], request)
    sampled = [(line, row) for line, row in numbered[layout.body :] if any(row)]
    sampled = [each for each in sampled if not _is_comment(each[1], 0)] or sampled
    if not sampled:
        raise build_no_rows_error()
    start, names = numbered[layout.body][0], layout.names
    body = [row for _, row in sampled[: options.max_rows]]
    body_lines = [head[line] for line, _ in sampled[: options.max_rows]]
    if names and has_row_names(names, body, body_lines, separator, quote):
        names = ["", *names]
    width = len(names) if names else Counter(map(len, body)).most_common(1)[0][0]
    if options.max_rows:
        data = data[: _find_end(data, start, separator, names, width, request)]
        lines = skipped + count_byte(data, b"\n")
    check_shape(lines - skipped - start, width, request.limits)
    check_density((lines - skipped - start) * width, len(data))

    mark = options.decimal or detect_decimal_mark(islice(chain(*body), _SAMPLE_CELLS))
    raw = RawTable(names, [], False, written, mark, skipped + start + 1, warnings=layout.warnings)
    is_regular = len(numbered[layout.body][1]) == width and data[:1] != b"\n"
    if b"#" in data and not all(row[0].startswith("#") for row in body):
        is_regular = is_regular and not _COMMENT.search(
            data, max(_find_line_offset(data, start) - 1, 0)
        )
    is_whole_file = len(head) >= lines - skipped + (data[-1:] != b"\n")
    numeric = _find_numeric_columns(body, width, raw, request, is_whole_file)
    is_fully_sampled = is_whole_file and len(body) == len(head) - start and names == layout.names
    if is_fully_sampled and all(numeric) and all(len(row) == width and all(row) for row in body):
        # Starting polars' reader costs more than converting the sample.
        raw.columns = [pl.Series(list(map(float, cells))) for cells in zip(*body, strict=True)]
        return raw
    is_regular = is_regular and not _has_padded_quote(data, separator, quote)
    body_offset, blank_count = _find_line_offset(data, start), _count_trailing_blank_lines(data)
    body_line_count = lines - skipped - start + (data[-1:] != b"\n")
    file = spill_text(data)

    def parse_body() -> RawTable:
        with file:
            columns = (
                _parse_with_polars(file, body_offset, separator, quote, numeric)
                if is_regular
                else None
            )
            if columns:
                raw.columns = [*columns]
                if options.quote is None and raw.row_count < body_line_count:
                    check_multiline_cells(raw, separator)
            else:
                file.seek(body_offset)
                _parse_leniently(file.read(), separator, width, raw, request)
            if blank_count:
                row_count = max(raw.row_count - blank_count, 0)
                raw.columns = [column[:row_count] for column in raw.columns]
            if columns and width > 1 and columns[-1].head(raw.row_count).has_nulls():
                check_short_rows(iterate_blocks(file, body_offset, quote), separator, raw, request)
        if names != layout.names:
            drop_resampled_row_names(raw)
        return raw

    return parse_body


def _iterate_lines(data: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(data))


def _find_end(
    data: bytes, start: int, separator: str, names: Row | None, width: int, request: ReadRequest
) -> int:
    """The byte offset after `max_rows` rows of data, which begin at line `start`."""
    stream = io.BytesIO(data)
    stream.seek(_find_line_offset(data, start))
    row_count = 0
    for _, row in split_rows(map(bytes.decode, stream), separator, request.quote):
        is_data = request.every_row or width == 1 or (any(row) and row != names)
        row_count += is_data and not _is_comment(row, width)
        check_shape(row_count, width, request.limits)
        if row_count == request.options.max_rows:
            break
    return stream.tell()


def _is_comment(row: Row, width: int) -> bool:
    """A line that starts with `#` and cannot be a row of `width` cells."""
    if not row or not row[0].startswith("#") or not is_word(row[0]) or len(row) == width:
        return False
    return row[0][:2] in ("# ", "##") or (len(row) == 1 and not row[0][1:2].isdigit())


def _find_line_offset(data: bytes, line: int) -> int:
    position = 0
    for _ in range(line):
        position = data.find(b"\n", position) + 1
        if not position:
            return len(data)
    return position


def _find_numeric_columns(
    body: list[Row], width: int, raw: RawTable, request: ReadRequest, is_whole_file: bool
) -> list[bool]:
    """The columns that polars may parse as numbers: only where it cannot misread one."""
    point = raw.mark == "." or (raw.mark is None and raw.separator == ",")
    if request.options.column_types or not point:
        return [False] * width
    text_names = (*request.keep, *(each.name for each in request.formats if each.type != "number"))
    text_keys = set(map(normalize_label, text_names))
    keys = [normalize_label(name) for name in raw.names] if text_keys and raw.names else []
    if not text_keys <= set(keys):
        return [False] * width
    columns = ([row[index] for row in body if index < len(row)] for index in range(width))
    return [
        not (keys and keys[index] in text_keys)
        and any(cells)
        and all(map(_PLAIN_NUMBER.fullmatch, cells))
        and (bool(request.formats) or not _may_be_labels([*filter(None, cells)], is_whole_file))
        for index, cells in enumerate(columns)
    ]


def _may_be_labels(cells: list[str], is_whole_file: bool) -> bool:
    """Whether spelling may matter: fixed-width codes such as 02134, or 1.1 beside 1.10."""
    distinct = set(cells)
    if all(map(str.isdigit, distinct)):
        widths = set(map(len, distinct))
        return not is_whole_file and len(widths) == 1 and min(widths) >= 3
    if is_whole_file:
        return len(set(map(float, distinct))) < len(distinct)
    # The sample of a wide file has few rows, so labels must also repeat in it.
    is_repetitive = len(distinct) <= min(_MAX_LABEL_COUNT, 0.75 * len(cells))
    return is_repetitive and any("." in cell for cell in distinct)


def _has_padded_quote(data: bytes, separator: str, quote: str | None) -> bool:
    """polars takes a quote that follows padding for part of the cell."""
    head = data[:SAMPLE_BYTES]
    if not quote or f" {quote}".encode() not in head:
        return False
    escaped = re.escape(separator.encode()), re.escape(quote.encode())
    return re.search(rb"(?:^|[\n%b]) +%b" % escaped, head) is not None


def _parse_with_polars(
    file: BinaryIO, offset: int, separator: str, quote: str | None, numeric: list[bool]
) -> list[pl.Series] | None:
    """The columns of the rows from byte `offset` on. None if they are too irregular for polars."""
    for types in (numeric, [False] * len(numeric)) if any(numeric) else (numeric,):
        schema = {str(i): pl.Float64() if plain else pl.String() for i, plain in enumerate(types)}
        # polars takes the width from the first line, and skips blank lines before it.
        first_line = (
            separator.join(["1" if separator == "0" else "0"] * len(types)) + "\n"
        ).encode()
        with suppress(pl.exceptions.PolarsError):
            frames = [
                pl.read_csv(
                    first_line + block,
                    has_header=False,
                    separator=separator,
                    quote_char=quote,
                    schema=schema,
                ).slice(1)
                for block in iterate_blocks(file, offset, quote)
            ]
            return pl.concat(frames, rechunk=False).get_columns()
    return None


def _parse_leniently(
    data: bytes, separator: str, width: int, raw: RawTable, request: ReadRequest
) -> None:
    """Python's reader accepts stray quotes and padding, and reports the line of a bad row."""
    assert raw.first_line is not None
    ended = data if data.endswith(b"\n") else data + b"\n"
    lines = chain(_iterate_lines(ended), [_END])
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    offsets: list[int] = []
    widths = []
    comment_count, after_empty_row, overflow = 0, False, None
    for line, row in split_rows(lines, separator, request.quote):
        if row == [_END]:
            break
        if row and row[-1].endswith(_END):
            raise InvalidInput(
                "unclosed_quote",
                f"A quote in line {raw.first_line + line} is never closed. Close or remove it, or "
                "send the file with `quote=none`.",
            )
        if _is_comment(row, width):
            comment_count += 1
            continue
        after_empty_row = after_empty_row or not any(row)
        if any(row[width:]) and overflow is None:
            # After an empty row this may be a note or a second table, which is decided below.
            overflow = len(offsets), build_long_row_error(raw.first_line + line, len(row), width)
            if not after_empty_row:
                raise overflow[1]
        writer.writerow(row[:width] + [""] * (width - len(row)))
        offsets.append(line)
        widths.append(len(row) if any(row) else width)
    raw.offsets = np.array(offsets)
    schema = {str(index): pl.String() for index in range(width)}
    frame = pl.read_csv(out.getvalue().encode(), has_header=False, schema=schema)
    raw.columns = [*frame.get_columns()]
    if request.options.quote is None and line > len(offsets) + comment_count:
        check_multiline_cells(raw, separator)
    if overflow and overflow[0] < find_notes_start(raw, request):
        raise overflow[1]
    if comment_count:
        message = f"Skipped {format_count(comment_count, 'comment line')} below the header."
        raw.warnings.append(create_warning("comments_skipped", message))
    report_short_rows(np.array(widths), raw, request)


def _count_trailing_blank_lines(data: bytes) -> int:
    tail = data[-SAMPLE_BYTES:]
    blank = tail[len(tail.rstrip(b" \r\n")) :]
    return len(blank.splitlines()[1:])
