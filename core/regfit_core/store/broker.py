"""The Celery configuration that publishers and workers share, with the store's Redis as broker.

The channel overrides private methods of kombu, whose minor version is therefore pinned.
"""

import time
from functools import cache, cached_property
from typing import Any

import redis
import structlog
from celery import Celery
from kombu import Exchange, Queue
from kombu.transport import redis as redis_transport
from kombu.utils.json import dumps

from regfit_core.specs.job_types import JOB_TYPES, JobQueue
from regfit_core.store.connection import RECOVERY_TIMEOUT_S, parse_redis_url
from regfit_core.store.keys import DEFAULT_JOB_TYPE, Key

KEY_PREFIX = "regfit:"
DEFAULT_QUEUE = Key.TASKS.removeprefix(KEY_PREFIX)
RESUBSCRIBE_INTERVAL_S = 1.0
_PUSH_SCRIPT = "#!lua flags=allow-oom\nreturn redis.call('LPUSH', KEYS[1], ARGV[1])"

log = structlog.get_logger()


def create_celery_app(redis_url: str, **app_options: Any) -> Celery:
    queues = {each.task_name: build_celery_queue(JobQueue(each)) for each in JOB_TYPES.values()}
    app = Celery("regfit", fixups=[], **app_options)
    app.conf.update(
        # A placeholder: Channel connects with the options below, which Celery cannot display.
        broker_url="redis://localhost",
        broker_transport=f"{__name__}:Transport",
        broker_transport_options={
            "redis": _RedactedOptions(parse_redis_url(redis_url)),
            "global_keyprefix": KEY_PREFIX,
            # A job is protected by its lease, and a supervisor republishes a lost task.
            "ack_emulation": False,
            "max_retries": 0,
            "priority_steps": [0],
            "health_check_interval": 2,
        },
        broker_pool_acquire_timeout=RECOVERY_TIMEOUT_S,
        task_publish_retry=False,
        # The long queues. A worker consumes the short ones on a channel of their own.
        task_queues=list(queues.values()),
        task_routes={task_name: {"queue": queue.name} for task_name, queue in queues.items()},
        task_default_queue=DEFAULT_QUEUE,
        task_ignore_result=True,
    )
    return app


@cache
def build_celery_queue(queue: JobQueue) -> Queue:
    name = DEFAULT_QUEUE if queue.name == DEFAULT_JOB_TYPE else f"{DEFAULT_QUEUE}:{queue.name}"
    # Without an exchange there is no binding to write, so a worker starts on a full Redis.
    return Queue(name, Exchange(""), name, no_declare=True)


def publish_task(app: Celery, queue: JobQueue) -> bool:
    """The task names no job: it runs the oldest one, so a lost or duplicate task is harmless."""
    task_name, celery_queue = queue.job_type.task_name, build_celery_queue(queue)
    try:
        app.send_task(task_name, [queue.is_short], queue=celery_queue, ignore_result=True)
    except Exception as error:
        log.warning("Publishing a task failed, so a worker will republish it", cause=repr(error))
        return False
    return True


class _RedactedOptions:
    """Keeps credentials out of the replies to `celery inspect`."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def __json__(self) -> str:
        return "********"


class Channel(redis_transport.Channel):  # type: ignore[misc]
    # kombu would pickle the messages that it fails to restore into a temporary file.
    do_restore = False
    _next_subscribe_time = 0.0

    def __init__(self, transport: Any, **channel_options: Any) -> None:
        self._options = transport.client.transport_options["redis"].values
        self.connection_class = self._options.get("connection_class", redis.Connection)
        super().__init__(transport, **channel_options)

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Connects with redis-py's URL options: kombu's differ for Unix sockets and TLS."""
        connection_class = super()._connparams(asynchronous)["connection_class"]
        options = {"db": 0, "health_check_interval": self.health_check_interval * asynchronous}
        return {**options, **self._options, "connection_class": connection_class}

    @cached_property
    def _pooled_client(self) -> Any:
        """kombu builds a client for each message, which costs more than sending it."""
        return self._create_client()

    # A full Redis rejects LPUSH, SADD, MULTI and PSUBSCRIBE, but accepted jobs must still run.

    def _put(self, queue: str, message: dict[str, Any], **options: Any) -> None:
        if not queue.startswith(DEFAULT_QUEUE):
            super()._put(queue, message, **options)
            return
        try:
            self._pooled_client.eval(_PUSH_SCRIPT, 1, KEY_PREFIX + queue, dumps(message))
        except redis.ResponseError:
            # A failover may have left the connection on a replica.
            self.pool.disconnect()
            raise

    def _size(self, queue: str) -> Any:
        return self._pooled_client.llen(queue)

    def _subscribe(self) -> None:
        if time.monotonic() >= self._next_subscribe_time:
            super()._subscribe()

    def _receive_one(self, subscriber: Any) -> Any:
        try:
            return super()._receive_one(subscriber)
        except redis.OutOfMemoryError, redis.exceptions.NoPermissionError:
            # The second is an ACL without channels. Only Celery's remote control needs them.
            self._in_listen = None
            self._next_subscribe_time = time.monotonic() + RESUBSCRIBE_INTERVAL_S
            return None

    def _queue_bind(self, exchange: str, routing_key: str, pattern: str, queue: str) -> None:
        if self.typeof(exchange).type != "fanout":
            super()._queue_bind(exchange, routing_key, pattern, queue)
        else:
            # Fanout uses publish/subscribe, which needs no stored binding.
            self._fanout_queues[queue] = (exchange, routing_key.replace("#", "*"))
            self._expires.pop(queue, None)


class Transport(redis_transport.Transport):  # type: ignore[misc]
    Channel = Channel
