"""regfit backup and restore: everything stored, in one file."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from regfit.cli.output import exit_with_error, print_status, print_warnings
from regfit_core.errors import StartupError
from regfit_core.warning_records import create_warning

if TYPE_CHECKING:
    from regfit_core.settings import Settings
    from regfit_core.store.backup.archive import BackupSummary

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The data directory of `regfit up`, running or not.  [default: the store at "
    "REGFIT_REDIS_URL and REGFIT_STORAGE_URL if the first is set, else ~/.local/share/regfit]",
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@data_dir_option
def backup(file: Path, data_dir: Path | None) -> None:
    """Write all jobs, models and datasets to FILE, or to standard output with -."""
    from regfit_core.store.backup.create import create_backup

    with _open_store(data_dir, must_exist=True) as settings, _open_output(file) as output:
        summary = create_backup(settings, output)
    _print_summary("Backed up", summary)
    if summary.missing_dataset_ids:
        exit_with_error("The backup was written without those files. Check REGFIT_STORAGE_URL.")


@click.command()
@click.argument("file", type=click.File("rb"))
@data_dir_option
def restore(file: IO[bytes], data_dir: Path | None) -> None:
    """Load the backup in FILE, or on standard input with -, into an empty store."""
    from regfit_core.store.backup.restore import restore_backup

    with ExitStack() as stack:
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        summary = restore_backup(stack.enter_context(_open_store(data_dir)), file)
    _print_summary("Restored", summary)


@contextmanager
def _open_store(data_dir: Path | None, must_exist: bool = False) -> Iterator[Settings]:
    from regfit.launcher.data_dir import resolve_data_dir
    from regfit.launcher.local_store import attach_local_store
    from regfit_core.settings import load_settings

    if data_dir is None and os.environ.get("REGFIT_REDIS_URL"):
        yield load_settings()
        return
    directory = resolve_data_dir(data_dir)
    if must_exist and not (directory / "redis").is_dir():
        raise StartupError(
            "bad_data_dir", f"{directory} holds no store. Give --data-dir or REGFIT_REDIS_URL."
        )
    with attach_local_store(directory, load_settings(), print_status):
        yield load_settings()


@contextmanager
def _open_output(path: Path) -> Iterator[IO[bytes]]:
    """A file is readable by this user alone, and replaces `path` once it is complete and synced."""
    from regfit_core.storage.files import sync_path

    if str(path) == "-":
        if sys.stdout.isatty():
            raise click.UsageError("Redirect standard output to a file or a pipe.")
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
    else:
        with tempfile.NamedTemporaryFile(
            dir=path.parent, prefix=f".{path.name}.", delete_on_close=False
        ) as file:
            yield file
            file.close()
            sync_path(Path(file.name))
            Path(file.name).replace(path)
            sync_path(path.parent)


def _print_summary(action: str, summary: BackupSummary) -> None:
    print_warnings(
        [
            create_warning("dataset_file_missing", f"The file of dataset {dataset_id} is missing.")
            for dataset_id in summary.missing_dataset_ids
        ]
    )
    counts = ", ".join(f"{name}: {count:,}" for name, count in summary.counts.items())
    print_status(f"{action} {counts}.")
