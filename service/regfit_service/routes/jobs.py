"""Submitting fits, and polling them."""

import re
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue
from structlog.contextvars import bind_contextvars

from regfit_core.errors import InvalidInput, StoreUnavailable
from regfit_core.limits import get_setting_name
from regfit_core.store import Document, Page, has_ended
from regfit_service.middleware.context import get_body, get_context
from regfit_service.routes.blueprint import FILE_BODIES, Blueprint
from regfit_service.routes.submission import submit_file, submit_json
from regfit_service.schemas.fit import (
    FileFitOptions,
    FitRequestSchema,
    JsonFitOptions,
    SubmitHeaders,
)
from regfit_service.schemas.resource_requests import JobPageOptions, WaitOptions
from regfit_service.schemas.resources import JobSchema, JobSummarySchema, build_page_schema

blueprint = Blueprint("jobs", __name__, description="Fits, from submission to completion.")

_WAIT_STEP_S = 1.0
_PREFER_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)
_EXAMPLE = {"kind": "linear", "x": [1, 2, 3, 4], "y": [3, 5, 7, 10], "degree": 2, "lambda": 1}


@blueprint.post("/v1/jobs")
@blueprint.query(JsonFitOptions)
@blueprint.arguments(SubmitHeaders, location="headers")
@blueprint.arguments(FitRequestSchema, example=_EXAMPLE)
@blueprint.response(202, JobSchema)
@blueprint.alt_response(200, schema=JobSchema, success=True)
def submit_job(headers: dict[str, str], fit: dict[str, Any]) -> ResponseReturnValue:
    """Submit a fit"""
    return _acknowledge_job(submit_json(fit, headers.get("idempotency_key")), headers)


@blueprint.post("/v1/jobs/file")
@blueprint.query(FileFitOptions)
@blueprint.arguments(SubmitHeaders, location="headers")
@blueprint.request_body(FILE_BODIES)
@blueprint.response(202, JobSchema)
@blueprint.alt_response(200, schema=JobSchema, success=True)
def submit_job_on_file(headers: dict[str, str], **options: Any) -> ResponseReturnValue:
    """Submit a fit on a table file, which is kept only until the job ends"""
    return _acknowledge_job(submit_file(options, headers.get("idempotency_key")), headers)


@blueprint.get("/v1/jobs")
@blueprint.query(JobPageOptions)
@blueprint.response(200, build_page_schema(JobSummarySchema))
def list_jobs(**options: Any) -> Page:
    """List jobs, newest first"""
    return get_context().store.jobs.list_page(**options)


@blueprint.get("/v1/jobs/<job_id>")
@blueprint.query(WaitOptions)
@blueprint.response(200, JobSchema)
def get_job(job_id: str, wait: float) -> Document:
    """Get a job, or wait until it ends"""
    if wait > (max_wait_s := get_context().limits.wait_s):
        raise InvalidInput(
            "wait_too_long",
            f"The option 'wait' is over the limit of {max_wait_s} s "
            f"({get_setting_name('wait_s')}). Use a shorter wait, and poll again.",
        )
    return _wait_for_publication(_wait_for_job(get_context().store.jobs.get(job_id), wait))


@blueprint.post("/v1/jobs/<job_id>/cancel")
@blueprint.query()
@blueprint.response(200, JobSchema)
def cancel_job(job_id: str) -> Document:
    """Cancel a job, unless it has ended"""
    return get_context().store.jobs.cancel(job_id)


@blueprint.delete("/v1/jobs/<job_id>")
@blueprint.query()
@blueprint.response(204)
def delete_job(job_id: str) -> None:
    """Delete an ended job, keeping its models"""
    get_context().store.jobs.delete(job_id)


def _acknowledge_job(job: Document, headers: dict[str, str]) -> ResponseReturnValue:
    # The body's memory and its concurrency slot must not be held during the wait.
    get_body().close()
    bind_contextvars(job_id=job["id"])
    if preference := _PREFER_WAIT.search(headers.get("prefer", "")):
        # The job is accepted even if Redis fails now. A preference over the limit is capped.
        with suppress(StoreUnavailable):
            timeout_s = min(float(preference[1]), get_context().limits.wait_s)
            job = _wait_for_publication(_wait_for_job(job, timeout_s))
    return job, 200 if preference and has_ended(job) else 202, {"Location": f"/v1/jobs/{job['id']}"}


def _wait_for_publication(job: Document) -> Document:
    """Showing a new version acknowledges that it is the name's latest."""
    if job["model"] and job["model"]["version"]:
        get_context().models.wait_for_propagation()
    return job


def _wait_for_job(job: Document, timeout_s: float) -> Document:
    """Returns early if no slot is free, the server shuts down, or the client disconnects."""
    if not timeout_s or has_ended(job):
        return job
    context, deadline, disconnected = get_context(), time.monotonic() + timeout_s, threading.Event()
    with ExitStack() as resources:
        if not resources.enter_context(context.concurrency.long_polls.acquire_slot(False)):
            return job
        # Under other WSGI servers, a disconnected client's wait runs until its timeout.
        if watch_disconnect := request.environ.get("regfit.watch_disconnect"):
            if (stop_watching := watch_disconnect(disconnected.set)) is None:
                return job
            resources.callback(stop_watching)
        while (remaining_s := deadline - time.monotonic()) > 0:
            job = context.store.jobs.wait(job, min(remaining_s, _WAIT_STEP_S))
            if has_ended(job) or context.shutdown_requested.is_set() or disconnected.is_set():
                break
    return job
