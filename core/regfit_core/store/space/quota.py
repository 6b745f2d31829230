"""The limits that each write is checked against."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import redis

from regfit_core.errors import StoreFull
from regfit_core.limits import MAX_DEFAULT_STORED_BYTES, MIB, get_setting_name
from regfit_core.resources import measure_memory_bytes, measure_usable_disk_bytes
from regfit_core.settings import Settings
from regfit_core.storage.files import build_disk_full_error
from regfit_core.store.connection import Connection
from regfit_core.store.encoding import encode_json

# Below this, `maxmemory` is left to reject writes by itself.
MIN_MAXMEMORY_BYTES = 64 * MIB


@dataclass
class Quota:
    _connection: Connection
    _settings: Settings
    _storage_directory: Path | None

    def encode_limits(self, headroom: float = 1) -> bytes:
        """The `quota` of find_write_error in lua/library/records.lua.

        A `headroom` above 1 multiplies the quota, and admits half of the disk's reserve.
        """
        stored_bytes, redis_path = (
            self._settings.limits.stored_bytes,
            self._settings.redis_disk_path,
        )
        limits: dict[str, float] = (
            {"total": stored_bytes * headroom}
            if stored_bytes
            else {"memory": self._memory_bytes * headroom}
        )
        reserve_fraction = 0.5 if headroom > 1 else 1
        # A directory that is missing fails the write itself.
        with suppress(OSError):
            if redis_path:
                limits["redis_disk"] = measure_usable_disk_bytes(redis_path, reserve_fraction)
            if directory := self._storage_directory:
                limits["file_disk"] = measure_usable_disk_bytes(directory, reserve_fraction)
                if redis_path:
                    limits["is_same_disk"] = (
                        Path(redis_path).stat().st_dev == directory.stat().st_dev
                    )
        return encode_json(limits)

    def build_error(self, reply: bytes) -> StoreFull | None:
        """The exception for a script's `reply`, if that reports an exceeded limit."""
        remedy = "Delete datasets, models or ended jobs"
        match reply:
            case b"disk_full":
                return build_disk_full_error()
            case b"quota_exceeded":
                return StoreFull(
                    "store_full",
                    f"This would exceed the storage quota. {remedy}, or raise "
                    f"{get_setting_name('stored_bytes')}.",
                )
            case b"memory_full":
                return StoreFull(
                    "store_full",
                    f"This would exceed the {self._memory_bytes // MIB:,} MiB of Redis's memory "
                    f"that regfit may fill. {remedy}, add memory, or set "
                    + ("" if self._settings.storage_url else "REGFIT_STORAGE_URL or ")
                    + f"{get_setting_name('stored_bytes')}.",
                )
        return None

    @cached_property
    def _memory_bytes(self) -> int:
        """The default quota. It follows Redis's machine, so that all hosts agree on it."""
        info = {}
        # An ACL or a managed Redis may refuse INFO.
        with suppress(redis.ResponseError), self._connection.use_client() as client:
            info = client.info("memory")
        limits = [MAX_DEFAULT_STORED_BYTES]
        if info.get("maxmemory", 0) >= MIN_MAXMEMORY_BYTES:
            limits.append(info["maxmemory"] // 2)
        if info.get("total_system_memory"):
            limits.append(info["total_system_memory"] // 4)
        # INFO does not show a cgroup's limit, which a local Redis probably shares.
        if urlsplit(self._settings.redis_url).hostname in (None, "localhost", "127.0.0.1", "::1"):
            limits.append(measure_memory_bytes() // 4)
        return min(limits)
