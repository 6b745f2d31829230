"""regfit fit"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import regfit
from regfit.cli import options
from regfit.cli.options import FILE
from regfit.cli.output import exit_with_error, print_json, print_status, print_text_or_json
from regfit.cli.progress import track_upload, wait_for_job
from regfit.cli.reports import print_job_result, print_job_warnings
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.options import list_options
from regfit_core.specs.reading import ReadOptions

# --missing-values is both a fit option and a read option, and has one flag.
FIT_OPTIONS = [option for option in list_options(FitSpec) if not hasattr(ReadOptions, option.name)]


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option("--y", type=FILE, help="A file that holds the target alone, instead of --target.")
@click.option("--dataset", metavar="ID", help="An uploaded table, instead of FILE.")
@options.add_flags(FIT_OPTIONS)
@click.option("--no-missing-values", is_flag=True, help="A sentinel value such as -999 is real.")
@options.pass_read_options
@options.create_image_option("--plot", help="Write the plot to this .png or .svg file.")
@click.option("--callback-url", metavar="URL", help="Gets a signed POST when the job ends.")
@click.option("--no-wait", is_flag=True, help="Print the job's id and return at once.")
@options.json_option
@options.pass_client
def fit(
    client: regfit.Client,
    file: Path | None,
    y: Path | None,
    reading: ReadOptions,
    no_missing_values: bool,
    plot: Path | None,
    no_wait: bool,
    as_json: bool,
    **request: Any,
) -> None:
    """Fit a model to a table.

    FILE is CSV, text, xlsx, Parquet, Arrow or JSON; - reads standard input. A list of λ or
    degrees fits one model each and compares them. Ctrl-C cancels the job.
    """
    if (file is None) == (request["dataset"] is None):
        raise click.UsageError("Give either FILE or --dataset.")
    if (y is None) == (request["target"] is None):
        raise click.UsageError("Give either --target or --y.")
    if no_wait and plot:
        raise click.UsageError("--plot needs the result, so it cannot go with --no-wait.")
    if reading.missing_values or no_missing_values:
        request["missing_values"] = reading.missing_values
    if file is None:
        if replace(reading, missing_values=()) != ReadOptions():
            raise click.UsageError("Read options apply to a dataset's upload, not to --dataset.")
        job = client.submit(y=y, **request)
    else:
        with track_upload(options.open_upload(file)) as upload:
            job = client.submit(upload, y and options.open_upload(y), reading=reading, **request)
    if no_wait:
        print_text_or_json(job.id, job.document, as_json)
        return

    try:
        wait_for_job(job)
    except KeyboardInterrupt:
        with client.connection.suppress_cleanup_errors():
            job.cancel()
        print_status(f"Job {job.id} is {job.status}.")
        raise
    report_job(job, as_json)
    if plot:
        _save_plot(client, job, plot)
    if request["name"] and job.document["model"]["version"] is None:
        exit_with_error(f"Model {job.document['model_id']} is stored but not published.")


def report_job(job: regfit.Job, as_json: bool) -> None:
    """Prints an ended job. Raises its error, if it has one."""
    if as_json:
        print_json(job.document)
    job.raise_unless_succeeded()
    if not as_json:
        print_job_result(job.document)
    print_job_warnings(job.document)


def _save_plot(client: regfit.Client, job: regfit.Job, file: Path) -> None:
    format_ = options.get_image_format(file)
    if len(job.candidates) > 1:
        job.plot(format=format_).save(file)
    else:
        client.models.plot(job.document["model_id"], format=format_).save(file)
    print_status(f"Wrote {file}")
