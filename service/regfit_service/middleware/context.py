"""The state of one API process, and how a view reaches it."""

import threading

from flask import current_app, g

from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_service.middleware.authentication import Authenticator
from regfit_service.middleware.authorization import AccessPolicy
from regfit_service.middleware.body import RequestBody
from regfit_service.middleware.concurrency_limits import BodyLimit, ConcurrencyLimits
from regfit_service.middleware.memory_budget import MemoryBudget, Reservation
from regfit_service.middleware.metrics import Metrics
from regfit_service.middleware.request_log import RequestLog
from regfit_service.rendering.renderer import PlotRenderer
from regfit_service.scoring.model_cache import ModelCache
from regfit_service.scoring.service import ScoringService

EXTENSION_NAME = "regfit"


class AppContext:
    def __init__(self, settings: Settings) -> None:
        self.limits = settings.limits
        self.callback_roots = settings.callback_roots
        self.authenticator = Authenticator(settings)
        self.access_policy = AccessPolicy(self.authenticator, settings.allowed_hosts)
        self.store = Store(settings)
        can_be_partitioned = not settings.redis_url.startswith("unix://")
        self.models = ModelCache(self.store, settings.name_lease_s if can_be_partitioned else None)
        self.scoring = ScoringService(settings.limits)
        self.metrics = Metrics(self.store)
        self.request_log = RequestLog(self.metrics, settings.log_level)
        self.renderer = PlotRenderer()
        self.concurrency = ConcurrencyLimits()
        self.memory = MemoryBudget()
        self.shutdown_requested = threading.Event()


def get_context() -> AppContext:
    context: AppContext = current_app.extensions[EXTENSION_NAME]
    return context


def get_body(concurrency_limit: BodyLimit | None = None) -> RequestBody:
    """The current request's body, which is closed on teardown. By default, it is an upload."""
    if "body" not in g:
        context = get_context()
        concurrency_limit = concurrency_limit or context.concurrency.uploads
        g.body = RequestBody(context.limits, concurrency_limit, Reservation(context.memory))
    body: RequestBody = g.body
    return body
