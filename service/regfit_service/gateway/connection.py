"""One request's ASGI channel, through granian's callbacks, which need no task and no event loop.

RSGI has public callbacks, but it drops each header that is not ASCII, such as a browser's cookies.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

type Headers = Iterable[tuple[str, str]]
type Message = dict[str, Any]
type Cancel = Callable[[], None]

# The timeout applies to each write, and granian buffers a few of them.
_WRITE_BYTES = 2**18


class Connection:
    """`receive` passes the next message to its callback, and returns a Cancel if it must wait."""

    def __init__(self, protocol: Any) -> None:
        self.receive: Callable[[Callable[[Message], None]], Cancel | None] = protocol._receive_cb
        self.close: Callable[[], None] = protocol._close
        self._send: Callable[[Message, Callable[[], None]], Cancel | None] = protocol._send_cb

    def send_response(self, status: int, headers: Headers, body: bytes) -> None:
        self._start_response(status, headers)
        self._send({"type": "http.response.body", "body": body}, _ignore_completion)

    def stream_response(
        self, status: int, headers: Headers, chunks: Iterable[bytes], timeout_s: float
    ) -> None:
        """Blocks while the client is not reading. `close` aborts a body that has not ended."""
        self._start_response(status, headers)
        is_disconnected = threading.Event()
        self.watch_disconnect(is_disconnected.set)
        for chunk in chunks:
            for start in range(0, len(chunk), _WRITE_BYTES):
                is_written = self._write_body(chunk[start : start + _WRITE_BYTES], timeout_s)
                if not is_written or is_disconnected.is_set():
                    return
        self._write_body(b"", timeout_s)

    def watch_disconnect(self, callback: Callable[[], None]) -> None:
        """Discards the rest of the request's body. `callback` runs on any thread."""

        def handle_message(message: Message) -> None:
            if message["type"] == "http.disconnect":
                callback()
            else:
                self.receive(handle_message)

        self.receive(handle_message)

    def _start_response(self, status: int, headers: Headers) -> None:
        lines = [(name.encode(), value.encode()) for name, value in headers]
        message = {"type": "http.response.start", "status": status, "headers": lines}
        self._send(message, _ignore_completion)

    def _write_body(self, data: bytes, timeout_s: float) -> bool:
        """Empty `data` ends the body. Returns False on a timeout."""
        is_written = threading.Event()
        message = {"type": "http.response.body", "body": data, "more_body": bool(data)}
        if (cancel := self._send(message, is_written.set)) and not is_written.wait(timeout_s):
            cancel()
            return False
        return True


def _ignore_completion() -> None:
    pass
