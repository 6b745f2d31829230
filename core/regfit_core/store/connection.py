"""Calls to Redis: bounded in time, never retried, and raising regfit's own errors."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import redis
import redis.asyncio
import structlog

from regfit_core.errors import StartupError, StoreFull, StoreUnavailable
from regfit_core.store.keys import FORMAT, RESTORING_FORMAT
from regfit_core.store.lua import build_query, build_script

TIMEOUT_S = 1.5
# How long a call waits for the circuit breaker to close.
RECOVERY_TIMEOUT_S = 0.25
ASYNC_TIMEOUT_S = 0.3
NEWER_FORMAT = "newer_store_format"
# Error codes of a Redis that is up but cannot serve: a failed disk, a busy script, a replica.
_UNAVAILABLE_CODES = {"MISCONF", "BUSY", "READONLY", "MASTERDOWN", "NOREPLICAS", "UNBLOCKED"}
# Without the flag `no-writes`, a replica rejects it.
_PRIMARY_SCRIPT = "#!lua flags=allow-oom\nreturn redis.call(unpack(ARGV))"

type Argument = str | bytes | int | float

log = structlog.get_logger()


def parse_redis_url(url: str) -> dict[str, Any]:
    """The options of a redis-py connection pool."""
    try:
        options: dict[str, Any] = {
            "socket_timeout": TIMEOUT_S,
            "socket_connect_timeout": TIMEOUT_S,
            **redis.connection.parse_url(url),  # type: ignore[no-untyped-call]
            "protocol": 2,
            "driver_info": None,
            # Each waiting request holds a connection; the service limits their number.
            "max_connections": 10_000,
        }
        redis.ConnectionPool(**options).make_connection()
    except ValueError, TypeError, redis.RedisError:
        # The library's message may contain the password.
        raise StartupError(
            "invalid_setting",
            "REGFIT_REDIS_URL is not a valid Redis URL. Check its port and options, and "
            "percent-encode any '/', '#', '?' or '@' in its password.",
        ) from None
    return options


def call_on_primary(client: Any, *command: Argument) -> Any:
    """Runs `command`, or fails if a failover has left this connection on a replica.

    Every read needs it, unless it is a script. In a pipeline, one PING covers the other commands.
    """
    return client.eval(_PRIMARY_SCRIPT, 0, *command)


class Connection:
    """A thread-safe, lazily connected client. A timeout opens its circuit breaker.

    Any failure closes the idle connections, since REGFIT_REDIS_URL may lead to a new primary.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = redis.Redis.from_pool(redis.ConnectionPool(**parse_redis_url(url)))
        self._register_script = cache(self._client.register_script)
        self._circuit_closed = threading.Event()
        self._circuit_closed.set()
        self._probe_lock = threading.Lock()
        self._is_failing = False

    def run_script(self, name: str, *arguments: Argument) -> Any:
        """Runs lua/scripts/<name>.lua."""
        with self.use_client():
            return self._register_script(build_script(name))(args=arguments)

    def run_query(self, expression: str, *arguments: Argument) -> Any:
        """Evaluates a constant, read-only Lua `expression`, in which `...` is `arguments`."""
        with self.use_client():
            return self._register_script(build_query(expression))(args=arguments)

    async def try_async(self, call: Callable[[Any], Awaitable[Any]]) -> Any:
        """Awaits `call` on one event loop's client. Returns None on any failure or timeout.

        A blocked event loop also causes timeouts, so this never opens the circuit breaker.
        """
        if self._circuit_closed.is_set() and not self._is_failing:
            try:
                async with asyncio.timeout(ASYNC_TIMEOUT_S):
                    return await call(self._async_client)
            except TimeoutError, redis.RedisError:
                with suppress(redis.RedisError):
                    await self._async_client.connection_pool.disconnect(inuse_connections=False)
        return None

    @contextmanager
    def use_client(self, recovery_timeout_s: float = RECOVERY_TIMEOUT_S) -> Iterator[Any]:
        """Yields the redis-py client, and translates its errors."""
        if not (self._circuit_closed.is_set() or self._circuit_closed.wait(recovery_timeout_s)):
            raise _build_unavailable_error()
        try:
            yield self._client
        except redis.OutOfMemoryError as error:
            raise StoreFull(
                "store_full", "Redis is out of memory. Delete datasets, models or ended jobs."
            ) from error
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise self._record_failure(error) from error
        except redis.ResponseError as error:
            if str(error).startswith(f"NEWER_FORMAT {RESTORING_FORMAT}"):
                raise StoreUnavailable(
                    NEWER_FORMAT,
                    "`regfit restore` has not finished. Wait for it, or run it again.",
                ) from error
            if str(error).startswith("NEWER_FORMAT"):
                raise StoreUnavailable(
                    NEWER_FORMAT,
                    f"A newer regfit wrote this store in format {str(error).split()[1]}, and this "
                    f"release reads format {FORMAT}. Upgrade regfit, or change REGFIT_REDIS_URL.",
                ) from error
            if error.status_code in _UNAVAILABLE_CODES:
                raise self._record_failure(error) from error
            raise
        if self._is_failing:
            self._is_failing = False
            log.info("Redis is available again")

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _async_client(self) -> Any:
        # The library's own `socket_timeout` starts a task for every command.
        options: dict[str, Any] = parse_redis_url(self._url) | {"socket_timeout": None}
        options.update(redis.asyncio.connection.parse_url(self._url))
        return redis.asyncio.Redis.from_pool(redis.asyncio.ConnectionPool(**options))

    def _record_failure(self, error: redis.RedisError) -> StoreUnavailable:
        self._client.connection_pool.disconnect(inuse_connections=False)
        if isinstance(error, redis.TimeoutError) and self._probe_lock.acquire(blocking=False):
            self._circuit_closed.clear()
            threading.Thread(target=self._probe_redis, name="redis-probe", daemon=True).start()
        if not self._is_failing:
            self._is_failing = True
            log.warning("Redis is unavailable", cause=str(error))
        return _build_unavailable_error()

    def _probe_redis(self) -> None:
        """Closes the circuit breaker when a PING ends in anything but a timeout."""
        try:
            with suppress(redis.RedisError):
                while True:
                    with suppress(redis.TimeoutError):
                        self._client.ping()
                        return
        finally:
            self._circuit_closed.set()
            self._probe_lock.release()


def _build_unavailable_error() -> StoreUnavailable:
    return StoreUnavailable("store_unavailable", "Redis is unavailable. Try again shortly.")
