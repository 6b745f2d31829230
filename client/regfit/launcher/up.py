"""The whole service on one machine."""

import json
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from os import environ
from pathlib import Path

from regfit.launcher.commands import build_module_command
from regfit.launcher.local_store import run_local_store
from regfit.launcher.supervisor import ProcessSpec, StopRequested
from regfit_core.ports import check_port_is_free
from regfit_core.settings import Settings, load_settings

LOCAL_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def run_stack(
    data_dir: Path, print_message: Callable[[str], None], on_ready: Callable[[str], None]
) -> None:
    """Serves until Ctrl-C or SIGTERM. `on_ready` gets the URL, in a thread of its own.

    Raises StartupError, or ProcessExited if the API or the worker dies before it is ready.
    """
    settings = load_settings()
    with (
        suppress(StopRequested),
        run_local_store(data_dir, settings, print_message) as (supervisor, store_environment),
    ):
        check_port_is_free(settings.host, settings.port, "Choose another with --port or --host.")
        env = store_environment | {"REGFIT_LOG_LEVEL": environ.get("REGFIT_LOG_LEVEL", "warning")}
        api = ProcessSpec("The API", build_module_command("regfit_service"), env)
        worker = ProcessSpec("The worker", build_module_command("regfit_worker"), env)
        supervisor.start([api, worker], lambda: _has_worker(settings))
        threading.Thread(target=on_ready, args=[_build_url(settings)], daemon=True).start()
        supervisor.restart_until_stopped()


def _build_url(settings: Settings) -> str:
    host = LOCAL_ADDRESS.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _has_worker(settings: Settings) -> bool:
    host = LOCAL_ADDRESS.get(settings.host, settings.host)
    with closing(HTTPConnection(host, settings.port, timeout=2)) as connection:
        try:
            connection.request("GET", "/readyz", headers={"Host": settings.allowed_hosts[0]})
            return bool(json.load(connection.getresponse()).get("workers"))
        except OSError, HTTPException:
            return False
