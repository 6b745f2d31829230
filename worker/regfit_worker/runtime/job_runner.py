"""Runs in a pool process: claims the oldest job, calls its handler and commits the result."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import structlog
from celery import Task

from regfit_core.errors import RegfitError, StoreFull, StoreUnavailable
from regfit_core.identifiers import generate_id
from regfit_core.settings import load_settings
from regfit_core.specs.job_types import JobType
from regfit_core.store import Document, Store
from regfit_core.store.leases import Claim, JobResult
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import Table
from regfit_worker.runtime.lease_table import LeaseTable

RETRY_INTERVAL_S = 0.1
REPORT_INTERVAL_S = 0.2
REPORT_BACKOFF_S = 2.0

type JobHandler = Callable[[Any, JobContext], JobResult]

log = structlog.get_logger()


class SupervisedTask(Task):  # type: ignore[misc]
    """The base class of every task. It shows the supervisor that its process is busy."""

    lease_table: LeaseTable  # set by the worker before it forks

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with self.lease_table.register_process():
            return self.run(*arguments, **options)

    @cached_property
    def store(self) -> Store:
        return Store(load_settings())


class JobContext:
    """What a handler can do with its job."""

    def __init__(self, store: Store, claim: Claim, timeout_s: float) -> None:
        self.limits = store.limits
        # The supervisor kills a handler that has not returned by this time.
        self.deadline = time.monotonic() + timeout_s
        self._store = store
        self._claim = claim
        self._next_report_time = time.monotonic() + REPORT_INTERVAL_S

    def load_table(self) -> tuple[Table, list[ColumnSummary]]:
        return retry_until_available(
            lambda: self._store.datasets.load_opened(self._claim.dataset, self._claim.columns)
        )

    def report_progress(self, progress: float, **outputs: Any) -> None:
        """Rate-limited to one write per REPORT_INTERVAL_S, so a short job makes none."""
        if time.monotonic() < self._next_report_time:
            return
        interval_s = REPORT_INTERVAL_S
        try:
            self._store.leases.report_progress(self._claim.lease, progress, outputs)
        except StoreUnavailable, StoreFull:
            interval_s = REPORT_BACKOFF_S
        self._next_report_time = time.monotonic() + interval_s


def run_next_job(
    store: Store,
    lease_table: LeaseTable,
    job_type: JobType,
    handler: JobHandler,
    is_short: bool = False,
) -> Document | None:
    """Returns the job's id and outcome for Celery's events, or None if it ended no job."""
    if lease_table.is_closed:
        return None
    token = generate_id()
    claim = retry_until_available(lambda: store.leases.claim_job(job_type, token, is_short))
    if claim is None:
        return None
    lease_table.set_lease(lease := claim.lease)
    with structlog.contextvars.bound_contextvars(job_id=lease.job_id):
        log.info("Job started", attempt=claim.attempt, pid=os.getpid())
        start_time = time.monotonic()
        try:
            spec = job_type.parse_spec(claim.spec)
            result = handler(spec, JobContext(store, claim, spec.timeout_s))
            is_committed = retry_until_available(lambda: store.leases.complete_job(lease, result))
            outcome = {"status": "succeeded", "model_id": result.model_id}
        except Exception as exception:
            error = _convert_to_job_error(exception)
            is_committed = retry_until_available(lambda: store.leases.fail_job(lease, error))
            outcome = {"status": "failed", "code": error.code}
        if not is_committed:
            log.info("Result discarded: the job was cancelled, timed out or reassigned")
            return None
        log.info("Job ended", **outcome, seconds=round(time.monotonic() - start_time, 4))
        return {"job_id": lease.job_id, **outcome}


def retry_until_available[T](call: Callable[[], T]) -> T:
    """Retries during an outage of Redis, which then costs neither an attempt nor a result."""
    while True:
        try:
            return call()
        except StoreUnavailable:
            time.sleep(RETRY_INTERVAL_S)


def _convert_to_job_error(exception: Exception) -> RegfitError:
    if isinstance(exception, RegfitError):
        return exception
    if isinstance(exception, MemoryError):
        detail = "The worker ran out of memory. Submit a smaller job, or give it more memory."
        return RegfitError("out_of_memory", detail)
    log.error("The job raised an unexpected error", exc_info=exception)
    return RegfitError(
        "internal_error",
        f"The job stopped with an unexpected {type(exception).__name__}. The worker's log has the "
        "traceback, under this job's id.",
    )
