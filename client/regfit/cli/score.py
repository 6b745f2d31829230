"""regfit predict, evaluate and plot: using a fitted model."""

import json
from pathlib import Path
from typing import Any

import click

import regfit
from regfit.cli import options, output
from regfit.cli.options import FILE, NumberListType
from regfit.cli.progress import track_upload
from regfit.cli.reports import print_metrics
from regfit_core.specs.reading import ReadOptions


@click.command()
@click.argument("model")
@click.argument("file", type=FILE, default="-")
@click.option("--keep", metavar="COL", multiple=True, help="Carry this column through. Repeatable.")
@click.option("--threshold", type=float, help="The probability from which a row is positive.")
@click.option("--interval", type=float, metavar="LEVEL", help="Add prediction intervals: 0.95.")
@options.output_option
@options.pass_read_options
@options.json_option
@options.pass_client
def predict(
    client: regfit.Client,
    model: str,
    file: Path,
    out: Path | None,
    reading: ReadOptions,
    as_json: bool,
    **query: Any,
) -> None:
    """Score a table, and print CSV with a row for each of its rows.

    MODEL is an id, NAME, NAME@3 or NAME@ALIAS. Without FILE, reads standard input.
    """
    from regfit.data.sources import to_query

    accept = "application/json" if as_json else "text/csv"
    with track_upload(options.open_upload(file)) as upload:
        query |= to_query(reading)
        response = client.connection.post_rows(model, "predict", upload, query, accept)
    output.write_output(response.content + b"\n" if as_json else response.content, out)
    if as_json:
        output.print_warnings(response.json()["warnings"])
        return
    if positive := response.headers.get("Regfit-Positive"):
        label = output.format_cell(json.loads(positive))
        output.print_status(f"The probabilities are for the class {label}.")
    output.print_warnings(json.loads(response.headers.get("Regfit-Warnings", "[]")))


@click.command()
@click.argument("model")
@click.argument("file", type=FILE, default="-")
@click.option("--target", metavar="COL", help="The target, if it is not named as in training.")
@click.option("--y", type=FILE, help="Or a file that holds the target alone.")
@options.weights_option
@options.pass_read_options
@options.json_option
@options.pass_client
def evaluate(
    client: regfit.Client, model: str, file: Path, y: Path | None, as_json: bool, **query: Any
) -> None:
    """Measure a model on a table of labelled rows."""
    with track_upload(options.open_upload(file)) as upload:
        if y is None:
            result = client.models.evaluate(model, upload, **query)
        else:
            result = client.model(model).evaluate(upload, options.open_upload(y), **query)
    if as_json:
        output.print_json(result)
    else:
        weighted = f", weighted by {result['weights']}" if result["weights"] else ""
        output.print_result(
            f"Model {result['model_id']} on {result['rows']:,} rows{weighted}", bold=True
        )
        print_metrics({"model": result["metrics"], "baseline": result["baseline"]})
    output.print_warnings(result["warnings"])


@click.command()
@click.argument("model")
@click.argument("name", metavar="[PLOT]", required=False)
@options.create_image_option("--out", "-o", help="A .png or .svg file.  [default: MODEL-PLOT.png]")
@click.option("--range", "range_", type=NumberListType(float), help="Min,max for each input.")
@click.option("--points", type=int, help="Grid points along each input.  [default: 200]")
@click.option(
    "--input", "inputs", metavar="COL", multiple=True, help="For effect. Twice for a pair."
)
@options.pass_client
def plot(
    client: regfit.Client,
    model: str,
    name: str | None,
    out: Path | None,
    range_: float | list[float] | None,
    points: int | None,
    inputs: tuple[str, ...],
) -> None:
    """Write a plot of a model, and print the file's name.

    PLOT is curve, boundary, surface, effect, residuals, roc, calibration, lift, path, coefficients
    or cost. By default, it is effect with --input, and otherwise the model's first plot.
    """
    bounds = [range_] if isinstance(range_, float) else range_
    format_ = options.get_image_format(out)
    image = client.models.plot(
        model, name, format=format_, range=bounds, points=points, input=inputs
    )
    file = out or Path(f"{model}-{image.name}.png")
    image.save(file)
    output.print_result(str(file))
