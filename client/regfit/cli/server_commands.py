"""regfit up, serve, worker and status: running the service."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from regfit.cli import options
from regfit.cli.demo import DEFAULT_OUTPUT_DIRECTORY, run_demo
from regfit.cli.exit_codes import ExitCode
from regfit.cli.output import exit_with_error, print_error, print_json, print_result, print_status
from regfit_core.errors import RegfitError

if TYPE_CHECKING:
    from regfit.client import Client

host_option = click.option(
    "--host", help="The address to listen on; beyond loopback it needs a key.  [default: 127.0.0.1]"
)
port_option = click.option(
    "--port", type=click.IntRange(1, 65535), help="The port to listen on.  [default: 8000]"
)
workers_option = click.option(
    "--workers", type=click.IntRange(min=1), help="How many fits run at once.  [default: 2]"
)
processes_option = click.option(
    "--processes",
    "api_processes",
    type=click.IntRange(min=1),
    help="How many processes serve HTTP.  [default: 1]",
)


@click.command()
@host_option
@port_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where jobs, models and datasets are kept.  [default: ~/.local/share/regfit]",
)
@workers_option
@processes_option
@click.option("--demo", is_flag=True, help="Run `regfit demo` once the server is ready.")
def up(data_dir: Path | None, demo: bool, **settings: object) -> None:
    """Run Redis, the workers and the API on this machine."""
    from regfit.launcher.data_dir import resolve_data_dir
    from regfit.launcher.supervisor import ProcessExited
    from regfit.launcher.up import run_stack

    directory = resolve_data_dir(data_dir)

    def on_ready(url: str) -> None:
        print_result(f"regfit is ready at {url}", bold=True)
        print_result(
            f"Open it in a browser, or see {url}/docs. Data is in {directory}. Ctrl-C stops it."
        )
        if demo:
            _run_demo_on_server(url)

    _export_settings(settings)
    try:
        run_stack(directory, print_status, on_ready)
    except ProcessExited as exited:
        if exited.status == ExitCode.USAGE:
            sys.exit(ExitCode.USAGE)  # The process has printed the reason.
        exit_with_error(f"{exited} as it started.")


@click.command()
@host_option
@port_option
@processes_option
def serve(**settings: object) -> None:
    """Run the API alone, on the Redis of REGFIT_REDIS_URL."""
    _exec_command("regfit_service", settings)


@click.command()
@workers_option
def worker(**settings: object) -> None:
    """Run a worker alone, on the Redis of REGFIT_REDIS_URL."""
    _exec_command("regfit_worker", settings)


@click.command()
@options.json_option
@options.pass_client
def status(client: Client, as_json: bool) -> None:
    """Show whether the server is ready, and how many workers are alive."""
    with client.connection.without_retries():
        state = client.status()
    if as_json:
        print_json(state)
    else:
        print_result(f"{client.connection.url} is ready. Live workers: {state['workers']}.")


def _run_demo_on_server(url: str) -> None:
    """If the demo fails, the server keeps running."""
    from regfit.client import Client

    try:
        with Client(url) as client:
            run_demo(client, None, DEFAULT_OUTPUT_DIRECTORY)
    except (RegfitError, OSError) as error:
        print_error(f"The demo stopped. {error}")
    else:
        print_result()
        print_result(f"Still serving at {url}. Ctrl-C stops it.")


def _export_settings(settings: dict[str, object]) -> None:
    """Each flag sets a REGFIT_* variable, since the processes read only those."""
    for name, value in settings.items():
        if value is not None:
            os.environ[f"REGFIT_{name.upper()}"] = str(value)


def _exec_command(package: str, settings: dict[str, object]) -> NoReturn:
    from regfit.launcher.commands import build_module_command

    _export_settings(settings)
    os.execv(sys.executable, build_module_command(package))
