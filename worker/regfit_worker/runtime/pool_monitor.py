"""Tells whether a worker's pool can run jobs."""

import os
from typing import Any

from regfit_worker.runtime.lease_table import LeaseTable

# In consecutive iterations of the supervisor.
MAX_EMPTY_ITERATIONS = 5
MAX_FROZEN_ITERATIONS = 15


class PoolMonitor:
    """It counts iterations and not seconds, so a pause of the whole worker harms no process."""

    def __init__(self, pool: Any, lease_table: LeaseTable) -> None:
        self._pool = pool
        self._lease_table = lease_table
        self._started_pids: set[int] = set()
        self._empty_count = 0
        self._frozen_counts: dict[int, int] = {}

    def sample_processes(self) -> None:
        pids = list_pool_pids(self._pool)
        started_pids = self._lease_table.retain_started_pids(pids)
        # A process that dies just after its start is never seen twice.
        self._empty_count = 0 if started_pids & self._started_pids else self._empty_count + 1
        self._started_pids = started_pids
        self._frozen_counts = {
            pid: self._frozen_counts.get(pid, 0) + 1 for pid in pids if _is_stopped(pid)
        }

    @property
    def frozen_pids(self) -> set[int]:
        return {pid for pid, count in self._frozen_counts.items() if count > 1}

    @property
    def is_faulty(self) -> bool:
        return bool(self.frozen_pids) or self._empty_count > MAX_EMPTY_ITERATIONS

    def list_pids_to_replace(self) -> list[int]:
        return [pid for pid, count in self._frozen_counts.items() if count >= MAX_FROZEN_ITERATIONS]


def list_pool_pids(pool: Any) -> set[int]:
    """A process that is being forked has no pid yet."""
    return {pid for pid in pool.info["processes"] if pid}


def has_exited(pid: int) -> bool:
    """Leaves the reaping to Celery's pool."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return True


def _is_stopped(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False
