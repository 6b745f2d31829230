"""Pauses what the API depends on, so that a test can set up a race and confirm it."""

import fcntl
import os
import socket
import socketserver
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def suspend_subprocesses(stack):
    """Yields the API's reading and rendering subprocesses, which must have started."""
    descendants = psutil.Process(stack.api.pid).children(recursive=True)
    subprocesses = [each for each in descendants if "_serve_calls" in " ".join(each.cmdline())]
    assert subprocesses
    for process in subprocesses:
        process.suspend()
    try:
        yield subprocesses
    finally:
        for process in subprocesses:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def has_pending_call(process):
    """Whether one of the process's pipes holds unread bytes."""
    for path in Path(f"/proc/{process.pid}/fd").iterdir():
        if path.readlink().name.startswith("pipe:"):
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
                if any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
                    return True
    return False


class RedisProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, redis_socket):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        self.held_connections = set()
        self._redis_socket = str(redis_socket)
        self._is_forwarding = threading.Event()
        self._is_forwarding.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def hold_commands(self):
        """Meanwhile, `held_connections` has each connection whose command is waiting."""
        self._is_forwarding.clear()
        self.held_connections.clear()
        try:
            yield
        finally:
            self._is_forwarding.set()

    def finish_request(self, client, _address):
        with socket.socket(socket.AF_UNIX) as redis, suppress(OSError):
            redis.connect(self._redis_socket)
            threading.Thread(target=_forward_replies, args=(redis, client), daemon=True).start()
            while command := client.recv(65536):
                # The change log's subscriber polls all the time, and is no part of a request.
                is_subscriber = b"subscriber-" in command or b"regfit:changes" in command
                if not (self._is_forwarding.is_set() or is_subscriber):
                    self.held_connections.add(client)
                    self._is_forwarding.wait()
                redis.sendall(command)


def _forward_replies(redis, client):
    with suppress(OSError):
        while reply := redis.recv(65536):
            client.sendall(reply)
