"""The statuses of a job, shared by the store, the service and the client."""

from typing import Literal, get_args

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

JOB_STATUSES: tuple[JobStatus, ...] = get_args(JobStatus)
ENDED_STATUSES: tuple[JobStatus, ...] = ("succeeded", "failed", "cancelled")
