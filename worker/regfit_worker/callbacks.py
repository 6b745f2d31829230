"""Delivers callbacks as Standard Webhooks. The supervisor runs this module as its own process.

It takes no pool process, so a slow receiver holds up no fit, and no fork inherits its threads.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import httpx
import structlog
from standardwebhooks import Webhook

from regfit_core.callback_urls import normalize_callback_url
from regfit_core.errors import InvalidInput, StoreUnavailable
from regfit_core.logs import configure_logging
from regfit_core.settings import Settings, load_settings
from regfit_core.store import Document
from regfit_core.store.connection import Connection
from regfit_core.store.encoding import encode_json
from regfit_core.store.outbox import DELIVERY_LEASE_S, CallbackOutbox

POLL_INTERVAL_S = 0.1
DELIVERY_TIMEOUT_S = DELIVERY_LEASE_S - 2
MAX_DELIVERIES = 200
# Bounds the size of one reply from Redis, since each job includes its model.
MAX_CLAIMED_JOBS = 20
MAX_ERROR_LENGTH = 300

log = structlog.get_logger()


class CallbackDispatcher:
    def __init__(self, settings: Settings) -> None:
        self._roots = settings.callback_roots
        self._webhook = Webhook(settings.callback_secret or "")
        self._outbox = CallbackOutbox(Connection(settings.redis_url))
        limits = httpx.Limits(max_connections=MAX_DELIVERIES)
        self._http = httpx.AsyncClient(follow_redirects=False, limits=limits)

    async def run(self, parent_pid: int) -> None:
        """Returns when the worker has exited and the deliveries in flight have ended."""
        deliveries: set[asyncio.Task[None]] = set()
        async with self._http, asyncio.TaskGroup() as group:
            while os.getppid() == parent_pid:
                jobs, limit = [], min(MAX_DELIVERIES - len(deliveries), MAX_CLAIMED_JOBS)
                with suppress(StoreUnavailable):
                    jobs = await asyncio.to_thread(self._outbox.claim_due_jobs, limit)
                for job in jobs:
                    deliveries.add(task := group.create_task(self._deliver_callback(job)))
                    task.add_done_callback(deliveries.remove)
                await asyncio.sleep(0 if len(jobs) == MAX_CLAIMED_JOBS else POLL_INTERVAL_S)

    async def _deliver_callback(self, job: Document) -> None:
        status = error = None
        try:
            # httpx's own timeouts apply to each read, which a trickling receiver would evade.
            async with asyncio.timeout(DELIVERY_TIMEOUT_S):
                response = await self._http.send(self._build_request(job), stream=True)
                await response.aclose()
            status = response.status_code
            error = None if response.is_success else f"The receiver returned {status}."
        except TimeoutError:
            error = f"The receiver did not respond within {DELIVERY_TIMEOUT_S} s."
        except InvalidInput as exception:
            error = exception.detail
        except Exception as exception:
            error = f"{type(exception).__name__}: {exception}"[:MAX_ERROR_LENGTH]
        report = log.warning if error else log.info
        report("Callback attempted", job_id=job["id"], status=status, error=error)
        # During an outage the delivery's lease expires, and it is sent again.
        with suppress(StoreUnavailable):
            is_final = status == HTTPStatus.GONE
            await asyncio.to_thread(self._outbox.record_attempt, job, error, is_final)

    def _build_request(self, job: Document) -> httpx.Request:
        url = normalize_callback_url(job["callback_url"], self._roots)
        body = encode_json(
            {"type": f"job.{job['status']}", "timestamp": job["finished_at"], "data": job}
        )
        message_id, now = f"msg_{job['id']}", datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "regfit",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._webhook.sign(message_id, now, body),
        }
        return httpx.Request("POST", url, content=body, headers=headers)


if __name__ == "__main__":
    # Ctrl-C reaches the whole process group, and the supervisor ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings = load_settings()
    configure_logging(settings.log_level)
    asyncio.run(CallbackDispatcher(settings).run(parent_pid=int(sys.argv[1])))
