"""Reads a request's body once, within its size limit, whatever its Content-Type claims."""

import errno
import re
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal, cast

from flask import request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge
from werkzeug.formparser import MultiPartParser

from regfit_core.errors import InvalidInput, Malformed, StoreFull, TooLarge
from regfit_core.limits import MIB, Limits, get_setting_name
from regfit_core.readers.common.signatures import BINARY
from regfit_core.readers.isolation import MEMORY_PER_INPUT_BYTE, admission_hook
from regfit_core.resources import measure_usable_disk_bytes
from regfit_service.middleware.concurrency_limits import BodyLimit
from regfit_service.middleware.content_encoding import DecodedStream, is_encoded
from regfit_service.middleware.memory_budget import Reservation

_CHUNK_BYTES = 2 * MIB
_MAX_IN_MEMORY_BYTES = 32 * MIB
# An object, except a table in pandas' "split" or "table" orientation, whatever its first key.
_JSON_OBJECT = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{(?!\s*"(?:(?:columns|index|schema)"|data".*"(?:columns|schema)")'
    rb"\s*:\s*[\[{])",
    re.DOTALL,
)
# Text without a line end, except JSON and markup, which need none.
_SINGLE_LINE = re.compile(rb"(?!(?:\xef\xbb\xbf)?\s*(?:[\[{]|<.*>\s*\Z))[^\r\n\0]+")
# Only JSON Lines has two objects with no comma between them.
_RECORD_BOUNDARY = re.compile(rb"\}\s*\n\s*\{")
_MAX_RECORD_BYTES = MIB
_FILE_TYPES = ("multipart/form-data", "application/x-ndjson", "application/jsonl")

type SizeLimit = Literal["json_bytes", "upload_bytes"]


def get_small_body_bytes(limits: Limits) -> int:
    """A body up to this size stays in memory and needs no concurrency slot."""
    return min(_CHUNK_BYTES, limits.json_bytes, limits.upload_bytes)


def is_json_request(content_type: str, head: bytes) -> bool:
    """Distinguishes a JSON request from a table file. curl -d labels both as a form."""
    if content_type.startswith(_FILE_TYPES) or (head and not _JSON_OBJECT.match(head)):
        return False
    line_end = head.find(b"\n", 0, _MAX_RECORD_BYTES)
    return line_end < 0 or not _RECORD_BOUNDARY.search(head, max(line_end - 8, 0), line_end + 16)


def _build_disk_full_error() -> StoreFull:
    return StoreFull("disk_full", "The server's TMPDIR is too full for this file.")


class RequestBody:
    """Holds its concurrency slot, its temporary file and its memory reservation until `close`."""

    def __init__(
        self, limits: Limits, concurrency_limit: BodyLimit, reservation: Reservation
    ) -> None:
        self._stream: IO[bytes] | DecodedStream = request.stream
        self._length = request.content_length
        if is_encoded(request.content_encoding):
            self._stream, self._length = (
                DecodedStream(request.stream, request.content_encoding),
                None,
            )
        self._limits = limits
        self._concurrency_limit = concurrency_limit
        self._size_limit: SizeLimit = "upload_bytes"
        self._is_multipart = request.mimetype == "multipart/form-data"
        self._received_bytes = 0
        self._has_ended = False
        self._buffer = b""
        self._resources = ExitStack()
        self.reservation = reservation
        self._resources.callback(admission_hook.reset, admission_hook.set(reservation.reserve))
        self.file_name: str | None = None

    def close(self) -> None:
        self._buffer = b""
        self._resources.close()
        self.reservation.release()

    def detach_reservation(self) -> Reservation:
        """For a streamed response, which outlives the request and must release it."""
        reservation, self.reservation = self.reservation, Reservation(self.reservation.budget)
        return reservation

    def is_json_request(self) -> bool:
        if request.mimetype == "application/json":
            self._size_limit = "json_bytes"
        return is_json_request(request.content_type or "", self._peek())

    def read_bytes(self, size_limit: SizeLimit = "json_bytes") -> bytes:
        self._size_limit = size_limit
        self._peek()
        path = None if self._has_ended else self._spool(is_multipart=False)
        self.reservation.reserve(MEMORY_PER_INPUT_BYTE * self._received_bytes)
        if path:
            self._buffer = path.read_bytes()
        return self._buffer

    def read_file(self) -> bytes | Path:
        head = self._peek()
        is_complete = self._has_ended and not self._is_multipart
        return head if is_complete else self._spool(self._is_multipart)

    def read_training_file(self) -> bytes | Path:
        if request.mimetype == "application/x-www-form-urlencoded":
            head = self._peek()
            if not head.startswith(BINARY) and _SINGLE_LINE.fullmatch(head):
                raise InvalidInput(
                    "no_line_ends",
                    "The file arrived as one line. curl -d strips line ends: "
                    "use --data-binary @FILE.",
                )
        return self.read_file()

    def read(self, _size: int = -1) -> bytes:
        """The next chunk to spool, of any size, or b"" at the end."""
        chunk, self._buffer = self._buffer, b""
        chunk = chunk or self._receive(_CHUNK_BYTES)
        # TMPDIR may be on Redis's disk, and Redis exits if that is full even briefly.
        pending_bytes = len(chunk) + max((self._length or 0) - self._received_bytes, 0)
        if pending_bytes > measure_usable_disk_bytes(tempfile.gettempdir(), 0.5) and chunk:
            raise _build_disk_full_error()
        return chunk

    def _peek(self) -> bytes:
        """The start of the body, or all of it. The first call admits a large body."""
        length, small_bytes = self._length or 0, get_small_body_bytes(self._limits)
        self._check_size(length or self._received_bytes)
        if self._received_bytes:
            return self._buffer
        if length <= small_bytes:
            self._buffer = self._receive(length or small_bytes)
        if not self._has_ended:
            hold, limit = self._resources.enter_context, self._concurrency_limit
            hold(limit.acquire_slot())
            fits_memory = 0 < length <= _MAX_IN_MEMORY_BYTES and not self._is_multipart
            if fits_memory and hold(limit.in_memory.acquire_slot(is_required=False)):
                self._buffer = self._receive(length)
            else:
                self._buffer = self.read()
        return self._buffer

    def _receive(self, size: int) -> bytes:
        """Fewer than `size` bytes only at the end."""
        chunks, length = [], self._length
        with suppress(OSError, ClientDisconnected):
            while size and not self._has_ended:
                chunks.append(chunk := self._stream.read(size))
                size -= len(chunk)
                self._received_bytes += len(chunk)
                self._has_ended = not chunk or self._received_bytes == length
            if not self._has_ended or length in (None, self._received_bytes):
                self._check_size(self._received_bytes)
                return b"".join(chunks)
        raise Malformed("incomplete_body", "The body was truncated or timed out. Send it again.")

    def _check_size(self, size: int) -> None:
        if size > (max_size := getattr(self._limits, self._size_limit)):
            remedy = "Upload the data as a file" if self._size_limit == "json_bytes" else "Split it"
            raise TooLarge(
                "body_too_large",
                f"The body is over the limit of {max_size:,} bytes. "
                f"{remedy}, or raise {get_setting_name(self._size_limit)}.",
            )

    def _spool(self, is_multipart: bool) -> Path:
        hold = self._resources.enter_context
        try:
            path = Path(hold(tempfile.NamedTemporaryFile(prefix="regfit-")).name)  # noqa: SIM115
            # Append mode, because ext4 flushes a truncated file to disk when it is closed.
            with path.open("ab") as file:
                if is_multipart:
                    self._copy_file_part(file)
                else:
                    file.writelines(iter(self.read, b""))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise _build_disk_full_error() from None
        return path

    def _copy_file_part(self, destination: IO[bytes]) -> None:
        boundary = request.mimetype_params.get("boundary", "").encode()
        parser = MultiPartParser(
            lambda *_, **__: destination, max_form_memory_size=2 * _CHUNK_BYTES, max_form_parts=1
        )
        try:
            _, files = parser.parse(cast(IO[bytes], self), boundary, None)
        except RequestEntityTooLarge:
            files = None
        except ValueError:
            raise Malformed(
                "invalid_multipart", "The multipart body is malformed or truncated. Send it again."
            ) from None
        if not files:
            raise InvalidInput(
                "invalid_multipart",
                "Send exactly one part, a file, as curl -F file=@data.csv does. "
                "Options go in the query string.",
            )
        self.file_name = next(iter(files.values())).filename or None
