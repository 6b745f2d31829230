"""Whether the store can be used, and the statistics behind /metrics and /readyz."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import redis
import structlog

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.job_status import ENDED_STATUSES
from regfit_core.store.connection import NEWER_FORMAT, Connection
from regfit_core.store.encoding import decode_hash
from regfit_core.store.keys import DURATION_BUCKETS_S

MIN_REDIS_VERSION = 7
DURABLE_CONFIGURATION = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}

log = structlog.get_logger()


@dataclass(frozen=True)
class Statistics:
    """For the whole store, so every API process reports the same. Totals never decrease."""

    queued_jobs: int
    running_jobs: int
    oldest_queued_s: float
    workers: list[str]  # the names of live, healthy workers
    faulty_workers: list[str]  # live, but with a frozen pool process or none that starts
    pending_callbacks: int
    models: int
    datasets: int
    stored_bytes: int
    ended_jobs: dict[str, int]  # count by status
    lost_attempts: int  # count of attempts whose worker died or stalled
    fit_seconds_buckets: list[tuple[str, int]]  # of succeeded jobs, cumulative, ending in "+Inf"
    fit_seconds_sum: float


def read_statistics(connection: Connection) -> Statistics:
    reply = connection.run_script("read_statistics")
    queued_count, running_count, oldest_ms, (workers, faulty_workers), callback_count = reply[:5]
    models, datasets, stored, flat_totals = reply[5:]
    totals = {name: int(count) for name, count in decode_hash(flat_totals).items()}
    buckets = [(str(bound), totals.get(f"fits_within_{bound}", 0)) for bound in DURATION_BUCKETS_S]
    return Statistics(
        queued_jobs=queued_count,
        running_jobs=running_count,
        oldest_queued_s=oldest_ms / 1000,
        workers=[worker.decode() for worker in workers],
        faulty_workers=[worker.decode() for worker in faulty_workers],
        pending_callbacks=callback_count,
        models=models,
        datasets=datasets,
        stored_bytes=stored,
        ended_jobs={status: totals.get(status, 0) for status in ENDED_STATUSES},
        lost_attempts=totals.get("lost_attempts", 0),
        fit_seconds_buckets=[*buckets, ("+Inf", totals.get("succeeded", 0))],
        fit_seconds_sum=totals.get("fit_ms", 0) / 1000,
    )


def check_store(connection: Connection, allow_volatile: bool = False) -> None:
    try:
        with connection.use_client() as client:
            _check_server(decode_hash(client.execute_command("HELLO", 2)))
            unsafe_lines = _list_missing_configuration(client)
        # Every script checks the format first.
        read_statistics(connection)
    except redis.ResponseError as error:
        cause = "Redis is older than 6" if "unknown command" in str(error) else str(error)
        raise StartupError(
            "redis_refused",
            f"The server at REGFIT_REDIS_URL cannot be used: {cause.rstrip('.')}. Check its "
            "version, the database number and the user's ACL.",
        ) from error
    except StoreUnavailable as error:
        if error.code == NEWER_FORMAT:
            raise StartupError(error.code, error.detail) from error
        if isinstance(error.__cause__, redis.AuthenticationError):
            raise StartupError(
                "redis_refused", "Redis rejected the user or password in REGFIT_REDIS_URL."
            ) from error
        raise
    if unsafe_lines:
        message = f"Redis can lose acknowledged jobs and models. Set {' and '.join(unsafe_lines)}"
        if not allow_volatile:
            raise StartupError(
                "volatile_redis",
                f"{message}, or accept that with REGFIT_ALLOW_VOLATILE_REDIS=true.",
            )
        log.warning(message)


def _check_server(hello: dict[str, bytes]) -> None:
    mode, version = hello["mode"].decode(), hello["version"].decode()
    if mode != "standalone":
        raise StartupError(
            "unsupported_redis",
            f"The server at REGFIT_REDIS_URL runs in {mode} mode. Give the address of a standalone "
            "primary, or of a proxy that follows it.",
        )
    if int(version.split(".")[0]) < MIN_REDIS_VERSION:
        raise StartupError(
            "old_redis", f"regfit needs Redis {MIN_REDIS_VERSION} or newer, not {version}."
        )


def _list_missing_configuration(client: Any) -> list[str]:
    """A managed Redis or an ACL may refuse CONFIG, and INFO too. What is unknown passes."""
    values = {}
    try:
        values = client.config_get(*DURABLE_CONFIGURATION)
    except redis.ResponseError:
        with suppress(redis.ResponseError):
            info = client.info()
            values["appendonly"] = "no" if info.get("aof_enabled") == 0 else None
            values["maxmemory-policy"] = info.get("maxmemory_policy")
    if not values.get("appendfsync"):
        log.warning("Redis refuses CONFIG GET, so `appendfsync always` cannot be verified")
    return [
        f"`{name} {expected}`"
        for name, expected in DURABLE_CONFIGURATION.items()
        if values.get(name) not in (expected, None)
    ]
