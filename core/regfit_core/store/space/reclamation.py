"""Frees the disk space of deleted data: its files, and its copy in Redis's append-only file."""

import shutil
import threading
import time
from contextlib import ExitStack, suppress

import redis

from regfit_core.limits import MIB
from regfit_core.storage.files import FileStorage
from regfit_core.store.connection import Connection
from regfit_core.store.keys import Key
from regfit_core.store.space.periodic import repeat_in_background

INTERVAL_S = 1.0
MIN_REWRITE_INTERVAL_S = 5
# The pause after a rewrite, as a multiple of its duration.
REWRITE_PAUSE_FACTOR = 10


def collect_garbage(connection: Connection, files: FileStorage | None) -> None:
    """Deletes the files that this store has marked as garbage. It never lists the storage."""
    members: list[bytes] = []
    while files and (members := connection.run_script("collect_garbage", *members)):
        for member in members:
            delete_garbage_file(files, member)


def delete_garbage_file(files: FileStorage, member: bytes) -> None:
    files.delete(member.decode().removesuffix(":again"))


class SpaceReclaimer:
    """Runs in each API process. A worker's main process forks, so it must not use `files`."""

    def __init__(
        self, connection: Connection, files: FileStorage | None, redis_disk_path: str | None
    ) -> None:
        self._connection = connection
        self._files = files
        self._redis_disk_path = redis_disk_path
        self._start_lock = threading.Lock()
        self._threads = ExitStack()
        self._last_rewrite_time = -float("inf")

    def start(self) -> None:
        """Only the first call has an effect."""
        if not self._start_lock.acquire(blocking=False):
            return
        if self._files:
            self._threads.enter_context(
                repeat_in_background(
                    lambda: collect_garbage(self._connection, self._files), INTERVAL_S
                )
            )
        if path := self._redis_disk_path:
            self._threads.enter_context(
                repeat_in_background(lambda: self._rewrite_if_due(path), INTERVAL_S)
            )

    def stop(self) -> None:
        self._threads.close()

    def _rewrite_if_due(self, disk_path: str) -> None:
        """Rewrites the append-only file after a deletion, or before it outgrows the disk."""
        # An ACL may refuse these commands, and another process may have started a rewrite.
        with suppress(redis.ResponseError, OSError), self._connection.use_client() as client:
            info = client.info("persistence")
            pause_s = REWRITE_PAUSE_FACTOR * info["aof_last_rewrite_time_sec"]
            elapsed_s = time.monotonic() - self._last_rewrite_time
            is_idle = info["aof_enabled"] and not info["aof_rewrite_in_progress"]
            if not is_idle or elapsed_s < max(pause_s, MIN_REWRITE_INTERVAL_S):
                return
            live_bytes = self._connection.run_query("get_stored_bytes() - get_file_bytes()")
            spare_bytes = shutil.disk_usage(disk_path).free - live_bytes
            is_due = (
                client.hexists(Key.STORAGE, "has_deletions")
                or info["aof_last_bgrewrite_status"] != "ok"
                or info["aof_current_size"] - live_bytes > max(spare_bytes / 2, MIB)
            )
            # Redis exits if a rewrite fills its disk.
            if is_due and spare_bytes > 0:
                self._last_rewrite_time = time.monotonic()
                client.pipeline().hdel(Key.STORAGE, "has_deletions").bgrewriteaof().execute()
