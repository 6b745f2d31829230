"""Prepares Redis's directory, so that Redis starts after a power cut and on a full disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from regfit_core.limits import MIB

BALLAST_NAME = "ballast"
MAX_BALLAST_BYTES = 4 * MIB


def prepare_redis_files(directory: Path) -> None:
    """Call it only while Redis is stopped."""
    _resize_ballast(directory)
    for file in directory.glob("appendonlydir/*.incr.aof"):
        _truncate_trailing_zeros(file)
    # A rewrite that was interrupted.
    for file in directory.glob("temp-rewriteaof-*.aof"):
        file.unlink()


def _resize_ballast(directory: Path) -> None:
    """Holds some disk space, and releases it when another program has filled the disk."""
    ballast, disk = directory / BALLAST_NAME, shutil.disk_usage(directory)
    size = min(MAX_BALLAST_BYTES, disk.total // 40)
    if disk.free < size:
        ballast.unlink(missing_ok=True)
    elif disk.free > 4 * size and not ballast.exists():
        with suppress(OSError):
            # Random, since a file system may compress.
            ballast.write_bytes(os.urandom(size))


def _truncate_trailing_zeros(path: Path) -> None:
    """A power cut can extend a file before its data is written.

    Every command ends in a line feed, so these zeros are part of nothing that was acknowledged.
    Redis itself discards the incomplete command that may precede them.
    """
    with path.open("r+b") as file:
        size = end = file.seek(0, os.SEEK_END)
        while end > 0:
            start = file.seek(max(0, end - MIB))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
        if end < size:
            file.truncate(end)
