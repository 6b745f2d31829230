"""A receiver of callbacks on loopback, which verifies them as a user's would."""

import base64
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from standardwebhooks import Webhook

SECRET = f"whsec_{base64.b64encode(b'a key that only these tests use').decode()}"


class Delivery(NamedTuple):
    path: str
    message_id: str
    event: dict[str, Any]


class CallbackReceiver(ThreadingHTTPServer):
    """`deliveries` has those with a valid signature, by job id. `get_status` may block."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _CallbackHandler)
        self.root = f"http://127.0.0.1:{self.server_address[1]}/hooks"
        self.env = {"REGFIT_CALLBACK_ROOTS": self.root, "REGFIT_CALLBACK_SECRET": SECRET}
        self.deliveries: dict[str, list[Delivery]] = defaultdict(list)
        self.get_status: Callable[[Delivery], int] = lambda _: 204
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A killed sender leaves a truncated request, which is no delivery."""


class _CallbackHandler(BaseHTTPRequestHandler):
    server: CallbackReceiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = Webhook(SECRET).verify(body, dict(self.headers))
        # A soak would keep thousands of models.
        event["data"]["model"] = event["data"]["model"] and {"id": event["data"]["model"]["id"]}
        delivery = Delivery(self.path, self.headers["webhook-id"], event)
        self.server.deliveries[event["data"]["id"]].append(delivery)
        status = self.server.get_status(delivery)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", f"{self.server.root}/redirected")
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
