"""Find a Redis server on this machine, or fetch one into the user's cache."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from regfit_core.errors import StartupError

MIN_MAJOR_VERSION = 7
FETCHED_PACKAGE = "redis-server>=8,<9"


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "regfit"


def find_redis_server(before_fetch: Callable[[], None] = lambda: None) -> Path:
    """The `redis-server` on PATH if it is new enough, else conda-forge's, fetched once."""
    on_path = shutil.which("redis-server")
    if on_path and _is_usable(Path(on_path)):
        return Path(on_path).absolute()
    return fetch_redis_server(before_fetch)


def fetch_redis_server(before_fetch: Callable[[], None] = lambda: None) -> Path:
    """conda-forge's `redis-server`, from the cache after the first call."""
    try:
        return _get_or_fetch_binary(get_cache_directory() / "redis", before_fetch)
    except Exception as error:  # rattler's errors share no base class.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise StartupError(
            "no_redis",
            f"PATH has no recent Redis, and none could be fetched from conda-forge ({cause}). "
            f"Install redis-server {MIN_MAJOR_VERSION} or newer, or try again when online.",
        ) from error


def _get_or_fetch_binary(prefix: Path, before_fetch: Callable[[], None]) -> Path:
    binary = prefix / "bin" / "redis-server"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_usable(binary):
            before_fetch()
            shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted fetch left.
            asyncio.run(install_conda_package(FETCHED_PACKAGE, prefix))
            if not _is_usable(binary):
                raise OSError(f"{binary} does not run on this machine")
    return binary


async def install_conda_package(spec: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


def _is_usable(binary: Path) -> bool:
    try:
        banner = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return False
    version = re.search(r"v=(\d+)\.", banner)
    return version is not None and int(version[1]) >= MIN_MAJOR_VERSION
