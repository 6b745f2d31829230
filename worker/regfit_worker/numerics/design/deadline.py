"""Interrupts a search between two blocks of rows, once its time is up."""

import math
import time
from contextvars import ContextVar

# A value of time.monotonic(). The threads of a sweep inherit it.
DEADLINE = ContextVar("deadline", default=math.inf)


class DeadlineExceeded(Exception):
    """The caller continues with the best result that it already has."""


def check_deadline() -> None:
    if time.monotonic() > DEADLINE.get():
        raise DeadlineExceeded
