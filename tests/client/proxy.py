"""A loopback proxy in front of a real server. It records requests and can drop a response."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@dataclass
class RecordingProxy:
    url: str = ""
    requests: list[tuple[str, str | None]] = field(default_factory=list)
    drop_next_response_to: str | None = None


@contextmanager
def start_proxy(server: httpx.Client) -> Iterator[RecordingProxy]:
    proxy = RecordingProxy()

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = server.request(
                self.command, self.path, content=body, headers=self.headers.items()
            )
            call = f"{self.command} {self.path.partition('?')[0]}"
            proxy.requests.append((call, self.headers["Content-Type"]))
            if call == proxy.drop_next_response_to:
                proxy.drop_next_response_to = None
                return
            self.send_response_only(response.status_code)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        proxy.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            listener.shutdown()
