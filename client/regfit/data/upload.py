"""A file as a request body: streamed in chunks, and rewound for a retry."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from regfit_core.limits import MIB

CHUNK_BYTES = MIB // 2
ARROW_MEDIA_TYPE = "application/vnd.apache.arrow.stream"


class Upload:
    """`on_progress` is called with the bytes sent and the total bytes."""

    def __init__(
        self, source: Path | IO[bytes], content_type: str = "application/octet-stream"
    ) -> None:
        self.name = source.name if isinstance(source, Path) else None
        self.content_type = content_type
        self.on_progress: Callable[[int, int], None] | None = None
        file = source.open("rb") if isinstance(source, Path) else source
        self._file = file if file.seekable() else _spool_to_file(file)
        if self._file is not source:
            weakref.finalize(self, self._file.close)
        self._start = self._file.tell()
        self.size = self._file.seek(0, os.SEEK_END) - self._start

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(self._start)
        sent_bytes = 0
        while chunk := self._file.read(min(CHUNK_BYTES, self.size - sent_bytes)):
            yield chunk
            sent_bytes += len(chunk)
            if self.on_progress:
                self.on_progress(sent_bytes, self.size)

    def read_all(self) -> bytes:
        self._file.seek(self._start)
        return self._file.read()


def _spool_to_file(pipe: IO[bytes]) -> IO[bytes]:
    """Copies a pipe to a temporary file: a retry must seek, and a progress bar needs the size."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(pipe, spool)
    spool.seek(0)
    return spool
