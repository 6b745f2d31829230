"""Decompression of gzip, zstd and zip within the size limits."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import replace
from typing import Any

from regfit_core.errors import InvalidInput
from regfit_core.limits import MIB, Limits
from regfit_core.readers.common.raw_table import ReadRequest, build_unreadable_error
from regfit_core.readers.common.signatures import GZIP, ZIP, ZSTD
from regfit_core.readers.unsupported import reject_zipped_document
from regfit_core.tables.message_format import format_list
from regfit_core.tables.size_limits import check_shape, check_unpacked_size

_MAX_BUFFERED_RATIO = 20
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_METADATA_MEMBER = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|Thumbs\.db$|$)")
_DOCUMENTATION_MEMBER = re.compile(
    r"(?i)(^|/)(readme[^/]*|licen[cs]e(\.txt)?)$|\.(md|pdf|names|html?|docx?|png|jpe?g)$"
)
_DECODE_ERRORS = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zlib.error, zstd.ZstdError, zipfile.BadZipFile),
)


def unpack_layer(data: bytes, request: ReadRequest) -> tuple[bytes, ReadRequest]:
    """Remove one layer of compression, if any. A `sheet` that selects a zip member is consumed."""
    try:
        if data.startswith(GZIP):
            # The trailer holds the size modulo 4 GiB, which is a lower bound.
            size = int.from_bytes(data[-4:], "little")
            data = _decompress(lambda: gzip.open(io.BytesIO(data)), len(data), size, request.limits)  # noqa: SIM115
        elif data.startswith(ZSTD):
            size = zstd.get_frame_info(data).decompressed_size or 0
            data = _decompress(lambda: zstd.open(io.BytesIO(data)), len(data), size, request.limits)
        elif data.startswith(ZIP):
            return _extract_table(data, request)
    except _DECODE_ERRORS as error:
        kind = "gzip" if data.startswith(GZIP) else "zstd" if data.startswith(ZSTD) else None
        raise build_unreadable_error(kind or "a zip archive, xlsx or ods", error) from None
    return data, request


def is_zipped_workbook(data: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            reject_zipped_document(archive)
            return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    except _DECODE_ERRORS as error:
        raise build_unreadable_error("a zip archive, xlsx or ods", error) from None


def _extract_table(data: bytes, request: ReadRequest) -> tuple[bytes, ReadRequest]:
    if is_zipped_workbook(data):
        return data, request
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not _METADATA_MEMBER.search(name)]
        if (selected := request.options.sheet) in names:
            names = [selected]
            request = replace(request, options=replace(request.options, sheet=None))
        names = [name for name in names if not _DOCUMENTATION_MEMBER.search(name)] or names
        if not names:
            raise ValueError("it contains no file")
        if len(names) > 1:
            raise InvalidInput(
                "ambiguous_archive",
                f"The zip archive contains {len(names):,} files: {format_list(names)}. "
                "Set `sheet` to the name of one, or send that file alone.",
            )
        member = archive.getinfo(names[0])
        # zipfile does not bound the output of one read for the other compression methods.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("its compression method is not Deflate")
        if member.flag_bits & 1:
            raise ValueError("it is password-protected")
        size, limits = member.file_size, request.limits
        check_unpacked_size(size, limits)
        return _decompress(lambda: archive.open(member), len(data), size, limits), request


def _decompress(
    open_stream: Callable[[], Any], compressed_size: int, declared_size: int, limits: Limits
) -> bytes:
    """A stream with an unusual compression ratio is measured first, without being stored."""

    def read_chunks() -> Iterator[bytes]:
        with open_stream() as file:
            while chunk := file.read(MIB):
                check_unpacked_size(file.tell(), limits)
                yield chunk

    out = io.BytesIO()
    for chunk in read_chunks():
        out.write(chunk)
        if out.tell() > _MAX_BUFFERED_RATIO * compressed_size + 16 * MIB:
            break
    else:
        return out.getvalue()
    out.close()
    check_unpacked_size(declared_size, limits)
    cells = 0
    for chunk in read_chunks():
        cells += chunk.count(b"\n") + max(chunk.count(mark) for mark in (b",", b";", b"\t"))
        check_shape(cells, 1, limits)
    out = io.BytesIO()
    out.writelines(read_chunks())
    return out.getvalue()
