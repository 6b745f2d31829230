"""Decodes a request body's Content-Encoding as it is read."""

import zlib
from typing import IO

from werkzeug.exceptions import UnsupportedMediaType

from regfit_core.errors import Malformed

_ENCODINGS = ("gzip", "x-gzip", "deflate")
# Accepts a gzip header or a zlib header.
_WINDOW_BITS = 32 + zlib.MAX_WBITS
_READ_BYTES = 2**16


def is_encoded(header: str | None) -> bool:
    return header is not None and header.strip().lower() not in ("", "identity")


class DecodedStream:
    """Each read returns at most `size` bytes, so the caller can stop a body that expands."""

    def __init__(self, source: IO[bytes], encoding: str) -> None:
        if encoding.strip().lower() not in _ENCODINGS:
            raise UnsupportedMediaType(
                f"Content-Encoding is {encoding[:80]!r}. Use gzip or deflate, or omit the header."
            )
        self._source = source
        self._decoder = zlib.decompressobj(_WINDOW_BITS)

    def read(self, size: int) -> bytes:
        try:
            while True:
                pending = self._decoder.unused_data or self._decoder.unconsumed_tail
                data = pending or self._source.read(_READ_BYTES)
                if self._decoder.eof:
                    if not data:
                        return b""
                    # gzip allows several members.
                    self._decoder = zlib.decompressobj(_WINDOW_BITS)
                if chunk := self._decoder.decompress(data, size):
                    return chunk
                if not (data or self._decoder.eof):
                    raise zlib.error("it is truncated")
        except zlib.error as error:
            message = f"The body does not match its Content-Encoding: {error}."
            raise Malformed("invalid_encoding", message) from None
