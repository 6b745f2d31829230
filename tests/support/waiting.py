"""Polling with a timeout."""

import time
from collections.abc import Callable


def wait_until[T](predicate: Callable[[], T], timeout_s: float = 30, interval_s: float = 0.02) -> T:
    """The predicate's first true result. Raises AssertionError after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        if time.monotonic() > deadline:
            name = getattr(predicate, "__qualname__", predicate)
            raise AssertionError(f"{name} was still {result!r} after {timeout_s} s")
        time.sleep(interval_s)
    return result
