"""Submitting, polling and cancelling jobs."""

import math
import time
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self, Unpack

from regfit.connection import Connection, Document, build_path
from regfit.errors import FitFailed, JobCancelled
from regfit.images import PlotImage, PlotOptions, fetch_image
from regfit_core.job_status import ENDED_STATUSES, JobStatus

if TYPE_CHECKING:
    from regfit.model import Model

# Long polls are short, so that no proxy or read timeout limits the duration of a fit.
# POLL_WAIT_S does not exceed the minimum of REGFIT_MAX_WAIT_S.
SUBMIT_WAIT_S = 5
POLL_WAIT_S = 1
PROGRESS_WAIT_S = 0.2
# A busy server responds to a long poll immediately.
MIN_POLL_INTERVAL_S = 0.1


class Job:
    """`document` is the last fetched state of the job; `refresh` and `wait` update it."""

    def __init__(self, connection: Connection, document: Document) -> None:
        self._connection = connection
        self.document = document
        self.id: str = document["id"]

    @property
    def status(self) -> JobStatus:
        status: JobStatus = self.document["status"]
        return status

    @property
    def ended(self) -> bool:
        return self.status in ENDED_STATUSES

    @property
    def progress(self) -> float:
        return float(self.document["progress"])

    @property
    def queue_position(self) -> int | None:
        """While it is queued: 1 for the next job of its queue."""
        position: int | None = self.document["queue_position"]
        return position

    @property
    def candidates(self) -> list[Document]:
        """For a list of λ or degrees, one entry each, in the requested order."""
        return list(self.document["candidates"])

    def refresh(self) -> Self:
        self.document = self._connection.get(build_path("jobs", self.id))
        return self

    def wait(
        self, timeout_s: float | None = None, on_progress: Callable[[Self], None] | None = None
    ) -> Self:
        """Returns once the job has ended. A TimeoutError leaves the job running."""
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        wait_s = PROGRESS_WAIT_S if on_progress else POLL_WAIT_S
        while not self.ended:
            requested_at = time.monotonic()
            wait = round(max(0, min(wait_s, deadline - requested_at)), 3)
            self.document = self._connection.get(build_path("jobs", self.id), wait=wait)
            if on_progress:
                on_progress(self)
            if not self.ended:
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {self.id} is still {self.status}.")
                time.sleep(max(0, requested_at + MIN_POLL_INTERVAL_S - time.monotonic()))
        return self

    def result(self, timeout_s: float | None = None) -> Model:
        """Waits for the model, the best one of a list. Raises FitFailed or JobCancelled."""
        from regfit.model import Model

        self.wait(timeout_s).raise_unless_succeeded()
        # If the model has been deleted, this request raises NotFound.
        path = build_path("models", self.document["model_id"])
        return Model(self.document["model"] or self._connection.get(path), self._connection)

    def raise_unless_succeeded(self) -> None:
        if self.status == "cancelled":
            raise JobCancelled("cancelled", f"Job {self.id} was cancelled.")
        if error := self.document["error"]:
            raise FitFailed(error["code"], error["message"])

    def cancel(self) -> Self:
        """Has no effect on a job that has ended: check `status`."""
        path = build_path("jobs", self.id, "cancel")
        self.document = self._connection.post(path, is_idempotent=True)
        return self

    def plot(self, **options: Unpack[PlotOptions]) -> PlotImage:
        """The candidates side by side, once the job has ended."""
        path = build_path("jobs", self.wait().id, "plots", "compare")
        return fetch_image(self._connection, path, **options)

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.status}, {self.progress:.0%}>"


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, job_id: str) -> Job:
        return Job(self._connection, self._connection.get(build_path("jobs", job_id)))

    def list(
        self,
        limit: int | None = None,
        *,
        status: JobStatus | None = None,
        type: str | None = None,
        name: str | None = None,
        dataset: str | None = None,
    ) -> Iterator[Document]:
        """Summaries of the jobs that match every given filter, newest first."""
        return self._connection.iterate_items(
            build_path("jobs"), limit, status=status, type=type, name=name, dataset=dataset
        )

    def delete(self, job_id: str) -> None:
        """Deletes an ended job, but not its models."""
        self._connection.request("DELETE", build_path("jobs", job_id))


def post_job(connection: Connection, request: Document, wait: bool) -> Job:
    """Submits `request` with an idempotency key, so that retries create one job."""
    idempotency_key = uuid.uuid4().hex

    def post(**extra_headers: str) -> Job:
        headers = {"Idempotency-Key": idempotency_key, **extra_headers}
        document = connection.post(build_path("jobs"), request, headers=headers, is_idempotent=True)
        return Job(connection, document)

    wait_s = int(min(SUBMIT_WAIT_S, connection.timeout_s / 2))
    try:
        return post(Prefer=f"wait={wait_s}") if wait else post()
    except KeyboardInterrupt:
        # The job's id is unknown without the response. The same key returns the job again.
        with connection.suppress_cleanup_errors():
            post().cancel()
        raise
