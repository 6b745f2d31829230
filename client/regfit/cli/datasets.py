"""regfit datasets"""

from pathlib import Path

import click

import regfit
from regfit.cli import options, output
from regfit.cli.output import Document
from regfit.cli.progress import track_upload
from regfit_core.specs.reading import ReadOptions

dataset_argument = click.argument("dataset_id", metavar="DATASET")


@click.group()
def datasets() -> None:
    """Upload tables once, to fit them many times."""


@datasets.command()
@click.argument("file", type=options.FILE, default="-")
@click.option("--name", help="A display name.  [default: the file's name]")
@options.pass_read_options
@options.json_option
@options.pass_client
def upload(
    client: regfit.Client, file: Path, name: str | None, reading: ReadOptions, as_json: bool
) -> None:
    """Store a table on the server, for `regfit fit --dataset`."""
    with track_upload(options.open_upload(file)) as table:
        dataset = client.datasets.upload(table, name=name, reading=reading)
    _print_dataset(dataset, as_json)


@datasets.command("list")
@options.limit_option
@options.json_option
@options.pass_client
def list_datasets(client: regfit.Client, limit: int, as_json: bool) -> None:
    """List datasets, newest first."""
    output.print_listing("datasets", client.datasets.list(limit + 1), _to_row, limit, as_json)


def _to_row(dataset: Document) -> Document:
    row = {key: dataset[key] for key in ("id", "name", "rows")}
    created = output.format_local_time(dataset["created_at"])
    return row | {"columns": len(dataset["columns"]), "created": created}


@datasets.command("show")
@dataset_argument
@options.json_option
@options.pass_client
def show_dataset(client: regfit.Client, dataset_id: str, as_json: bool) -> None:
    """Show a dataset's columns."""
    _print_dataset(client.datasets.get(dataset_id), as_json)


@datasets.command()
@dataset_argument
@options.pass_client
def delete(client: regfit.Client, dataset_id: str) -> None:
    """Delete a dataset. Its models, and jobs already accepted, are not affected."""
    client.datasets.delete(dataset_id)
    output.print_status(f"Deleted dataset {dataset_id}.")


def _describe_column(column: Document) -> list[object]:
    note = f"left out: {column['left_out']}" if column["left_out"] else ""
    return [column["name"], column["type"], column["missing"], note]


def _print_dataset(dataset: Document, as_json: bool) -> None:
    columns = dataset["columns"]
    if as_json:
        output.print_json(dataset)
    else:
        output.print_result(f"Dataset {dataset['id']}: {dataset['rows']:,} rows", bold=True)
        output.print_table(["column", "type", "missing", ""], map(_describe_column, columns))
    issues = [issue for column in columns for issue in column["doubts"]]
    output.print_warnings([*dataset["warnings"], *issues])
