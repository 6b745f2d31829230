"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, requests are summed over processes."""

import os
from collections.abc import Iterator
from functools import cache

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector, CollectorRegistry

from regfit_core.errors import StoreUnavailable
from regfit_core.store import Statistics, Store

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._registry = registry = CollectorRegistry()
        labels = ["method", "route"]
        counter = Counter("regfit_requests", "Requests.", [*labels, "status"], registry=registry)
        histogram = Histogram(
            "regfit_request_seconds", "Latency.", labels, registry=registry, buckets=_BUCKETS_S
        )
        # `labels` takes longer than the updates themselves.
        self._get_series = cache(lambda *key: (counter.labels(*key), histogram.labels(*key[:2])))

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        # A caller may invent methods, and each label value takes memory permanently.
        count, latency = self._get_series(method if method in _METHODS else "other", route, status)
        count.inc()
        latency.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            yield from MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        else:
            yield from self._registry.collect()
        try:
            metrics = list(_build_store_metrics(self._store.read_statistics()))
        except StoreUnavailable:
            metrics = []
        yield GaugeMetricFamily("regfit_redis_up", "1 if Redis is available.", bool(metrics))
        yield from metrics


def _build_store_metrics(stats: Statistics) -> Iterator[Metric]:
    for name, description, value in (
        ("queued_jobs", "Jobs waiting for a worker.", stats.queued_jobs),
        ("oldest_queued_job_seconds", "The longest wait of a queued job.", stats.oldest_queued_s),
        ("running_jobs", "Jobs being fitted.", stats.running_jobs),
        ("workers", "Live, healthy workers.", len(stats.workers)),
        ("faulty_workers", "Workers with a frozen process or none.", len(stats.faulty_workers)),
        ("pending_callbacks", "Undelivered callbacks of ended jobs.", stats.pending_callbacks),
        ("models", "Stored models.", stats.models),
        ("datasets", "Stored datasets.", stats.datasets),
        ("stored_bytes", "Bytes that count against the storage quota.", stats.stored_bytes),
    ):
        yield GaugeMetricFamily(f"regfit_{name}", description, value)
    ended = CounterMetricFamily("regfit_ended_jobs", "Jobs that have ended.", labels=["status"])
    for status, count in stats.ended_jobs.items():
        ended.add_metric([status], count)
    yield ended
    yield CounterMetricFamily(
        "regfit_lost_attempts", "Attempts whose worker died or stalled.", stats.lost_attempts
    )
    buckets, total = stats.fit_seconds_buckets, stats.fit_seconds_sum
    yield HistogramMetricFamily("regfit_fit_seconds", "Time of successful fits.", buckets, total)
