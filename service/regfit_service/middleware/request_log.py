"""Request ids and the access log."""

import itertools
import re
import secrets
from time import perf_counter
from urllib.parse import quote

import structlog

from regfit_service.middleware.metrics import Metrics

# Logging each success of these routes would cost more than the response, or flood the log.
_QUIET_ROUTES = ("/predict", "/infer", "/healthz", "/readyz", "/metrics", "/live", "/ready")
_VALID_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)

log = structlog.get_logger()


class RequestLog:
    def __init__(self, metrics: Metrics, log_level: str) -> None:
        self._metrics = metrics
        self._quiet_routes = () if log_level == "debug" else _QUIET_ROUTES
        self._request_ids = map(f"{secrets.token_hex(6)}-{{:x}}".format, itertools.count())

    def assign_id(self, header: str | None) -> str:
        return header if header and _VALID_REQUEST_ID.fullmatch(header) else next(self._request_ids)

    def record_request(
        self,
        request_id: str,
        method: str,
        path: str,
        route: str,
        status: int,
        started_at: float,
        **details: object,
    ) -> None:
        seconds = perf_counter() - started_at
        self._metrics.observe_request(method, route, status, seconds)
        if status >= 400 or not route.endswith(self._quiet_routes):
            # Headers and the query string are omitted, because either may contain a key.
            write = log.warning if status >= 500 else log.info
            path, ms = quote(path[:200], safe="/@"), round(seconds * 1000, 1)
            write(
                "request",
                request_id=request_id,
                method=method,
                path=path,
                status=status,
                ms=ms,
                **details,
            )
