"""How the launcher runs Redis: durable, and reachable by this user alone."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from regfit_core.limits import GIB, MAX_DEFAULT_STORED_BYTES
from regfit_core.resources import measure_memory_bytes

SOCKET_NAME = "redis.sock"
MAX_SOCKET_PATH_LENGTH = 100  # The kernel's limit is 104 bytes on macOS and 108 on Linux.


def build_redis_command(
    binary: Path, directory: Path, address: Path, quota_bytes: int | None
) -> list[str]:
    # Well above the quota, so that accepted jobs always have memory for their models.
    maxmemory = 2 * (quota_bytes or MAX_DEFAULT_STORED_BYTES) + GIB
    options = {
        "dir": directory,
        "port": 0,
        "unixsocket": address,
        "unixsocketperm": 600,
        "save": "",
        "appendonly": "yes",
        # With `everysec`, a crash loses writes that were already acknowledged.
        "appendfsync": "always",
        # By default every large upload would start a rewrite, which tries to compress its floats.
        "auto-aof-rewrite-min-size": "512mb",
        "rdbcompression": "no",
        "maxmemory": min(maxmemory, measure_memory_bytes() * 3 // 4),
        "maxmemory-policy": "noeviction",
        # A histogram for each command that a script calls slows every job, and nothing reads them.
        "latency-tracking": "no",
        "loglevel": "notice",
    }
    arguments = (
        argument for name, value in options.items() for argument in (f"--{name}", str(value))
    )
    return [str(binary), *arguments]


@contextmanager
def create_private_socket(directory: Path) -> Iterator[Path]:
    """A socket path in `directory`, unless that is too long or would need quoting in a URL."""
    address = directory / SOCKET_NAME
    if quote(str(address)) == str(address) and len(str(address)) <= MAX_SOCKET_PATH_LENGTH:
        yield address
        return
    # Not TMPDIR, which may be just as long.
    with tempfile.TemporaryDirectory(prefix="regfit-", dir="/tmp") as short_directory:
        yield Path(short_directory) / SOCKET_NAME


def is_redis_ready(address: Path) -> bool:
    """False also while Redis is still loading its data."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        try:
            connection.connect(str(address))
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        except OSError:
            return False
