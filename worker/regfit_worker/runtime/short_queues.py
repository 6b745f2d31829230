"""Keeps one pool process for short jobs, which may also use any other that is free."""

from typing import Any

from celery import bootsteps
from celery.worker import state

from regfit_core.specs.job_types import JOB_TYPES, JobQueue
from regfit_core.store.broker import build_celery_queue

RESERVED_PROCESSES = 1


def list_job_queues(app: Any) -> list[JobQueue]:
    """The short and the long queue of each job type whose long queue the worker consumes."""
    return [
        JobQueue(job_type, is_short)
        for job_type in JOB_TYPES.values()
        if build_celery_queue(JobQueue(job_type)).name in app.amqp.queues.consume_from
        for is_short in (True, False)
    ]


class ShortQueueStep(bootsteps.ConsumerStep):  # type: ignore[misc]
    """Consumes the short queues on a second channel, so that the first can pause alone.

    Like Celery's `worker_disable_prefetch`, it replaces each channel's `qos.can_consume`.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        self._consumer = parent

    def stop(self, parent: Any) -> None:
        """Celery also stops the step after a failed reconnection, when it has no connection."""
        if parent.connection:
            super().stop(parent)
        self.consumers = None

    shutdown = stop

    def get_consumers(self, channel: Any) -> list[Any]:
        consumer = self._consumer
        queues = [build_celery_queue(q) for q in list_job_queues(consumer.app) if q.is_short]
        names = {queue.name for queue in queues}

        def has_idle_process() -> bool:
            return bool(len(state.reserved_requests) < consumer.pool.num_processes)

        def can_start_long_task() -> bool:
            keys = [request.delivery_info["routing_key"] for request in state.reserved_requests]
            long_count = sum(key not in names for key in keys)
            limit = consumer.pool.num_processes - RESERVED_PROCESSES
            return has_idle_process() and long_count < limit

        channel.qos.can_consume = has_idle_process
        consumer.task_consumer.channel.qos.can_consume = can_start_long_task
        on_message = consumer.create_task_handler()
        return [consumer.app.amqp.TaskConsumer(channel, queues, on_message=on_message)]
