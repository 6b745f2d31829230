"""Buffers small bodies without a thread, then calls the Flask application on a thread pool."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import structlog
from flask import Flask
from granian.asgi.impl import AsyncIOASGIApp
from werkzeug.test import run_wsgi_app
from werkzeug.wsgi import ClosingIterator

from regfit_service.gateway.body_stream import PendingReads, abort_stalled_reads
from regfit_service.gateway.connection import Connection, Message
from regfit_service.gateway.request import GatewayRequest
from regfit_service.middleware.authorization import is_api_path
from regfit_service.middleware.body import get_small_body_bytes
from regfit_service.middleware.concurrency_limits import MAX_THREADS
from regfit_service.middleware.context import EXTENSION_NAME, AppContext


class WsgiGateway:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self.context: AppContext = app.extensions[EXTENSION_NAME]
        self.small_body_bytes = get_small_body_bytes(self.context.limits)
        self._pending_reads: PendingReads = {}
        self._threads = ThreadPoolExecutor(MAX_THREADS)
        self.loop = asyncio.get_event_loop()
        self.loop.call_soon(self._handle_loop_start)
        # granian would start a task that then awaits the body: two thread switches, which cost
        # as much as scoring a row. This replaces an internal, so its minor version is pinned.
        AsyncIOASGIApp.on_request = staticmethod(self._accept_request)  # type: ignore[assignment]

    def _handle_loop_start(self) -> None:
        abort_stalled_reads(self._pending_reads, self.context.limits.silence_s)
        # granian's handlers still run, because its event loop receives signals through a pipe.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: self.context.shutdown_requested.set())

    def call_app(self, request: GatewayRequest) -> None:
        self._threads.submit(self._run_app, request)

    def handle_prefetched(self, request: GatewayRequest) -> None:
        """Receives an authorized request after `prefetch`, on any thread. It must not block."""
        self.call_app(request)

    def _accept_request(self, protocol: Any, scope: Message) -> None:
        """Runs on granian's only Python thread, so it must not block."""
        request = GatewayRequest(Connection(protocol), scope, self._pending_reads)
        body, size = request.body, self.small_body_bytes
        if not body.has_ended and (body.length or 0) <= size and self._may_prefetch(request):
            body.prefetch(size, partial(self.handle_prefetched, request))
        else:
            self.call_app(request)

    def _may_prefetch(self, request: GatewayRequest) -> bool:
        """An unauthorized request gets no buffer. Flask repeats the check and reports the error."""
        check, headers = self.context.access_policy.check_request, request.headers
        try:
            check(request.method, request.path, headers)
            # If the peer is a trusted proxy, this is the host that Flask checks.
            if host := headers.get("x-forwarded-host"):
                check(request.method, request.path, headers | {"host": host})
        except Exception:
            return False
        return is_api_path(request.path)

    def _run_app(self, request: GatewayRequest) -> None:
        try:
            chunks, status_line, headers = run_wsgi_app(self._app, request.build_environ())
            with closing(ClosingIterator(chunks)):
                status = int(status_line[:3])
                if status >= 400 and not request.body.has_ended:
                    headers["Connection"] = "close"
                # granian sends a whole body faster than chunks.
                if "Content-Length" in headers or status != 200:
                    request.connection.send_response(status, headers, b"".join(chunks))
                else:
                    timeout_s = self.context.limits.silence_s
                    request.connection.stream_response(status, headers, chunks, timeout_s)
        except Exception:
            structlog.get_logger().exception("sending the response failed")
        finally:
            request.connection.close()
