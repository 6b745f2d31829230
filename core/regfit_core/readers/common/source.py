"""A file's content, in memory or on disk."""

import io
from pathlib import Path
from typing import BinaryIO

from regfit_core.limits import MIB

type Source = bytes | Path

_MAX_READ_BYTES = 4 * MIB


class _ShortReadFile(io.BufferedReader):
    """Caps each read, because a native caller copies the result into a buffer of its own."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, _MAX_READ_BYTES))


def open_source(source: Source) -> BinaryIO:
    return _ShortReadFile(io.FileIO(source)) if isinstance(source, Path) else io.BytesIO(source)


def get_size(source: Source) -> int:
    return source.stat().st_size if isinstance(source, Path) else len(source)


def read_head(source: Source, size: int) -> bytes:
    with open_source(source) as file:
        return file.read(size)


def has_suffix(source: Source, suffix: bytes) -> bool:
    with open_source(source) as file:
        file.seek(max(get_size(source) - len(suffix), 0))
        return file.read() == suffix
