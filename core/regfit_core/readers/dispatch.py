"""Detects a file's format from its content, and calls the reader of that format."""

from pathlib import Path

from regfit_core.errors import InvalidInput
from regfit_core.readers.columnar import read_arrow, read_parquet
from regfit_core.readers.common.raw_table import RawTable, ReadRequest, build_no_rows_error
from regfit_core.readers.common.signatures import ARROW, COMPRESSED, PARQUET, XLS, ZIP
from regfit_core.readers.common.source import Source, get_size, read_head
from regfit_core.readers.compression import is_zipped_workbook, unpack_layer
from regfit_core.readers.csv.reader import DeferredRead, read_delimited
from regfit_core.readers.encoding import decode_text
from regfit_core.readers.json_reader import find_json, read_json
from regfit_core.readers.layout.row_filters import filter_rows
from regfit_core.readers.unsupported import reject_binary_format, reject_text_format
from regfit_core.readers.workbook.reader import read_workbook
from regfit_core.tables.size_limits import check_shape, check_unpacked_size

_MAX_COMPRESSION_LAYERS = 2
_SIGNATURE_BYTES = 16


def read_raw_table(source: bytes | Path, request: ReadRequest) -> RawTable:
    limits = request.limits
    if (request.options.skip_rows or 0) < 0:
        raise InvalidInput("invalid_option", "`skip_rows` cannot be negative.")
    check_unpacked_size(get_size(source), limits)
    raw, request = _read_format(source, request)
    if callable(raw):
        raw = raw()
    check_shape(raw.row_count, len(raw.columns), limits)
    if raw.row_count:
        filter_rows(raw, request)
    if not raw.row_count:
        raise build_no_rows_error()
    return raw


def _read_format(
    source: Source, request: ReadRequest
) -> tuple[RawTable | DeferredRead, ReadRequest]:
    """The file's bytes are freed on return, before a DeferredRead runs."""
    if not read_head(source, _SIGNATURE_BYTES).startswith((PARQUET, *ARROW)):
        source = source.read_bytes() if isinstance(source, Path) else source
        for _ in range(_MAX_COMPRESSION_LAYERS):
            source, request = unpack_layer(source, request)
    head = read_head(source, _SIGNATURE_BYTES)
    if head.startswith(PARQUET):
        return read_parquet(source, request), request
    if head.startswith(ARROW):
        return read_arrow(source, request), request
    assert isinstance(source, bytes)
    return _read_workbook_or_text(source, request), request


def _read_workbook_or_text(data: bytes, request: ReadRequest) -> RawTable | DeferredRead:
    if data.startswith(XLS) or (data.startswith(ZIP) and is_zipped_workbook(data)):
        return read_workbook(data, request)
    if data.startswith(COMPRESSED):
        message = f"The file is compressed more than {_MAX_COMPRESSION_LAYERS} times. Unpack it."
        raise InvalidInput("unreadable_file", message)
    reject_binary_format(data)
    trained = next((each.encoding for each in request.formats if each.encoding), None)
    text, encoding, warnings = decode_text(data, request.options.encoding, trained)
    reject_text_format(text, request.options.separator)
    text = _remove_closing_fence(text)
    document = find_json(text)
    pending = read_json(document, request) if document else read_delimited(text, request)

    def finish_read() -> RawTable:
        raw = pending() if callable(pending) else pending
        raw.encoding = encoding
        raw.warnings += warnings
        return raw

    return finish_read


def _remove_closing_fence(text: bytes) -> bytes:
    """For a Markdown code block. Its opening line is skipped like a title or a comment."""
    return text.rstrip().removesuffix(b"```") if text.startswith(b"```") else text
