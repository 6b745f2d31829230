"""Everything that regfit stores in Redis. No other package knows a key."""

from regfit_core.store.encoding import Document, Page
from regfit_core.store.health import Statistics
from regfit_core.store.idempotency import Idempotency
from regfit_core.store.jobs import has_ended
from regfit_core.store.store import Store

__all__ = ["Document", "Idempotency", "Page", "Statistics", "Store", "has_ended"]
