"""The Redis and the storage of a data directory."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from regfit.launcher.data_dir import lock_redis_directory
from regfit.launcher.redis_binary import fetch_redis_server, find_redis_server
from regfit.launcher.redis_files import prepare_redis_files
from regfit.launcher.redis_server import build_redis_command, create_private_socket, is_redis_ready
from regfit.launcher.supervisor import ProcessExited, ProcessSpec, Supervisor
from regfit_core.errors import StartupError
from regfit_core.settings import Settings

REDIS_LOG = "redis.log"
# The variables of the running store, for `regfit backup` and `regfit restore`.
ENVIRONMENT_FILE = "environment.json"
# How Redis rejects the files of a newer Redis or of Valkey.
_NEWER_FORMAT = re.compile(r"Can't handle RDB format|Wrong signature|Unknown command")
_FAILURE = re.compile(
    rf"# (.*(?:{_NEWER_FORMAT.pattern}|Bad file format|[Cc]orrupt|Can't|Error|Fatal).*)"
)

type Environment = dict[str, str]


@contextmanager
def run_local_store(
    data_dir: Path, settings: Settings, print_message: Callable[[str], None]
) -> Iterator[tuple[Supervisor, Environment]]:
    """Locks `data_dir` and starts its Redis. Yields the variables that select this store."""
    directory, lock = lock_redis_directory(data_dir)

    def announce_fetch() -> None:
        print_message("Fetching Redis from conda-forge, once.")

    def start_redis(binary: Path) -> str | None:
        """Returns the cause of a failure."""
        log = directory / REDIS_LOG
        log_offset = log.stat().st_size if log.exists() else 0
        command = build_redis_command(binary, directory, address, settings.limits.stored_bytes)
        redis = ProcessSpec(
            "Redis",
            [*command, "--logfile", REDIS_LOG],
            # Redis refuses to start under a locale that is not installed.
            env={"LC_ALL": "C"},
            # The directory stays locked for as long as anything can write to it.
            inherited_files=[lock.fileno()],
            before_start=lambda: prepare_redis_files(directory),
        )
        try:
            supervisor.start([redis], lambda: is_redis_ready(address))
        except ProcessExited as exited:
            text = log.read_bytes()[log_offset:].decode(errors="replace") if log.exists() else ""
            cause = f": {match[1].rstrip('. ')}" if (match := _FAILURE.search(text)) else ""
            return f"{exited} as it started{cause}. Its log is {log}."
        return None

    with lock, create_private_socket(directory) as address:
        binary = find_redis_server(announce_fetch)
        with Supervisor(directory, print_message) as supervisor:
            failure = start_redis(binary)
            if failure and _NEWER_FORMAT.search(failure):
                failure = start_redis(fetch_redis_server(announce_fetch))
            if failure:
                raise StartupError("redis_failed", failure)
            environment = {
                "REGFIT_REDIS_URL": f"unix://{address}",
                "REGFIT_REDIS_DISK_PATH": str(directory),
                "REGFIT_STORAGE_URL": settings.storage_url or (data_dir / "storage").as_uri(),
            }
            (directory / ENVIRONMENT_FILE).write_text(json.dumps(environment))
            yield supervisor, environment


@contextmanager
def attach_local_store(
    data_dir: Path, settings: Settings, print_message: Callable[[str], None]
) -> Iterator[None]:
    """Points this process at the store of a running `regfit up`, or else starts that store."""
    with ExitStack() as stack:
        try:
            supervisor, environment = stack.enter_context(
                run_local_store(data_dir, settings, print_message)
            )
            supervisor.interrupt_on_signals()
        except StartupError as error:
            file = data_dir / "redis" / ENVIRONMENT_FILE
            if error.code != "data_dir_in_use" or not file.exists():
                raise
            environment = json.loads(file.read_text())
        os.environ.update(environment)
        yield
