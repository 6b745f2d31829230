"""Renews a worker's leases and kills the processes of revoked jobs, from its main process.

A pool process could not renew its own lease: NumPy can hold the GIL for longer than a lease lasts.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import structlog

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.specs.job_types import JobQueue
from regfit_core.store import Store
from regfit_core.store.broker import publish_task
from regfit_core.store.connection import NEWER_FORMAT
from regfit_core.store.leases import PoolState
from regfit_worker.runtime.lease_table import LeaseTable
from regfit_worker.runtime.pool_monitor import PoolMonitor, has_exited, list_pool_pids
from regfit_worker.runtime.short_queues import RESERVED_PROCESSES

INTERVAL_S = 0.2
# How long running jobs may continue after SIGTERM. It is well within Docker's 10 s.
DRAIN_TIMEOUT_S = 5.0
DRAIN_INTERVAL_S = 0.05
# For how many consecutive iterations a job may head the queue while a pool process is idle.
MAX_STALLED_ITERATIONS = 15

log = structlog.get_logger()


class WorkerSupervisor:
    def __init__(
        self,
        store: Store,
        lease_table: LeaseTable,
        pool: Any,
        name: str,
        queues: list[JobQueue],
        sends_callbacks: bool,
    ) -> None:
        self._store = store
        self._lease_table = lease_table
        self._pool = pool
        self._name = name
        self._queues = queues
        self._sends_callbacks = sends_callbacks
        self._dispatcher: subprocess.Popen[bytes] | None = None
        self._monitor = PoolMonitor(pool, lease_table)
        self._was_faulty = False
        self._unclaimed_counts: dict[str, int] = {}
        # A process forked during an iteration could inherit a held lock, such as the logger's.
        self._fork_lock = lock = threading.Lock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    def run(self) -> None:
        """Returns after the lease table is closed and the running jobs are drained."""
        while not self._lease_table.is_closed:
            self._ensure_dispatcher()
            self._run_iteration()
            time.sleep(INTERVAL_S)

        log.info("Worker stopping")
        deadline = time.monotonic() + DRAIN_TIMEOUT_S
        while self._lease_table.read_leases() and time.monotonic() < deadline:
            self._run_iteration()
            time.sleep(DRAIN_INTERVAL_S)
        # During an outage the leases expire instead.
        with suppress(StoreUnavailable):
            for pid, lease in self._lease_table.read_leases().items():
                if lease and self._lease_table.kill_process(pid, lease):
                    self._store.leases.requeue_job(lease)
                    log.info("Job requeued", job_id=lease.job_id)
            self._store.leases.deregister_worker(self._name)

    def stop_dispatcher(self) -> None:
        """The callbacks in flight are sent again when their leases expire."""
        if self._dispatcher:
            self._dispatcher.kill()
            self._dispatcher.wait()

    def _ensure_dispatcher(self) -> None:
        if self._sends_callbacks and (not self._dispatcher or self._dispatcher.poll() is not None):
            command = [sys.executable, "-P", "-m", "regfit_worker.callbacks", str(os.getpid())]
            # A concurrent fork would inherit the pipe whose closing Popen waits for.
            with self._fork_lock:
                try:
                    self._dispatcher = subprocess.Popen(command, stdin=subprocess.DEVNULL)
                except OSError as error:
                    log.error("The callback dispatcher cannot start", cause=str(error))

    def _run_iteration(self) -> None:
        self._lease_table.record_heartbeat()
        try:
            with self._fork_lock:
                self._monitor_pool()
                self._release_dead_processes()
                self._renew_leases()
        except StoreUnavailable as error:
            self._unclaimed_counts.clear()
            if error.code == NEWER_FORMAT:
                raise StartupError(error.code, error.detail) from error

    def _monitor_pool(self) -> None:
        self._monitor.sample_processes()
        if self._monitor.is_faulty and not self._was_faulty:
            cause = "a process is frozen" if self._monitor.frozen_pids else "no process starts"
            log.warning("The pool is faulty", cause=cause)
        self._was_faulty = self._monitor.is_faulty
        for pid in self._monitor.list_pids_to_replace():
            log.warning("A frozen process is replaced", pid=pid)
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _release_dead_processes(self) -> None:
        for pid in filter(has_exited, self._lease_table.read_leases()):
            # Read again, since the process may have set its lease just before it died.
            if lease := self._lease_table.read_leases().get(pid):
                self._store.leases.abandon_job(lease)
                log.warning("A job's process died", job_id=lease.job_id, pid=pid)
            self._lease_table.remove_process(pid)

    def _renew_leases(self) -> None:
        leases = self._lease_table.read_leases()
        pids = {lease: pid for pid, lease in leases.items() if lease}
        pool_state = PoolState(
            is_full=len(pids) >= self._pool.num_processes,
            is_faulty=self._monitor.is_faulty,
            frozen_leases=[lease for lease in pids if pids[lease] in self._monitor.frozen_pids],
        )
        result = self._store.leases.run_maintenance(self._name, pids, self._queues, pool_state)
        for lease in result.revoked_leases:
            if self._lease_table.kill_process(pids[lease], lease):
                log.info("Process killed: its lease was revoked", job_id=lease.job_id)
        for job_id in result.expired_job_ids:
            log.warning("A job's lease expired", job_id=job_id)
        if not self._lease_table.is_closed:
            idle_count = self._pool.num_processes - len(leases)
            self._restart_stalled_processes(
                [
                    job_id
                    for queue, job_id in result.next_job_ids.items()
                    if idle_count > (0 if queue.is_short else RESERVED_PROCESSES)
                ]
            )

        # However many tasks are missing, the next renewal must be on time.
        deadline = time.monotonic() + INTERVAL_S
        for queue, count in result.missing_task_counts.items():
            for _ in range(count):
                if not publish_task(self._store.publisher, queue) or time.monotonic() > deadline:
                    break

    def _restart_stalled_processes(self, claimable_job_ids: list[str]) -> None:
        """A deadlocked idle process keeps the task that the pool sent it."""
        counts = {job_id: self._unclaimed_counts.get(job_id, 0) + 1 for job_id in claimable_job_ids}
        self._unclaimed_counts = counts
        if MAX_STALLED_ITERATIONS in counts.values():
            log.warning("An idle process claims no job, so it is restarted", job_ids=list(counts))
            counts.clear()
            for pid in list_pool_pids(self._pool):
                self._lease_table.kill_process(pid, None)
