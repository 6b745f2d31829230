"""Checks that a server can bind its port."""

import socket

from regfit_core.errors import StartupError


def check_port_is_free(host: str, port: int, remedy: str) -> None:
    """granian binds with SO_REUSEPORT, and would quietly share the port with another API."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise StartupError(
            "cannot_listen", f"Cannot listen on port {port} of {host} ({cause}). {remedy}"
        ) from None
