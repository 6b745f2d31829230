"""The Celery application: `celery -A regfit_worker.celery_app worker` is a regfit worker."""

import os
import sys

# A fit manages its own threads. The BLAS reads this variable when NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from regfit_core.errors import StartupError
from regfit_core.settings import load_settings
from regfit_core.specs.job_types import JOB_TYPES
from regfit_core.store.broker import create_celery_app
from regfit_worker.runtime.job_runner import SupervisedTask
from regfit_worker.runtime.short_queues import ShortQueueStep
from regfit_worker.runtime.worker import SupervisorStep, Worker

try:
    settings = load_settings()
    app = create_celery_app(
        settings.redis_url,
        include=[f"regfit_worker.tasks.{name}" for name in JOB_TYPES],
        task_cls=SupervisedTask,
    )
except StartupError as error:
    # The `celery` command would print a traceback.
    print(error, file=sys.stderr)
    sys.exit(2)

app.conf.update(
    worker_concurrency=settings.workers,
    # The lease protects a job. A late acknowledgement would run the task of a healthy job twice.
    task_acks_late=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # affects only late acknowledgements
    # A busy worker leaves tasks in the queue for the others.
    worker_disable_prefetch=True,
    worker_enable_prefetch_count_reduction=False,
    worker_pool_putlocks=False,
    # Pool processes inherit the lease table.
    worker_pool_start_method="fork",
    worker_detect_quorum_queues=False,
    broker_connection_retry_on_startup=True,
    broker_channel_error_retry=True,
)
app.steps["worker"].add(SupervisorStep)
app.steps["consumer"].add(ShortQueueStep)
app.Worker = app.subclass_with_self(Worker)
