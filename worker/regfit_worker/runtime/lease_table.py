"""Which pool process holds which lease, shared between a worker's processes.

A process deregisters under the lock that the supervisor holds to kill it, so a kill cannot hit its
next job. It is a file lock, because the kernel releases those when their holder dies.
"""

import fcntl
import os
import pickle
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_double
from dataclasses import dataclass, field
from multiprocessing.sharedctypes import RawValue

from regfit_core.store.leases import Lease

# Half a lease, so that the processes of a frozen supervisor cannot reclaim a job that one lost.
HEARTBEAT_TIMEOUT_S = 3.0
POLL_INTERVAL_S = 0.1


@dataclass
class _State:
    leases: dict[int, Lease | None] = field(default_factory=dict)
    started_pids: set[int] = field(default_factory=set)


class LeaseTable:
    """Create it before forking. One thread per process may take its lock."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - open until the worker exits
        self._file.write(pickle.dumps(_State()))
        self._heartbeat_time = RawValue(c_double, time.monotonic())
        self._is_closed = RawValue(c_bool)

    @contextmanager
    def register_process(self) -> Iterator[None]:
        """Marks this process as busy. It first waits for a supervisor that can renew a lease."""
        while time.monotonic() - self._heartbeat_time.value >= HEARTBEAT_TIMEOUT_S:
            time.sleep(POLL_INTERVAL_S)
        self.set_lease(None)
        try:
            yield
        finally:
            self.remove_process(os.getpid())

    def record_start(self) -> None:
        """Marks this process as initialized."""
        with self._lock() as state:
            state.started_pids.add(os.getpid())

    def retain_started_pids(self, pids: set[int]) -> set[int]:
        """Those of `pids` that have called `record_start`. It forgets all others."""
        with self._lock() as state:
            state.started_pids &= pids
            return state.started_pids

    def set_lease(self, lease: Lease | None) -> None:
        with self._lock() as state:
            state.leases[os.getpid()] = lease

    def remove_process(self, pid: int) -> None:
        with self._lock() as state:
            state.leases.pop(pid, None)

    def read_leases(self) -> dict[int, Lease | None]:
        """The busy processes by pid. One that has not claimed a job has no lease."""
        with self._lock() as state:
            return state.leases

    def kill_process(self, pid: int, lease: Lease | None) -> bool:
        """Kills and removes `pid` if it still holds `lease`, or for None if it is still idle."""
        with self._lock() as state:
            if state.leases.get(pid) != lease or (lease is None and pid in state.leases):
                return False
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            state.leases.pop(pid, None)
            return True

    def record_heartbeat(self) -> None:
        self._heartbeat_time.value = time.monotonic()

    def close(self) -> None:
        """Stops all further claims. It takes no lock, so a signal handler may call it."""
        self._is_closed.value = True

    @property
    def is_closed(self) -> bool:
        return self._is_closed.value

    @contextmanager
    def _lock(self) -> Iterator[_State]:
        descriptor = self._file.fileno()
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            state = pickle.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
            yield state
            # One write and no truncation, so a kill cannot corrupt it. pickle ignores the tail.
            os.pwrite(descriptor, pickle.dumps(state), 0)
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)
