"""Follows the store's change log on a thread, so that a cache is current when an outage starts."""

import atexit
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic, sleep

import structlog

from regfit_core.errors import StoreUnavailable
from regfit_core.identifiers import generate_id
from regfit_core.store.changes import SUBSCRIBER_TIMEOUT_S, Change, ChangeLog, get_fence_path

RETRY_INTERVAL_S = 0.1
# Between the starts of two attempts. It exceeds the socket timeout, and is far enough below
# SUBSCRIBER_TIMEOUT_S that a subscriber without a longer gap cannot have been dropped.
MAX_GAP_S = 2.5

log = structlog.get_logger()


class ChangeSubscriber:
    """`apply_changes` receives None if any number of changes may have been missed.

    `lease_s` is how long cached names stay current without Redis. None is no limit, for a process
    that cannot be partitioned from Redis.
    """

    def __init__(
        self,
        change_log: ChangeLog,
        apply_changes: Callable[[Sequence[Change] | None], None],
        lease_s: float | None,
    ) -> None:
        self._log = change_log
        self._apply_changes = apply_changes
        self._name = f"subscriber-{generate_id()}"
        self._has_fence_file = False
        self._lease_s, self._can_expire = lease_s or SUBSCRIBER_TIMEOUT_S, lease_s is not None
        self._renewed_at = 0.0
        self._start_lock = threading.Lock()
        self._is_started = self._is_stopping = False
        self._attempted_at = 0.0
        self._may_be_dropped = False

    @property
    def is_current(self) -> bool:
        """Whether every acknowledged change has been applied. A paused process cannot know."""
        now = monotonic()
        has_expired = self._can_expire and now - self._renewed_at >= self._lease_s
        was_paused = now - self._attempted_at >= MAX_GAP_S
        return not (has_expired or was_paused or self._is_fenced() or self._may_be_dropped)

    def ensure_started(self) -> None:
        """Call it before caching anything. Only the first call can raise StoreUnavailable."""
        if self._is_started:
            return
        # Outside the lock, so that requests do not wait for each other's timeouts.
        requested_at = monotonic()
        self._log.subscribe(self._name, self._lease_s)
        with self._start_lock:
            if not self._is_started:
                self._create_fence_file()
                self._renewed_at = requested_at
                self._attempted_at, self._is_started = monotonic(), True
                atexit.register(self._unsubscribe)
                threading.Thread(target=self._follow_log, daemon=True).start()

    def _follow_log(self) -> None:
        position = None
        while not self._is_stopping:
            self._may_be_dropped, self._attempted_at = not self.is_current, monotonic()
            try:
                position = self._synchronize(position)
            except Exception as error:
                if not isinstance(error, StoreUnavailable):
                    self._may_be_dropped = True
                    log.exception("Applying the changes to names failed")
                # After a failover or a restore, the log may be another one.
                position = None
                sleep(RETRY_INTERVAL_S)

    def _synchronize(self, position: int | None) -> int | None:
        """Returns the new position, or None to subscribe again."""
        if self._is_fenced() and not self._is_stopping:
            # The name is not reused, because the process that fenced it is about to drop it.
            self._may_be_dropped, position = True, None
            self._log.unsubscribe([self._name])
            self._name = f"subscriber-{generate_id()}"
            self._create_fence_file()
        if position is None:
            position = self._log.subscribe(self._name, self._lease_s)
            self._apply_changes(None)
        elif changes := self._log.read_changes(position):
            self._apply_changes(changes if changes[0].position == position + 1 else None)
            position = changes[-1].position
        requested_at = monotonic()
        if not self._log.acknowledge(self._name, position, self._lease_s):
            self._may_be_dropped = True
            return None
        self._renewed_at, self._may_be_dropped = requested_at, False
        return position

    def _create_fence_file(self) -> None:
        """If TMPDIR is not writable, only the lease applies."""
        self._has_fence_file = False
        with suppress(OSError):
            get_fence_path(self._name).touch(0o600)
            self._has_fence_file = True

    def _is_fenced(self) -> bool:
        return self._has_fence_file and not get_fence_path(self._name).exists()

    def _unsubscribe(self) -> None:
        """Otherwise the next change would wait for this process until its timeout."""
        self._is_stopping = True
        # While the name is registered, its fence file must stay, for another process to delete.
        with suppress(StoreUnavailable, OSError):
            self._log.unsubscribe([self._name])
            get_fence_path(self._name).unlink()
