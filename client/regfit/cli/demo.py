"""regfit demo: what λ does, in the two classic experiments."""

from pathlib import Path
from typing import NamedTuple

import click

import regfit
from regfit.cli import options
from regfit.cli.output import Document, print_result, print_table
from regfit.cli.progress import wait_for_job
from regfit_core.errors import FitFailed
from regfit_core.samples import SAMPLES_DIRECTORY
from regfit_core.specs.fit import Kind

DEFAULT_OUTPUT_DIRECTORY = Path("regfit-demo")
LAMBDAS = {0: "overfit", 1: "good fit", 10: "underfit"}


class Experiment(NamedTuple):
    kind: Kind
    degree: int
    exercise_stem: str


EXPERIMENTS = (Experiment("linear", 5, "ex5Lin"), Experiment("logistic", 6, "ex5Log"))


@click.command()
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory with the exercise's ex5Linx.dat, ex5Liny.dat, ex5Logx.dat and ex5Logy.dat.",
)
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_OUTPUT_DIRECTORY,
    show_default=True,
    help="Where to write the plots.",
)
@options.pass_client
def demo(client: regfit.Client, data_directory: Path | None, output_directory: Path) -> None:
    """Overfit, fit and underfit two small tables, at λ = 0, 1 and 10."""
    run_demo(client, data_directory, output_directory)


def run_demo(client: regfit.Client, data_directory: Path | None, output_directory: Path) -> None:
    jobs = [_submit_experiment(client, experiment, data_directory) for experiment in EXPERIMENTS]
    output_directory.mkdir(parents=True, exist_ok=True)
    for experiment, job in zip(EXPERIMENTS, jobs, strict=True):
        wait_for_job(job)
        job.raise_unless_succeeded()
        rows = job.document["model"]["rows"]
        print_result()
        print_result(
            f"{experiment.kind.capitalize()}, degree {experiment.degree}, {rows} rows", bold=True
        )
        models = [_get_candidate_model(client, candidate) for candidate in job.candidates]
        print_table(
            ["λ", "‖θ‖", "J", "", "model"],
            [
                [lambda_, model["norm_theta"], model["cost"], label, model["id"]]
                for (lambda_, label), model in zip(LAMBDAS.items(), models, strict=True)
            ],
        )
        image = output_directory / f"{experiment.kind}.png"
        job.plot().save(image)
        print_result(f"Plot: {image}")

    print_result()
    print_result("Score a point with the logistic model at λ = 1:")
    print_result(
        f"  curl {client.connection.url}/v1/models/{jobs[-1].candidates[1]['model_id']}/predict"
        """ -d '{"x": [[0.25, 0.5]]}'"""
    )


def _submit_experiment(
    client: regfit.Client, experiment: Experiment, data_directory: Path | None
) -> regfit.Job:
    if data_directory is None:
        x, y, target = SAMPLES_DIRECTORY / f"{experiment.kind}.csv", None, "y"
    else:
        x, y = (data_directory / f"{experiment.exercise_stem}{part}.dat" for part in "xy")
        target = None
    return client.submit(
        x, y, kind=experiment.kind, target=target, degree=experiment.degree, lambda_=list(LAMBDAS)
    )


def _get_candidate_model(client: regfit.Client, candidate: Document) -> Document:
    if error := candidate["error"]:
        raise FitFailed(error["code"], f"At λ = {candidate['lambda']:g}: {error['message']}")
    return client.models.get(candidate["model_id"])
