"""A request's body, as granian's threads deliver it."""

import asyncio
import threading
from collections.abc import Callable
from time import monotonic

from regfit_service.gateway.connection import Cancel, Connection, Message

_CHECK_INTERVAL_S = 0.5

# When each pending read began. The thread that pops a stream is the one that continues with it.
type PendingReads = dict[BodyStream, float]


def abort_stalled_reads(pending_reads: PendingReads, timeout_s: float) -> None:
    """Reschedules itself. A timer for each read would cost a tenth of the time to score a row."""
    loop = asyncio.get_event_loop()
    loop.call_later(_CHECK_INTERVAL_S, abort_stalled_reads, pending_reads, timeout_s)
    for stream, started_at in pending_reads.copy().items():
        if monotonic() - started_at > timeout_s:
            stream.abort()


class BodyStream:
    """The `wsgi.input`. `read` blocks until `has_ended`, so it must not run on the event loop."""

    _received_bytes = 0
    _is_aborted = False

    def __init__(self, connection: Connection, length: int | None, pending: PendingReads) -> None:
        self.length = length
        self.has_ended = length == 0
        self.buffer = b""
        self._connection = connection
        self._pending_reads = pending

    def prefetch(self, size: int, callback: Callable[[], object]) -> None:
        """Runs `callback` on any thread, once `size` bytes are buffered or no more will arrive."""
        self._chunks = [self.buffer] if self.buffer else []
        self._target_bytes = self._received_bytes + size - len(self.buffer)
        self._callback = callback
        self._abort_handles: list[Cancel] = []
        self._request_chunk()

    def read(self, size: int) -> bytes:
        if len(self.buffer) < size and not (self.has_ended or self._is_aborted):
            is_buffered = threading.Event()
            self.prefetch(size, is_buffered.set)
            is_buffered.wait()
        if self._is_aborted:
            raise ConnectionAbortedError
        chunk, self.buffer = self.buffer[:size], self.buffer[size:]
        return chunk

    def abort(self) -> None:
        if self._pending_reads.pop(self, None):
            # granian keeps the connection open for as long as anything could read from it.
            for abort_read in self._abort_handles:
                abort_read()
            self._is_aborted = True
            self._finish_prefetch()

    def _request_chunk(self) -> None:
        self._pending_reads[self] = monotonic()
        if cancel := self._connection.receive(self._append_chunk):
            self._abort_handles.append(cancel)

    def _append_chunk(self, message: Message) -> None:
        if message["type"] == "http.disconnect":
            self.abort()
        elif self._pending_reads.pop(self, None):
            chunk, is_last = message["body"], not message["more_body"]
            self._chunks.append(chunk)
            self._received_bytes += len(chunk)
            self.has_ended = is_last or self._received_bytes == self.length
            if self.has_ended or self._received_bytes >= self._target_bytes:
                self._finish_prefetch()
            else:
                self._request_chunk()

    def _finish_prefetch(self) -> None:
        self.buffer, callback = b"".join(self._chunks), self._callback
        # `callback` may refer to this stream, and the cycle would keep the body in memory.
        del self._chunks, self._callback
        callback()
