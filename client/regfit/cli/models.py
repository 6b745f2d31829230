"""regfit models"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from regfit.cli import options, output, reports, score
from regfit.cli.exit_codes import ExitCode
from regfit_core.model.description import format_basis

if TYPE_CHECKING:
    from regfit.client import Client
    from regfit.registry import Promotion


@click.group()
def models() -> None:
    """List, plot, promote, export, import and delete models.

    MODEL is an id, NAME@3, NAME@ALIAS, NAME@latest, or NAME: its prod alias, else its latest.
    """


@models.command("list")
@click.argument("name", required=False)
@options.limit_option
@options.json_option
@options.pass_client
def list_models(client: Client, name: str | None, limit: int, as_json: bool) -> None:
    """List models, or the versions of NAME, newest first."""
    output.print_listing("models", client.models.list(name, limit + 1), _to_row, limit, as_json)


@models.command("show")
@click.argument("model")
@options.json_option
@options.pass_client
def show_model(client: Client, model: str, as_json: bool) -> None:
    """Show a model's metrics and coefficients."""
    document = client.models.get(model)
    (output.print_json if as_json else reports.print_model)(document)
    output.print_warnings(document["warnings"])


@models.command()
@click.argument("model", metavar="NAME[@VERSION]")
@click.option("--alias", default="prod", show_default=True, help="The alias to move.")
@click.option(
    "--if-better-on",
    type=options.FILE,
    help="Only if its loss on these labelled rows is lower than the alias's now. Else exit with 3.",
)
@options.weights_option
@options.pass_read_options
@options.json_option
@options.pass_client
def promote(
    client: Client, model: str, if_better_on: Path | None, as_json: bool, **query: Any
) -> None:
    """Point an alias to a version: a deploy, or a rollback. By default, to the latest."""
    rows = if_better_on and options.open_upload(if_better_on)
    promotion = client.models.promote(model, if_better_on=rows, **query)
    output.print_text_or_json(_format_promotion(promotion), asdict(promotion), as_json)
    if not promotion.promoted:
        sys.exit(ExitCode.NOT_BETTER)


@models.command()
@click.argument("name")
@click.argument("alias")
@options.pass_client
def unalias(client: Client, name: str, alias: str) -> None:
    """Remove an alias. Its version stays."""
    client.models.remove_alias(name, alias)
    output.print_status(f"Removed the alias {name}@{alias}.")


@models.command()
@click.argument("model")
@options.output_option
@options.pass_client
def export(client: Client, model: str, out: Path | None) -> None:
    """Print a model as one portable JSON file."""
    output.write_output(client.models.export(model), out)


@models.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="Publish it as the next version of this name.")
@options.json_option
@options.pass_client
def import_model(client: Client, file: IO[bytes], name: str | None, as_json: bool) -> None:
    """Add an exported model to this server, and print what it is now called."""
    document = client.models.add(file, name)
    output.print_text_or_json(reports.format_model_ref(document), document, as_json)


@models.command()
@click.argument("model", metavar="ID|NAME@VERSION")
@options.pass_client
def delete(client: Client, model: str) -> None:
    """Delete a model that no alias points to."""
    client.models.delete(model)
    output.print_status(f"Deleted model {model}.")


models.add_command(score.plot)


def _to_row(model: output.Document) -> output.Document:
    return {
        "model": reports.format_model_ref(model),
        "aliases": ", ".join(model["aliases"]),
        **{key: model[key] for key in ("kind", "target")},
        "basis": format_basis(model),
        "λ": model["lambda"],
        "CV loss": model["cv_loss"],
        "created": output.format_local_time(model["created_at"]),
    }


def _format_promotion(promotion: Promotion) -> str:
    alias = f"{promotion.name}@{promotion.alias}"
    version, previous = promotion.version, promotion.previous_version
    losses = ""
    if promotion.metric:
        loss, previous_loss = map(output.format_cell, (promotion.loss, promotion.previous_loss))
        losses = f" Its {reports.format_metric(promotion.metric)} is {loss}"
        comparison = f", against {previous_loss} for version {previous}."
        losses += "." if previous in (None, version) else comparison
    if not promotion.promoted:
        return f"Version {version} is not better, so {alias} has not moved.{losses}"
    return f"{alias} {'is still' if previous == version else 'is now'} version {version}.{losses}"
