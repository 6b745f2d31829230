"""A proxy to Redis that triggers a fault at an exact point in the request stream."""

import select
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class FaultProxy(socketserver.ThreadingTCPServer):
    """Forwards a free loopback port to Redis's socket, while its `with` block lasts."""

    daemon_threads = True

    def __init__(self, redis_socket: Path) -> None:
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.redis_socket = redis_socket
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.triggered = threading.Event()
        self.is_partitioned = False
        self._marker = b""
        self._skip = 0
        self._fault: Callable[[], object] | None = None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def arm(self, marker: bytes, fault: Callable[[], object], skip: int = 0) -> None:
        """Once `marker` has passed `skip` times, the next one runs `fault` and is dropped."""
        self._marker, self._skip, self._fault = marker, skip, fault
        self.triggered.clear()

    def check_trigger(self, sent: bytes) -> bool:
        if self._fault is None or self._marker not in sent:
            return False
        self._skip -= 1
        if self._skip >= 0:
            return False
        fault, self._fault = self._fault, None
        fault()
        self.triggered.set()
        return True


class _ProxyHandler(socketserver.BaseRequestHandler):
    server: FaultProxy

    def handle(self) -> None:
        with socket.socket(socket.AF_UNIX) as redis, suppress(OSError):
            redis.connect(str(self.server.redis_socket))
            while True:
                for source in select.select([self.request, redis], [], [])[0]:
                    data = source.recv(2**16)
                    if self.server.is_partitioned:
                        return
                    if not data or (source is self.request and self.server.check_trigger(data)):
                        return
                    (redis if source is self.request else self.request).sendall(data)
