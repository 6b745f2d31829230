"""Overrides of Celery's internals that regfit's time bounds need. Its minor version is pinned."""

import logging
import time
from contextlib import suppress
from typing import Any

from celery.concurrency import asynpool, prefork
from celery.worker import consumer, state
from kombu.exceptions import OperationalError

RECONNECT_INTERVAL_S = 0.2
POOL_MAINTENANCE_INTERVAL_S = 0.1


class _AsynPool(asynpool.AsynPool):  # type: ignore[misc]
    @property
    def timers(self) -> dict[Any, float]:
        """Celery's interval can leave a killed process unreplaced for 5 s."""
        return {self.maintain_pool: POOL_MAINTENANCE_INTERVAL_S}

    def _track_child_process(self, process: Any, hub: Any) -> None:
        """Celery crashes if it reconnects after a process has exited and before it is reaped."""
        if getattr(process, "_sentinel_poll", True) is not None:
            super()._track_child_process(process, hub)


class TaskPool(prefork.TaskPool):  # type: ignore[misc]
    Pool = _AsynPool

    def on_start(self) -> None:
        # These log every killed process as an error, even that of a cancelled job.
        for logger_name in ("multiprocessing", "celery.worker.request"):
            logging.getLogger(logger_name).setLevel(logging.CRITICAL)
        super().on_start()


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def ensure_connected(self, connection: Any) -> Any:
        """Retries at a fixed interval. Celery's back-off grows to 30 s."""
        while True:
            state.maybe_shutdown()
            with suppress(OperationalError):
                return connection.ensure_connection(max_retries=0)
            time.sleep(RECONNECT_INTERVAL_S)
