"""Progress bars, on standard error and only when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from regfit.cli.output import Document, print_warnings

if TYPE_CHECKING:
    from regfit.data.upload import Upload
    from regfit.jobs import Job


@contextmanager
def track_upload(file: Upload) -> Iterator[Upload]:
    with _open_progress_bar("Uploading") as update:

        def on_progress(sent_bytes: int, size: int) -> None:
            description = "Uploading" if sent_bytes < size else "Reading"
            note = f"{sent_bytes / 1e6:,.1f} of {size / 1e6:,.1f} MB"
            update(description=description, completed=sent_bytes / size, note=note)

        file.on_progress = on_progress
        yield file


def wait_for_job(job: Job) -> None:
    """Shows a progress bar, and once the warnings of a queued job."""
    has_warned = False
    with _open_progress_bar("Queued") as update:

        def on_progress(job: Job) -> None:
            nonlocal has_warned
            description = "Queued" if job.status == "queued" else "Fitting"
            note = describe_activity(job.document)
            update(description=description, completed=job.progress, note=note)
            if job.status == "queued" and job.document["warnings"] and not has_warned:
                print_warnings(job.document["warnings"])
                has_warned = True

        job.wait(on_progress=on_progress)


def describe_activity(job: Document) -> str:
    """A queued job's position, or a running job's candidate and J."""
    if job["status"] != "running":
        return f"position {job['queue_position']}" if job["status"] == "queued" else ""
    candidate, history = job["current_candidate"] or {}, job["j_history"]
    values = {
        "degree": candidate.get("degree"),
        "λ": candidate.get("lambda"),
        "J": history[-1] if history else None,
    }
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items() if value is not None)


@contextmanager
def _open_progress_bar(description: str) -> Iterator[Callable[..., None]]:
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.fields[note]}",
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        yield partial(bars.update, bars.add_task(description, total=1, note=""))
