"""The data directory, which the launcher locks before it starts anything."""

import fcntl
import os
from pathlib import Path
from typing import IO

from regfit_core.errors import StartupError


def resolve_data_dir(data_dir: Path | None) -> Path:
    """The absolute `data_dir`, or the default."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return (data_dir or data_home / "regfit").expanduser().resolve()


def lock_redis_directory(data_dir: Path) -> tuple[Path, IO[str]]:
    """Redis's private directory inside `data_dir`, and the open file that locks it."""
    directory = data_dir / "redis"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("w")
    except OSError as error:
        raise StartupError(
            "bad_data_dir",
            f"The data directory {data_dir} cannot be used ({error.strerror}). "
            "Choose another with --data-dir.",
        ) from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        lock.close()
        raise StartupError(
            "data_dir_in_use",
            f"The data directory {data_dir} is in use by another `regfit up`. "
            "Stop that one, or choose another directory with --data-dir.",
        ) from error
    return directory, lock
