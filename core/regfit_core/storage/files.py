"""BlobStorage in a directory or in S3, through obstore.

A blob is the objects `<blob_id>/0`, `<blob_id>/1`, ... Each is one PUT, so a crash leaves no
multipart upload, which no listing would show. obstore deadlocks in a process that was forked after
its first use, so only `write`, `read_into` and `delete` may use it.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import structlog
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from regfit_core.errors import StartupError, StoreFull, StoreUnavailable
from regfit_core.limits import MIB
from regfit_core.storage.blobs import Ranges, Segment, join_into_chunks, split_ranges

# Part of the stored format.
OBJECT_BYTES = 16 * MIB
THREAD_COUNT = 4
RETRY_TIMEOUT_S = 3
_DISK_FULL_MESSAGES = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
# How a directory and S3 reject a range that starts beyond the end of a truncated object.
_INVALID_RANGE_MESSAGES = ("InvalidRange", "Range Not Satisfiable")

log = structlog.get_logger()


def open_file_storage(url: str) -> FileStorage:
    return DirectoryStorage(url) if url.startswith("file://") else FileStorage(url)


def build_disk_full_error() -> StoreFull:
    return StoreFull(
        "disk_full",
        "The server's disk is too full to store this. Delete datasets, models or ended jobs, or "
        "add disk space.",
    )


class FileStorage:
    """In S3. The endpoint and the credentials come from the AWS_* environment variables."""

    directory: Path | None = None

    def __init__(self, url: str) -> None:
        self.url = url

    def check(self) -> None:
        """Raises StartupError. S3 is not contacted, since the caller may fork."""

    def write(
        self, blob_id: str, parts: Iterable[memoryview], on_progress: Callable[[], None]
    ) -> None:
        """Returns when the blob is durable."""

        def put_chunk(chunk: tuple[int, bytes | memoryview]) -> None:
            on_progress()
            self._put_object(f"{blob_id}/{chunk[0]}", chunk[1])

        with self._translate_errors():
            _map_in_threads(put_chunk, join_into_chunks(parts, OBJECT_BYTES))

    def read_into(self, blob_id: str, ranges: Ranges) -> bool:
        def read_segment(segment: Segment) -> bool:
            index, offset, buffer = segment
            try:
                data = self._store.get_range(f"{blob_id}/{index}", start=offset, length=len(buffer))
            except FileNotFoundError:
                return False
            except BaseError as error:
                if any(message in str(error) for message in _INVALID_RANGE_MESSAGES):
                    return False
                raise
            if is_complete := len(data) == len(buffer):
                buffer[:] = memoryview(data)
            return is_complete

        with self._translate_errors():
            return all(_map_in_threads(read_segment, split_ranges(ranges, OBJECT_BYTES)))

    def delete(self, blob_id: str) -> None:
        """Also deletes a partial blob. Has no effect if there is none."""
        with self._translate_errors():
            for batch in self._store.list(f"{blob_id}/"):
                self._store.delete([each["path"] for each in batch])

    @cached_property
    def _store(self) -> Any:
        timeout = timedelta(seconds=RETRY_TIMEOUT_S)
        return S3Store.from_url(self.url, retry_config={"max_retries": 3, "retry_timeout": timeout})

    def _put_object(self, path: str, data: bytes | memoryview) -> None:
        self._store.put(path, data, use_multipart=False)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, BaseError) as error:
            cause = str(error).partition("\n\n")[0]
            if any(message in cause for message in _DISK_FULL_MESSAGES):
                raise build_disk_full_error() from error
            log.warning("File storage is unavailable", url=self.url, cause=cause)
            raise StoreUnavailable(
                "storage_unavailable",
                "The file storage at REGFIT_STORAGE_URL is unreachable or refused access. The "
                "server's log has the cause.",
            ) from error


class DirectoryStorage(FileStorage):
    """obstore's local store neither syncs a file nor lists the temporary one of a failed PUT."""

    directory: Path

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.directory = Path(unquote(url.removeprefix("file://")))

    def check(self) -> None:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not os.access(self.directory, os.R_OK | os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            sync_path(self.directory.parent)
        except OSError as error:
            raise StartupError(
                "invalid_setting",
                f"REGFIT_STORAGE_URL names {self.directory}, which cannot be used "
                f"({error.strerror}).",
            ) from error

    def delete(self, blob_id: str) -> None:
        with self._translate_errors(), suppress(FileNotFoundError):
            shutil.rmtree(self.directory / blob_id)
            sync_path(self.directory)

    @cached_property
    def _store(self) -> Any:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalStore(self.directory)

    def _put_object(self, path: str, data: bytes | memoryview) -> None:
        super()._put_object(path, data)
        file = self.directory / path
        for each in (file, file.parent, self.directory):
            sync_path(each)


def sync_path(path: Path) -> None:
    """Flushes a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Consumes `items` lazily, and leaves no call running when it returns or raises."""
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        return list(executor.map(function, items, buffersize=THREAD_COUNT))
