"""`python -m regfit_worker` runs a worker. With `--check` it tests whether this host has one."""

import argparse
import importlib
import signal
import socket
import sys

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.logs import configure_logging
from regfit_core.settings import Settings, load_settings


def main() -> int:
    parser = argparse.ArgumentParser("regfit_worker", description="Runs queued jobs.")
    parser.add_argument(
        "--check", action="store_true", help="exit with 0 if this host has a healthy worker"
    )
    is_check = parser.parse_args().check
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(1 if is_check else 0))
    try:
        if is_check:
            return 0 if has_local_worker(load_settings()) else 1
        from regfit_worker.celery_app import app
    except StartupError as error:
        print(error, file=sys.stderr)
        return 2
    # Celery would import these with the working directory on sys.path, where it can shadow SciPy.
    for module_name in app.conf.include:
        importlib.import_module(module_name)
    worker = app.Worker()
    worker.start()
    return worker.exitcode or 0


def has_local_worker(settings: Settings) -> bool:
    # The store imports NumPy, which a worker must load only after celery_app has configured it.
    from regfit_core.store import Store

    configure_logging(settings.log_level)
    try:
        worker_names = Store(settings).read_statistics().workers
    except StoreUnavailable:
        return False
    return any(name.endswith(f"@{socket.gethostname()}") for name in worker_names)


if __name__ == "__main__":
    sys.exit(main())
