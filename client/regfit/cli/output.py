"""Results go to standard output; status messages, warnings and errors to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import click

from regfit.cli.exit_codes import ExitCode
from regfit_core.warning_records import WarningRecord

type Document = dict[str, Any]
type RowFormatter = Callable[[Document], Document]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Wide enough that no cell of a piped table is ever wrapped.
_UNBOUNDED_WIDTH = 10_000


def escape_control_characters(text: str) -> str:
    """Prevents column names and labels from injecting terminal escape sequences."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_result(text: str = "", bold: bool = False) -> None:
    click.secho(escape_control_characters(text), bold=bold or None)


def print_status(text: str, prefix: str = "") -> None:
    click.echo(prefix + escape_control_characters(text), err=True)


def print_warnings(records: Iterable[WarningRecord]) -> None:
    for record in records:
        print_status(record["message"], click.style("Warning: ", "yellow"))


def print_error(text: str) -> None:
    print_status(text, click.style("Error: ", "red"))


def exit_with_error(text: str, code: ExitCode = ExitCode.FAILED) -> NoReturn:
    print_error(text)
    sys.exit(code)


def print_json(document: object) -> None:
    import orjson

    click.echo(orjson.dumps(document, option=orjson.OPT_INDENT_2))


def print_text_or_json(text: str, document: object, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        print_result(text)


def write_output(content: bytes, file: Path | None) -> None:
    with click.open_file(file or "-", "wb") as stream:
        stream.write(content)


def format_cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else escape_control_characters(str(value))


def format_local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers align right. No cell is cut short or wrapped, so that an id can be copied."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    row_list = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        is_numeric = all(isinstance(row[index], int | float | None) for row in row_list)
        table.add_column(format_cell(header), justify="right" if is_numeric else "left")
    for row in row_list:
        table.add_row(*map(format_cell, row))
    Console(markup=False, emoji=False, highlight=False, width=_UNBOUNDED_WIDTH).print(table)


def print_listing(
    noun: str, items: Iterable[Document], to_row: RowFormatter, limit: int, as_json: bool
) -> None:
    """`to_row` maps an item to its cells by header. A truncated list has `limit` + 1 items."""
    item_list = list(items)
    if as_json:
        print_json(item_list[:limit])
    elif rows := [to_row(item) for item in item_list[:limit]]:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    else:
        print_status(f"There are no {noun} yet.")
    if len(item_list) > limit:
        print_status(f"These are the newest {limit:,}. Raise --limit to see more.")
