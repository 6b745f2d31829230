"""Options and argument types that several commands share."""

import functools
import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

import regfit
from regfit.cli.output import format_cell
from regfit_core.specs.options import Option, list_options
from regfit_core.specs.reading import ReadOptions

if TYPE_CHECKING:
    from regfit.data.upload import Upload

type Command = Callable[..., None]

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
READ_OPTIONS = [option for option in list_options(ReadOptions) if not option.is_internal]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
output_option = click.option("--out", "-o", type=OUTPUT, help="Write here instead of to stdout.")
weights_option = click.option(
    "--weights", metavar="COL", help="The row weights, or none.  [default: as in training]"
)
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="The list size."
)


class NumberListType(click.ParamType[Any]):
    """One number, several with commas between them, or a word such as `auto`."""

    def __init__(self, number: Callable[[str], float], *words: str) -> None:
        self.name = "|".join(["N", "N,N,…", *words])
        self._parse_number = number
        self._words = words

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in self._words:
            return value
        try:
            numbers = [self._parse_number(part) for part in value.split(",")]
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not of the form {self.name}.", param, ctx)
        return numbers if len(numbers) > 1 else numbers[0]


def pass_client(command: Command) -> Command:
    """Adds --url, and passes the command a Client as its first argument."""

    @click.option(
        "--url", metavar="URL", help="The server.  [default: REGFIT_URL, else 127.0.0.1:8000]"
    )
    @functools.wraps(command)
    def wrapper(url: str | None, **options: Any) -> None:
        # httpx would otherwise load its own command line, and with it rich and pygments.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        with regfit.Client(url) as client:
            command(client, **options)

    return wrapper


def add_flags(options: Sequence[Option]) -> Callable[[Command], Command]:
    """Adds a flag for each of `options`. The value of an absent flag is None."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = _create_flag(option)(command)
        return command

    return decorate


def pass_read_options(command: Command) -> Command:
    """Adds a flag for each field of ReadOptions, and passes them together as `reading`."""

    @add_flags(READ_OPTIONS)
    @functools.wraps(command)
    def wrapper(*arguments: Any, **options: Any) -> None:
        values = {option.name: options.pop(option.name) for option in READ_OPTIONS}
        reading = ReadOptions(**{k: value for k, value in values.items() if value is not None})
        command(*arguments, reading=reading, **options)

    return wrapper


def open_upload(file: Path) -> Upload:
    """`-` is standard input."""
    from regfit.data.upload import Upload

    if str(file) != "-":
        return Upload(file)
    if sys.stdin.isatty():
        raise click.UsageError("Name a file, or pipe one in.")
    return Upload(sys.stdin.buffer)


def create_image_option(*names: str, help: str) -> Callable[[Command], Command]:
    def check_suffix(_: click.Context, __: click.Parameter, file: Path | None) -> Path | None:
        if file and file.suffix.lower() not in (".png", ".svg"):
            raise click.BadParameter("The name must end in .png or .svg.")
        return file

    return click.option(*names, type=OUTPUT, callback=check_suffix, help=help)


def get_image_format(file: Path | None) -> Literal["png", "svg"]:
    return "svg" if file and file.suffix.lower() == ".svg" else "png"


def _create_flag(option: Option) -> Callable[[Command], Command]:
    """`max_rows` becomes --max-rows, and the duration `timeout_s` becomes --timeout SECONDS."""
    flag = option.key.removesuffix("_s").replace("_", "-")
    has_default = not option.is_required and option.default not in (None, ())
    help_text = option.help + (f"  [default: {format_cell(option.default)}]" if has_default else "")
    if option.value_types == (bool,):
        return click.option(f"--{flag}/--no-{flag}", option.name, default=None, help=help_text)

    def convert_list(_: click.Context, __: click.Parameter, values: tuple[Any, ...]) -> object:
        return (values[0].split(",") if option.role and len(values) == 1 else values) or None

    column_metavar = "COL[,COL…]" if option.is_list else "COL"
    return click.option(
        f"--{flag}",
        option.name,
        type=_get_flag_type(option),
        multiple=option.is_list,
        callback=convert_list if option.is_list else None,
        # A required column can also arrive as a file of its own, which the command checks.
        required=option.is_required and not option.role,
        metavar=column_metavar if option.role else "SECONDS" if option.key.endswith("_s") else None,
        help=help_text,
    )


def _get_flag_type(option: Option) -> Any:
    if option.choices:
        return click.Choice(option.choices)
    value_type: Any = str if str in option.value_types else option.value_types[0]
    if value_type not in (str, int, float):
        return json.loads
    words = ["auto"] if option.takes_auto else []
    return NumberListType(value_type, *words) if option.is_searchable else value_type
