"""The callbacks that are still to be delivered. The script that ends a job adds its entry."""

from dataclasses import dataclass

from regfit_core.store.connection import Connection
from regfit_core.store.encoding import Document
from regfit_core.store.jobs import decode_job

# How long a claimed callback is hidden from other workers.
DELIVERY_LEASE_S = 12


@dataclass
class CallbackOutbox:
    _connection: Connection

    def claim_due_jobs(self, limit: int) -> list[Document]:
        """Counts an attempt for each. Unless its outcome is recorded, it becomes due again."""
        replies = self._connection.run_script("claim_callbacks", limit, DELIVERY_LEASE_S * 1000)
        return [decode_job("", reply) for reply in replies]

    def record_attempt(self, job: Document, error: str | None, is_final: bool = False) -> None:
        """After an `error` that is not final, it schedules a retry with back-off for a day."""
        attempt = job["callback"]["attempts"]
        self._connection.run_script("end_callback", job["id"], attempt, error or "", int(is_final))
