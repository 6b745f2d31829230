"""Calls a function at intervals, in a thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from regfit_core.errors import RegfitError

log = structlog.get_logger()


@contextmanager
def repeat_in_background(call: Callable[[], object], interval_s: float) -> Iterator[None]:
    """A failure of `call` does not end the repetition. An outage is logged where it is detected."""
    stop_requested = threading.Event()

    def repeat() -> None:
        while not stop_requested.wait(interval_s):
            try:
                with suppress(RegfitError):
                    call()
            except Exception:
                log.exception("A background task failed")

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop_requested.set()
