"""Reads in a subprocess whatever could crash the caller or hold its GIL for long.

A binary file does not show its unpacked size, so a small one is first read under small limits.
Only a file that exceeds them reserves memory for a large read, and queues for its subprocess.
"""

import gc
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from regfit_core.errors import TooLarge
from regfit_core.limits import GIB, MIB, Limits
from regfit_core.readers.common.signatures import BINARY
from regfit_core.readers.common.source import get_size, read_head
from regfit_core.subprocess_executor import SubprocessExecutor, SubprocessFailed

# JSON becomes a Python object for each cell. Up to this size, that is quicker in place.
MAX_INLINE_JSON_BYTES = 4 * MIB
SMALL_READER_COUNT = 2
MAX_JSON_MEMORY_BYTES = 464 * MIB
# The peak memory of parsing, for each byte of the densest input.
MEMORY_PER_INPUT_BYTE = 32

_HEAD_BYTES = 1024
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_MAX_SMALL_FILE_BYTES, _MAX_SMALL_CELLS = 4 * MIB, 500_000
_SMALL_READER_BYTES = 128 * MIB
_SMALL_READERS = SubprocessExecutor(10, SMALL_READER_COUNT)
# polars' allocator would keep each converted column's memory for a while, and so a second table.
_LARGE_READER = SubprocessExecutor(
    600, env={"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}
)

# Receives a read's estimated peak memory before the read starts. It may block or raise.
admission_hook: ContextVar[Callable[[int], None]] = ContextVar(
    "admission_hook", default=lambda _size: None
)


def needs_isolation(head: bytes, size: int) -> bool:
    """For a body of `size` bytes that starts with `head`."""
    is_long_json = size > MAX_INLINE_JSON_BYTES and _JSON_START.match(head) is not None
    return is_long_json or head.startswith(BINARY)


def read_isolated[T](read: Callable[..., T], source: bytes | Path, *arguments: Any) -> T:
    """`read(source, *arguments)`. All of these and the result must be picklable."""
    head, size = read_head(source, _HEAD_BYTES), get_size(source)
    admit = admission_hook.get()
    if not needs_isolation(head, size):
        admit(size * MEMORY_PER_INPUT_BYTE)
        return _call_without_gc(read, source, *arguments)
    if size <= _MAX_SMALL_FILE_BYTES:
        reduced = (_reduce_limits(each) if isinstance(each, Limits) else each for each in arguments)
        with suppress(TooLarge, SubprocessFailed):
            return _read_in(_SMALL_READERS, _SMALL_READER_BYTES, read, source, *reduced)
    admit(GIB)
    # The reader of each binary format sets its own memory limit.
    is_binary = head.startswith(BINARY)
    try:
        max_bytes = 0 if is_binary else MAX_JSON_MEMORY_BYTES
        return _read_in(_LARGE_READER, max_bytes, read, source, *arguments)
    except SubprocessFailed:
        raise TooLarge(
            "too_costly",
            "Reading the file exceeded the memory or time limit for its size, so it is damaged or "
            "expands too far. Delete cells far outside the table, or send the table as CSV."
            if is_binary
            else f"Parsing the JSON takes over {MAX_JSON_MEMORY_BYTES // MIB} MiB of memory. "
            "Send the table as a CSV, Parquet or Arrow file, or send fewer rows.",
        ) from None


@lru_cache(maxsize=4)
def _reduce_limits(limits: Limits) -> Limits:
    return replace(
        limits,
        upload_bytes=min(limits.upload_bytes, _MAX_SMALL_FILE_BYTES),
        cells=min(limits.cells, _MAX_SMALL_CELLS),
    )


def _read_in[T](
    executor: SubprocessExecutor, max_bytes: int, read: Callable[..., T], *arguments: Any
) -> T:
    result: T = executor.call(_call_without_gc, read, *arguments, max_bytes=max_bytes)
    return result


def _call_without_gc[T](function: Callable[..., T], *arguments: Any) -> T:
    """Searching many new rows for cycles takes several times as long as parsing them."""
    gc.disable()
    try:
        return function(*arguments)
    finally:
        gc.enable()
