"""Checks that run before any request is served. Each raises StartupError."""

import ipaddress
import socket
from contextlib import closing, suppress

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.settings import Settings


def check_keys(settings: Settings) -> None:
    keys = [key for key in (settings.api_key, settings.score_key) if key]
    if len(set(keys)) < len(keys):
        raise StartupError(
            "invalid_setting", "REGFIT_SCORE_KEY equals REGFIT_API_KEY. Use a different key."
        )
    if not all(key.isascii() and key.isprintable() and key == key.strip() for key in keys):
        raise StartupError(
            "invalid_setting",
            "REGFIT_API_KEY and REGFIT_SCORE_KEY are sent in a header, so they must be printable "
            "ASCII with no leading or trailing space.",
        )


def check_store(settings: Settings) -> None:
    # The store imports NumPy, which the other checks need not wait for.
    from regfit_core.store import Store

    # Redis may start later. Until then, /readyz reports it as unavailable.
    with closing(Store(settings)) as store, suppress(StoreUnavailable):
        store.check()


def resolve_bind_address(settings: Settings) -> str:
    host = settings.host
    try:
        candidates = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        raise StartupError(
            "invalid_setting", f"REGFIT_HOST is {host!r}, which does not resolve. Try 127.0.0.1."
        ) from None
    # Of localhost's two addresses, IPv4 is the one that every client tries.
    address = str(min(candidates, key=lambda each: each[0] != socket.AF_INET)[4][0])
    has_key = settings.api_key or settings.score_key
    if not (has_key or settings.allow_keyless_bind or ipaddress.ip_address(address).is_loopback):
        raise StartupError(
            "keyless_bind",
            f"Binding to {host} with no key would allow unauthenticated access. Set "
            "REGFIT_API_KEY, or REGFIT_ALLOW_KEYLESS_BIND=true if a proxy protects the port.",
        )
    return address
