"""Celery's worker with regfit's logging and signal handling, and the supervisor's bootstep."""

import gc
import os
import secrets
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import structlog
from celery import bootsteps, signals
from celery.apps import worker as celery_worker
from celery.exceptions import SecurityWarning
from celery.worker import state

from regfit_core.errors import StartupError
from regfit_core.logs import configure_logging
from regfit_core.settings import load_settings
from regfit_core.store import Store
from regfit_worker.runtime.celery_workarounds import Consumer, TaskPool
from regfit_worker.runtime.job_runner import SupervisedTask, retry_until_available
from regfit_worker.runtime.lease_table import LeaseTable
from regfit_worker.runtime.pool_monitor import list_pool_pids
from regfit_worker.runtime.short_queues import RESERVED_PROCESSES, list_job_queues
from regfit_worker.runtime.supervisor import WorkerSupervisor

log = structlog.get_logger()


class Worker(celery_worker.Worker):  # type: ignore[misc]
    def __init__(self, hostname: str | None = None, **options: Any) -> None:
        settings = load_settings()
        configure_logging(settings.log_level)
        # With a receiver for this signal, Celery does not configure logging.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        signals.worker_process_init.connect(_initialize_pool_process)
        # The warning about root concerns pickle, and only JSON messages are accepted.
        warnings.simplefilter("ignore", SecurityWarning)
        self.store = Store(settings)
        try:
            retry_until_available(self.store.check)
        except StartupError as error:
            print(error, file=sys.stderr)
            sys.exit(2)
        self.name = f"{secrets.token_hex(4)}@{socket.gethostname()}"
        structlog.contextvars.bind_contextvars(worker=self.name)
        self.lease_table = SupervisedTask.lease_table = LeaseTable()
        # Celery's default node name is not unique, and its banner is not JSON. Mingle delays the
        # start by a second, and neither it nor gossip has state to share.
        is_named = hostname not in (None, f"celery@{socket.gethostname()}")
        options |= {"quiet": True, "without_mingle": True, "without_gossip": True}
        options |= {"pool": TaskPool, "pool_cls": TaskPool, "consumer_cls": Consumer}
        concurrency = options.get("concurrency") or settings.workers
        options["concurrency"] = concurrency + RESERVED_PROCESSES
        self.sends_callbacks = bool(settings.callback_roots)
        super().__init__(hostname=hostname if is_named else self.name, **options)

    def install_platform_tweaks(self, worker: Worker) -> None:
        """Celery's own signal handlers print plain text."""
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: self.request_stop(0))
        # If it was inherited as ignored, the pool could not reap its processes.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # A garbage collection in a pool process would copy every page of imported objects.
        gc.freeze()

    def request_stop(self, exit_code: int) -> None:
        """Starts a warm shutdown. Safe in a signal handler and in any thread."""
        self.lease_table.close()
        state.should_stop = state.should_stop or exit_code


class SupervisorStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Runs the supervisor in a thread, since the event loop stops while Celery reconnects."""

    requires = ("celery.worker.components:Pool",)

    def start(self, worker: Worker) -> None:
        queues = list_job_queues(worker.app)
        supervisor = WorkerSupervisor(
            worker.store,
            worker.lease_table,
            worker.pool,
            worker.name,
            queues,
            worker.sends_callbacks,
        )
        self._thread = threading.Thread(
            target=_run_supervisor, args=(supervisor, worker), context=copy_context(), daemon=True
        )
        self._thread.start()
        log.info("Worker started", fits_at_once=worker.concurrency - RESERVED_PROCESSES)

    def close(self, worker: Worker) -> None:
        worker.lease_table.close()

    def stop(self, worker: Worker) -> None:
        """Runs before the pool stops, which would wait for its processes without a timeout."""
        self._thread.join()
        for pid in list_pool_pids(worker.pool):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        log.info("Worker stopped")

    terminate = stop


def _run_supervisor(supervisor: WorkerSupervisor, worker: Worker) -> None:
    try:
        supervisor.run()
    except StartupError as error:
        log.error(error.detail)
        worker.request_stop(2)
    except Exception:
        log.exception("The worker cannot renew its leases, so it stops")
        worker.request_stop(1)
    finally:
        supervisor.stop_dispatcher()


def _initialize_pool_process(**_: object) -> None:
    # SIGTERM is often sent to the whole process group, but only the supervisor may stop a job.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    # On Linux, Celery has the kernel kill a pool process when its parent dies.
    if sys.platform != "linux":
        threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    SupervisedTask.lease_table.record_start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(1)
