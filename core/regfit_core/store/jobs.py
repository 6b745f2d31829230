"""Jobs as the API sees them. The worker's operations are in leases.py."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from celery import Celery

from regfit_core.errors import Conflict, NotFound, QueueFull, StoreFull
from regfit_core.identifiers import check_name, generate_id
from regfit_core.job_status import ENDED_STATUSES
from regfit_core.limits import get_setting_name
from regfit_core.specs.cost import MAX_SHORT_JOB_S
from regfit_core.specs.job_types import JOB_TYPES, JobQueue
from regfit_core.store.broker import publish_task
from regfit_core.store.datasets import build_dataset_not_found_error, stage_dataset
from regfit_core.store.encoding import (
    Document,
    Page,
    decode_hash,
    decode_json,
    decode_text,
    encode_json,
    format_timestamp,
)
from regfit_core.store.idempotency import Idempotency
from regfit_core.store.keys import DEFAULT_JOB_TYPE, Key
from regfit_core.store.models import decode_model
from regfit_core.store.repository import Repository, check_page
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import Table
from regfit_core.warning_records import create_warning

# The longest blocking read. It is below the socket timeout, which detects a frozen Redis.
MAX_BLOCK_S = 0.5

NO_WORKER = create_warning(
    "no_worker", "No worker is alive, so this job waits. Start one with `regfit worker`."
)
FAULTY_WORKER = create_warning(
    "faulty_worker",
    "Every worker has a frozen fitting process or none that starts, so this job may wait. "
    "See the workers' logs.",
)
FROZEN_PROCESS = create_warning(
    "frozen_process", "This job's process is frozen. Unless it resumes, the job runs again."
)


def has_ended(job: Document) -> bool:
    return job["status"] in ENDED_STATUSES


@dataclass
class JobRepository(Repository):
    """A job's summary has the fields of `_decode_summary`. Its document adds `model` and its
    type's `output_fields`. A field that does not apply is None or empty.
    """

    _publisher: Celery

    def submit(
        self,
        spec: Any,
        data: Table | str,
        columns: Sequence[str],
        idempotency: Idempotency | None = None,
        summaries: Sequence[ColumnSummary] | None = None,
        *,
        estimated_s: float = math.inf,
        callback_url: str | None = None,
    ) -> Document:
        """Stores a job of the type that `spec`'s class is registered for, and publishes its task.

        `data` is an inline table, with its `summaries` if known, or a dataset's id. The job loads
        only `columns`. A repeated `idempotency` returns the first job in its current state.
        `estimated_s` selects the short or the long queue.
        Raises QueueFull, StoreFull, NotFound (the dataset) and Conflict (the key).
        """
        job_type = next(each for each in JOB_TYPES.values() if type(spec) is each.spec_class)
        queue = JobQueue(job_type, is_short=estimated_s <= MAX_SHORT_JOB_S)
        headline = {name: getattr(spec, name) for name in job_type.summary_fields}
        if headline.get("name") is not None:
            check_name(headline["name"])
        job_id, dataset_id = generate_id(), data if isinstance(data, str) else generate_id()
        try:
            with self._begin_upload() as upload:
                dataset = (
                    []
                    if isinstance(data, str)
                    else stage_dataset(upload, dataset_id, data, summaries)
                )
                reply = upload.run_script(
                    "submit_job",
                    job_id,
                    job_type.name,
                    queue.name,
                    callback_url or "",
                    encode_json(headline),
                    encode_json({"spec": spec, "columns": list(columns)}),
                    spec.timeout_s,
                    *((idempotency.key, idempotency.body) if idempotency else ("", "")),
                    self._limits.queued_jobs,
                    upload.quota,
                    dataset_id,
                    *dataset,
                )
        except StoreFull:
            # A retry needs no quota, but can be rejected before its key is looked up.
            if idempotency and (earlier_job := self.replay(idempotency)):
                return earlier_job
            raise
        match reply:
            case b"queue_full":
                raise QueueFull(
                    "queue_full",
                    f"{self._limits.queued_jobs:,} jobs are waiting, which is the limit "
                    f"({get_setting_name('queued_jobs')}). Try again shortly, or add workers.",
                )
            case b"no_dataset":
                raise build_dataset_not_found_error(dataset_id)
            case [_, _, missing_task_count] if missing_task_count > 0:
                publish_task(self._publisher, queue)
        return decode_job(job_id, reply)

    def replay(self, idempotency: Idempotency) -> Document | None:
        """The job created with this key, if any. Raises Conflict if its request differed.

        Call it when a request's dataset is missing: a temporary one is deleted when its job ends.
        """
        reply = self._connection.run_query("replay_job(...)", idempotency.key, idempotency.body)
        return None if reply is None else decode_job("", reply)

    def get(self, job_id: str) -> Document:
        return decode_job(job_id, self._connection.run_query("describe_job(...)", job_id))

    def wait(self, job: Document, timeout_s: float) -> Document:
        """Returns the current state of `job` when it ends, or after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        while not has_ended(job) and (remaining_s := deadline - time.monotonic()) > 0:
            block_ms = math.ceil(min(remaining_s, MAX_BLOCK_S) * 1000)
            with self._connection.use_client() as client:
                # From the stream's start, to include an end since `job` was read.
                client.xread({Key.JOB_END + job["id"]: 0}, block=block_ms)
            job = self.get(job["id"])
        return job

    def list_page(self, limit: int = 50, cursor: str | None = None, **filters: str) -> Page:
        """The jobs that match every filter: `status`, `type`, `name` and `dataset`."""
        check_page(limit, cursor)
        items: list[Document] = []
        while True:
            max_score = f"({cursor}" if cursor else "+inf"
            arguments = limit - len(items), max_score, encode_json(filters)
            summaries, next_score = self._connection.run_script("list_jobs", *arguments)
            items += (_decode_summary(decode_hash(summary)) for summary in summaries)
            cursor = None if next_score is None else str(next_score)
            if cursor is None or len(items) == limit:
                return {"items": items, "next": cursor}

    def cancel(self, job_id: str) -> Document:
        """Ends the job at once, unless it has ended. Its worker then kills its process."""
        return decode_job(job_id, self._connection.run_script("cancel_job", job_id))

    def delete(self, job_id: str) -> None:
        """Deletes an ended job and its Idempotency-Key, but not its models."""
        match self._connection.run_script("delete_job", job_id):
            case None:
                raise _build_job_not_found_error(job_id)
            case b"not_ended":
                raise Conflict("job_not_ended", f"Job {job_id} has not ended. Cancel it first.")


def decode_job(job_id: str, reply: Any) -> Document:
    if reply is None:
        raise _build_job_not_found_error(job_id)
    if reply == b"key_reused":
        raise Conflict(
            "idempotency_key_reused",
            "This Idempotency-Key was used with another body or query. Send a new key for a new "
            "job.",
        )
    fields, model = decode_hash(reply[0]), reply[1]
    job = _decode_summary(fields)
    # A newer release may have stored a type that is not registered here.
    job_type = JOB_TYPES.get(job["type"])
    output_fields = job_type.output_fields if job_type else ()
    outputs = {name: decode_json(fields.get(name), []) for name in output_fields}
    for name in job_type.progress_fields if job_type else ():
        outputs[name] = decode_json(fields.get(name)) if job["status"] == "running" else None
    return {**job, **outputs, "model": decode_model(*model) if model else None}


def _decode_summary(fields: dict[str, bytes]) -> Document:
    return {
        "id": fields["id"].decode(),
        "type": decode_text(fields.get("type")) or DEFAULT_JOB_TYPE,
        "status": fields["status"].decode(),
        **decode_json(fields["headline"]),
        "queue_position": fields.get("queue_position"),
        "progress": float(fields["progress"]),
        "attempts": int(fields["attempts"]),
        "created_at": format_timestamp(fields["created_at"]),
        "started_at": format_timestamp(fields.get("started_at")),
        "finished_at": format_timestamp(fields.get("finished_at")),
        "error": decode_json(fields.get("error")),
        "warnings": _list_warnings(fields),
        "model_id": decode_text(fields.get("model_id")),
        "callback_url": decode_text(fields.get("callback_url")),
        "callback": _decode_callback(fields) if "callback_url" in fields else None,
    }


def _list_warnings(fields: dict[str, Any]) -> Any:
    if fields.get("healthy_workers") == 0:
        return [FAULTY_WORKER if fields["faulty_workers"] else NO_WORKER]
    return [FROZEN_PROCESS] if "frozen" in fields else decode_json(fields.get("warnings"), [])


def _decode_callback(fields: dict[str, bytes]) -> Document:
    return {
        "status": fields["callback_status"].decode(),
        "attempts": int(fields.get("callback_attempts", 0)),
        "last_error": decode_text(fields.get("callback_error")),
        "delivered_at": format_timestamp(fields.get("callback_delivered_at")),
    }


def _build_job_not_found_error(job_id: str) -> NotFound:
    return NotFound("job_not_found", f"There is no job {job_id[:80]!r}. It may have expired.")
