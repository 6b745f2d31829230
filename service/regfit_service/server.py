"""Runs the API under granian."""

import fcntl
import multiprocessing
import os
import shutil
import tempfile
import threading
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import structlog
from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops
from granian.log import LogLevels

from regfit_core.logs import configure_logging
from regfit_core.ports import check_port_is_free
from regfit_core.settings import Settings
from regfit_core.store.changes import FENCE_DIRECTORY_VARIABLE
from regfit_service import create_app
from regfit_service.middleware.allocator import limit_arenas
from regfit_service.middleware.startup_checks import check_keys, check_store, resolve_bind_address

# How long requests in flight may take to finish after SIGTERM.
SHUTDOWN_TIMEOUT_S = 5


def serve(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT. Raises StartupError."""
    configure_logging(settings.log_level)
    check_keys(settings)
    address = resolve_bind_address(settings)
    check_port_is_free(address, settings.port, "Choose another REGFIT_PORT or REGFIT_HOST.")
    # Requests already run in parallel, and BLAS's own threads would only contend with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # polars' jemalloc would keep freed pages for 1.5 s, in which a burst of requests adds up.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:200,muzzy_decay_ms:0")
    check_store(settings)

    server = Granian(
        "regfit",
        address=address,
        port=settings.port,
        interface=Interfaces.ASGINL,
        loop=Loops.uvloop,
        http=HTTPModes.http1,
        websockets=False,
        workers=settings.api_processes,
        backpressure=4096,
        backpressure_timeout=10_000,
        respawn_failed_workers=True,
        respawn_interval=0.1,
        workers_kill_timeout=SHUTDOWN_TIMEOUT_S,
        log_level=LogLevels.error,
        log_dictconfig={"handlers": {}, "loggers": {"_granian": {"propagate": True}}},
    )
    structlog.get_logger().info(
        "serving", host=address, port=settings.port, processes=settings.api_processes
    )
    os.environ[FENCE_DIRECTORY_VARIABLE] = tempfile.gettempdir()
    # It holds the processes' metrics and spooled uploads, which a killed process cannot remove.
    with tempfile.TemporaryDirectory(prefix="regfit-api-") as directory:
        os.environ["TMPDIR"] = os.environ["PROMETHEUS_MULTIPROC_DIR"] = directory
        # systemd removes old files from /tmp, except in a locked directory.
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_SH)
        server.serve(target_loader=partial(_load_gateway, directory), wrap_loader=False)


def _load_gateway(temporary_directory: str) -> Any:
    """Runs in each API process. Without the fastpath package, Flask handles every request."""
    limit_arenas()
    threading.Thread(target=_exit_with_parent, args=(temporary_directory,), daemon=True).start()
    if find_spec("regfit_service.fastpath"):
        return resolve_name("regfit_service.fastpath.accelerator:ScoringAccelerator")(create_app())
    return resolve_name("regfit_service.gateway.wsgi:WsgiGateway")(create_app())


def _exit_with_parent(temporary_directory: str) -> None:
    """A process whose parent received SIGKILL would otherwise hold the port indefinitely."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(1)
