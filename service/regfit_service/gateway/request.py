"""A request as granian delivers it, and its WSGI environment."""

import sys
from collections.abc import Callable
from time import perf_counter
from wsgiref.types import WSGIEnvironment

from regfit_service.gateway.body_stream import BodyStream, PendingReads
from regfit_service.gateway.connection import Cancel, Connection, Message


class GatewayRequest:
    """Header names are in lower case."""

    def __init__(self, connection: Connection, scope: Message, pending_reads: PendingReads) -> None:
        self.started_at = perf_counter()
        self.connection = connection
        self._scope = scope
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        # WSGI represents bytes as Latin-1.
        self.query: str = scope["query_string"].decode("latin-1")
        lines = [(name.decode(), value.decode("latin-1")) for name, value in scope["headers"]]
        headers: dict[str, str] = dict(lines)
        self.headers = headers if len(headers) == len(lines) else _join_repeated_headers(lines)
        length = None if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        self.body = BodyStream(connection, length, pending_reads)

    def build_environ(self) -> WSGIEnvironment:
        # A name with an underscore could impersonate the header that has a hyphen there.
        headers = {_get_environ_key(k): v for k, v in self.headers.items() if "_" not in k}
        return headers | {
            "REQUEST_METHOD": self.method,
            "PATH_INFO": self.path.encode().decode("latin-1"),
            "QUERY_STRING": self.query,
            "REMOTE_ADDR": self._scope["client"][0],
            "wsgi.url_scheme": self._scope["scheme"],
            "wsgi.errors": sys.stderr,
            "wsgi.input": self.body,
            "wsgi.input_terminated": True,
            "regfit.watch_disconnect": self._watch_disconnect,
        }

    def _watch_disconnect(self, callback: Callable[[], None]) -> Cancel:
        """The watch ends with the request, so there is nothing to cancel."""
        self.connection.watch_disconnect(callback)
        return lambda: None


def _join_repeated_headers(lines: list[tuple[str, str]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in lines:
        separator = "; " if name == "cookie" else ","
        headers[name] = f"{headers[name]}{separator}{value}" if name in headers else value
    return headers


def _get_environ_key(header: str) -> str:
    name = header.upper().replace("-", "_")
    return name if header in ("content-type", "content-length") else f"HTTP_{name}"
