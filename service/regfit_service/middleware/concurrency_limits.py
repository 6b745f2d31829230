"""Admission control: each slow kind of request may occupy only so many of a process's threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from regfit_core.errors import RegfitError

MAX_LONG_POLLS = 128
MAX_UPLOADS = 32
MAX_LARGE_BATCHES = 32
MAX_PLOTS = 64
MAX_SIGN_INS = 8
MAX_MEMORY_WAITERS = 64
# Threads start on demand. The last 64 are always available to ordinary requests.
MAX_THREADS = 64 + sum(
    (MAX_LONG_POLLS, MAX_UPLOADS, MAX_LARGE_BATCHES, MAX_PLOTS, MAX_SIGN_INS, MAX_MEMORY_WAITERS)
)


class Busy(RegfitError):
    """A concurrency limit is reached."""


class ConcurrencyLimit:
    """At most `size` requests of one kind at a time. Acquiring a slot never blocks."""

    def __init__(self, size: int, noun: str) -> None:
        self._slots = threading.BoundedSemaphore(size)
        self._message = f"The server is busy with {size} {noun}. Try again in a moment."

    @contextmanager
    def acquire_slot(self, is_required: bool = True) -> Iterator[bool]:
        """Yields whether a slot was free. Raises Busy if `is_required` and none was."""
        is_acquired = self._slots.acquire(blocking=False)
        if is_required and not is_acquired:
            raise Busy("busy", self._message)
        try:
            yield is_acquired
        finally:
            if is_acquired:
                self._slots.release()


class QueuedLimit(ConcurrencyLimit):
    """For grids, which are processed two at a time."""

    def __init__(self, size: int, noun: str) -> None:
        super().__init__(size, noun)
        self.processing_semaphore = threading.BoundedSemaphore(2)


class BodyLimit(ConcurrencyLimit):
    """For large bodies, which are cheap to receive and then wait for the memory budget."""

    def __init__(self, size: int, noun: str) -> None:
        super().__init__(size, noun)
        # Receiving into memory is faster than spooling to a file.
        self.in_memory = ConcurrencyLimit(1, noun)


class ConcurrencyLimits:
    def __init__(self) -> None:
        self.long_polls = ConcurrencyLimit(MAX_LONG_POLLS, "long polls")
        self.uploads = BodyLimit(MAX_UPLOADS, "uploads")
        self.large_batches = BodyLimit(MAX_LARGE_BATCHES, "large batches")
        self.plots = QueuedLimit(MAX_PLOTS, "plots")
        # The only body that is read from an unauthenticated caller, who may send it slowly.
        self.sign_ins = ConcurrencyLimit(MAX_SIGN_INS, "sign-ins")
