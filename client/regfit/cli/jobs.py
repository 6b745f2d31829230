"""regfit jobs"""

from typing import Any

import click

import regfit
from regfit.cli import options, output
from regfit.cli.fit import report_job
from regfit.cli.progress import describe_activity, wait_for_job
from regfit.cli.reports import print_job_result, print_job_warnings
from regfit_core.job_status import JOB_STATUSES
from regfit_core.specs.job_types import JOB_TYPES

job_argument = click.argument("job_id", metavar="JOB")


@click.group()
def jobs() -> None:
    """List, watch, cancel and delete fits."""


@jobs.command("list")
@click.option("--status", type=click.Choice(JOB_STATUSES), help="Only jobs with this status.")
@click.option("--type", type=click.Choice(tuple(JOB_TYPES)), help="Only jobs of this type.")
@click.option("--name", help="Only jobs that publish under this name.")
@click.option("--dataset", metavar="ID", help="Only jobs on this dataset.")
@options.limit_option
@options.json_option
@options.pass_client
def list_jobs(client: regfit.Client, limit: int, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first."""
    output.print_listing("jobs", client.jobs.list(limit + 1, **filters), _to_row, limit, as_json)


def _format_status(job: output.Document) -> str:
    if job["status"] == "queued":
        return f"queued #{job['queue_position']}"
    return f"running {job['progress']:.0%}" if job["status"] == "running" else str(job["status"])


def _to_row(job: output.Document) -> output.Document:
    return {
        "id": job["id"],
        "status": _format_status(job),
        "kind": job["kind"],
        "target": job["target"],
        "created": output.format_local_time(job["created_at"]),
        "result": job["error"]["code"] if job["error"] else job["model_id"],
    }


@jobs.command("show")
@job_argument
@options.json_option
@options.pass_client
def show_job(client: regfit.Client, job_id: str, as_json: bool) -> None:
    """Show a job as it is now."""
    job = client.jobs.get(job_id)
    if as_json:
        output.print_json(job.document)
    else:
        progress = "" if job.ended else f", {job.progress:.0%}"
        output.print_result(f"Job {job.id}: {job.status}{progress}", bold=True)
        if note := describe_activity(job.document):
            output.print_result(note)
        if callback := job.document["callback"]:
            cause = f" {callback['last_error']}" if callback["last_error"] else ""
            attempts = f"attempts: {callback['attempts']}"
            output.print_result(f"Callback {callback['status']} ({attempts}).{cause}")
        if error := job.document["error"]:
            output.print_result(error["message"])
        print_job_result(job.document)
    print_job_warnings(job.document)


@jobs.command()
@job_argument
@options.json_option
@options.pass_client
def wait(client: regfit.Client, job_id: str, as_json: bool) -> None:
    """Wait for a job, and fail if it does. Ctrl-C leaves it running."""
    job = client.jobs.get(job_id)
    wait_for_job(job)
    report_job(job, as_json)


@jobs.command()
@job_argument
@options.pass_client
def cancel(client: regfit.Client, job_id: str) -> None:
    """Stop a queued or running job."""
    job = client.jobs.get(job_id).cancel()
    if job.status != "cancelled":
        output.exit_with_error(f"Job {job.id} had already {job.status}.")
    output.print_status(f"Job {job.id} is cancelled.")


@jobs.command()
@job_argument
@options.pass_client
def delete(client: regfit.Client, job_id: str) -> None:
    """Delete an ended job. Its models stay."""
    client.jobs.delete(job_id)
    output.print_status(f"Deleted job {job_id}.")
