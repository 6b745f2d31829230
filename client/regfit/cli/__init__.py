"""The command line. Its modules import only click until a command runs, so that --help is quick."""

import warnings
from typing import Any

import click

from regfit.cli import backup, datasets, demo, fit, jobs, models, score, server_commands
from regfit.cli.exit_codes import ExitCode
from regfit.cli.output import exit_with_error, print_warnings
from regfit_core.errors import RegfitError, StartupError
from regfit_core.warning_records import create_warning

EPILOG = """\b
Commands find the server by --url or REGFIT_URL, and send REGFIT_API_KEY.
Exit codes: 0 done, 1 rejected or failed, 2 wrong usage or setting,
3 not better, 4 no server, 130 interrupted."""


# The server's messages name JSON fields. These hints add the equivalent flags.
FLAG_HINTS = {
    "far_out_value": " Here: --missing-values=N, --literal-values=N or --no-missing-values.",
    "stray_word": " Here: --missing-values=WORD.",
}


class ErrorHandlingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Maps each exception to a message and an exit code."""
        warnings.showwarning = lambda message, *_, **__: print_warnings(
            [create_warning("", str(message))]
        )
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(ExitCode.INTERRUPTED)
        except StartupError as error:
            exit_with_error(error.detail, ExitCode.USAGE)
        except RegfitError as error:
            from regfit.errors import ServerUnreachable

            is_unreachable = isinstance(error, ServerUnreachable)
            code = ExitCode.NO_SERVER if is_unreachable else ExitCode.FAILED
            exit_with_error(error.detail + FLAG_HINTS.get(error.code, ""), code)
        except BrokenPipeError:
            raise  # click exits without a message, as `| head` expects.
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            exit_with_error(message)


@click.group(
    cls=ErrorHandlingGroup,
    commands=[
        *(
            server_commands.up,
            server_commands.serve,
            server_commands.worker,
            server_commands.status,
        ),
        *(backup.backup, backup.restore),
        *(demo.demo, fit.fit, score.predict, score.evaluate, score.plot),
        *(jobs.jobs, models.models, datasets.datasets),
    ],
    epilog=EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="regfit")
def main() -> None:
    """Fit, keep and serve regularized linear and logistic models.

    Start with `regfit up --demo`.
    """
