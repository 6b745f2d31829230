"""The log of changes to names and models, and how far each API process has applied it.

A process serves cached names during an outage, so a change is acknowledged only after every
subscriber has applied it or has stopped serving them: its lease expired, or it was fenced.
"""

import os
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import redis
import structlog

from regfit_core.errors import StoreUnavailable
from regfit_core.store.connection import Connection, call_on_primary
from regfit_core.store.keys import Key

# A subscriber that is silent for this long is dead, paused or partitioned from Redis.
SUBSCRIBER_TIMEOUT_S = 4.0
# Both are below the socket timeout.
READ_BLOCK_MS = 500
REPLICATION_TIMEOUT_MS = 1_000
UNKNOWN_REPLICATION_TIMEOUT_MS = 100
MAX_POLL_INTERVAL_S = 0.05
# Set by a server that replaces TMPDIR with a private directory, to the original one.
FENCE_DIRECTORY_VARIABLE = "_REGFIT_FENCE_DIRECTORY"

log = structlog.get_logger()


class Change(NamedTuple):
    position: int  # consecutive, from 1
    name: str  # whose aliases or versions changed, or ""
    deleted_id: str  # of a model, or ""


@dataclass
class ChangeLog:
    _connection: Connection

    def subscribe(self, subscriber: str, lease_s: float) -> int:
        """Returns the position of the last change."""
        position: int = self._connection.run_script("subscribe", subscriber, lease_s)
        return position

    def unsubscribe(self, subscribers: Collection[str]) -> None:
        with self._connection.use_client() as client:
            pipeline = client.pipeline().zrem(Key.SUBSCRIBERS, *subscribers)
            pipeline.hdel(Key.SUBSCRIBER_LEASES, *subscribers).execute()

    def read_changes(self, position: int) -> list[Change]:
        """Blocks for those after `position`. The log is trimmed, so the first may be missing."""
        with self._connection.use_client() as client:
            streams = client.xread({Key.CHANGES: f"0-{position}"}, block=READ_BLOCK_MS)
        return [
            Change(int(entry_id[2:]), fields[b"name"].decode(), fields[b"deleted_id"].decode())
            for _, entries in streams
            for entry_id, fields in entries
        ]

    def acknowledge(self, subscriber: str, position: int, lease_s: float) -> bool:
        """Renews the lease. False if `subscriber` was dropped or the log was lost."""
        arguments = subscriber, position, lease_s
        return bool(self._connection.run_script("acknowledge_changes", *arguments))

    def wait_for_subscribers(self) -> float:
        """Returns for how many seconds some process may still serve an earlier model, normally 0.

        It waits until each subscriber has applied every change so far, or has timed out.
        """
        position, lagging = self._connection.run_query("list_lagging_subscribers()")
        deadline, interval_s = time.monotonic() + SUBSCRIBER_TIMEOUT_S, 0.001
        while lagging:
            is_overdue = time.monotonic() > deadline
            timed_out = {
                name.decode(): lease_ms / 1000
                for name, silence_ms, lease_ms in lagging
                if is_overdue or silence_ms > 1000 * SUBSCRIBER_TIMEOUT_S
            }
            dropped = [
                n for n, lease_s in timed_out.items() if _fence_subscriber(n) or lease_s <= 0
            ]
            if dropped:
                log.warning("API processes did not confirm a change", count=len(dropped))
                self.unsubscribe(dropped)
            time.sleep(interval_s)
            interval_s = min(2 * interval_s, MAX_POLL_INTERVAL_S)
            _, lagging = self._connection.run_query("list_lagging_subscribers(...)", position)
            if lagging and all(name.decode() in timed_out for name, *_ in lagging):
                return float(max(lease_ms for *_, lease_ms in lagging) / 1000)
        return 0

    def wait_for_replicas(self) -> None:
        """Raises StoreUnavailable if Redis has replicas and none has received every write."""
        with self._connection.use_client() as client:
            if (replica_count := _count_replicas(client)) == 0:
                return
            # WAIT covers the writes of its own connection, and so all earlier ones.
            pipeline = client.pipeline(transaction=False)
            call_on_primary(pipeline, "HINCRBY", Key.TOTALS, "replication_waits", 1)
            timeout_ms = REPLICATION_TIMEOUT_MS if replica_count else UNKNOWN_REPLICATION_TIMEOUT_MS
            _, confirmed_count = pipeline.wait(replica_count or 1, timeout_ms).execute()
        if replica_count and not confirmed_count:
            raise StoreUnavailable(
                "not_replicated",
                "The change is in effect, but no replica of Redis confirmed it within "
                f"{REPLICATION_TIMEOUT_MS} ms, so a failover could undo it. Check the replicas.",
            )


def get_fence_path(subscriber: str) -> Path:
    """The subscriber serves cached names only while this file exists."""
    directory = os.environ.get(FENCE_DIRECTORY_VARIABLE) or tempfile.gettempdir()
    return Path(directory, f".regfit-{subscriber}")


def _fence_subscriber(subscriber: str) -> bool:
    """False unless it shares this process's TMPDIR."""
    try:
        get_fence_path(subscriber).unlink()
    except OSError:
        return False
    return True


def _count_replicas(client: Any) -> int | None:
    """None if an ACL refuses INFO."""
    try:
        info = client.info("replication")
    except redis.exceptions.NoPermissionError:
        return None
    return sum(isinstance(each, dict) and each.get("state") == "online" for each in info.values())
