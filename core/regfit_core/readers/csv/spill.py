"""Holds large text in a temporary file, so that it is not in memory beside its parsed table."""

import io
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from regfit_core.limits import MIB
from regfit_core.readers.csv.ragged import count_byte
from regfit_core.resources import measure_usable_disk_bytes

MIN_SPILLED_BYTES = 128 * MIB
BLOCK_BYTES = 16 * MIB


def spill_text(data: bytes) -> BinaryIO:
    """A file of `data`. It stays in memory if it is small, or if TMPDIR lacks the space."""
    if len(data) < MIN_SPILLED_BYTES or len(data) > measure_usable_disk_bytes(
        tempfile.gettempdir()
    ):
        return io.BytesIO(data)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    return file


def iterate_blocks(file: BinaryIO, offset: int, quote: str | None) -> Iterator[bytes]:
    """The bytes from `offset` on, in blocks that end at a line end outside quotes."""
    file.seek(offset)
    mark = (quote or "\0").encode()
    while block := file.read(BLOCK_BYTES):
        parts = [block, file.readline()]
        quote_count = sum(count_byte(part, mark) for part in parts if mark in part)
        while quote_count % 2 and (line := file.readline()):
            parts.append(line)
            quote_count += line.count(mark)
        yield b"".join(parts)
