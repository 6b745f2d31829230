"""The interface of a backend that holds the bytes of datasets and models."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

type Ranges = Iterable[tuple[int, memoryview]]


class BlobStorage(Protocol):
    """A blob is immutable, and becomes visible when the store commits the record that names it."""

    def write(
        self, blob_id: str, parts: Iterable[memoryview], on_progress: Callable[[], None]
    ) -> None:
        """Stages the concatenated `parts`, which may be a stream.

        `on_progress` renews the upload's lease, and raises if it has expired.
        """

    def read_into(self, blob_id: str, ranges: Ranges) -> bool:
        """Fills each (offset, buffer) of `ranges`. Returns False if any of it is missing."""


class Segment(NamedTuple):
    """The part of a buffer that maps to one chunk of a blob."""

    chunk_index: int
    offset: int
    data: memoryview


def split_ranges(ranges: Ranges, chunk_bytes: int) -> Iterator[Segment]:
    for offset, buffer in ranges:
        remainder = buffer.cast("B") if buffer.nbytes else memoryview(b"")
        while remainder:
            index, start = divmod(offset, chunk_bytes)
            data, remainder = remainder[: chunk_bytes - start], remainder[chunk_bytes - start :]
            yield Segment(index, start, data)
            offset += len(data)


def join_into_chunks(
    parts: Iterable[memoryview], chunk_bytes: int
) -> Iterator[tuple[int, bytes | memoryview]]:
    """Each chunk's index and content. A chunk that lies within one part is not copied."""
    pending: list[memoryview] = []
    size = 0
    for part in parts:
        for index, offset, data in split_ranges([(size, part)], chunk_bytes):
            pending.append(data)
            if offset + len(data) == chunk_bytes:
                yield index, b"".join(pending) if offset else data
                pending.clear()
        size += part.nbytes
    if pending:
        yield size // chunk_bytes, b"".join(pending)
