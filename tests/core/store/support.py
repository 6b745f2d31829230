"""Small real tables, fits and models to store, and a check that nothing is left behind."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import redis

from regfit_core.identifiers import generate_id
from regfit_core.limits import Limits
from regfit_core.model.model import Model
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.preparation.training_data import prepare_training_data
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.job_types import FIT
from regfit_core.store import Document, Idempotency, Page, Store
from regfit_core.store.keys import Key
from regfit_core.store.leases import JobResult
from regfit_core.tables.table import Column, ColumnFormat, Table
from regfit_worker.fitting.fit import fit_models
from regfit_worker.runtime.job_runner import run_next_job
from regfit_worker.runtime.lease_table import LeaseTable
from regfit_worker.tasks.fit import run_fit

SMALL_TABLE = read_inline_training_table([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])[0]
# What an empty store keeps, and the streams that expire by themselves.
PERMANENT_KEYS = (
    *(Key.FORMAT, Key.SEQUENCE, Key.STORED_BYTES, Key.TOTALS, Key.STORAGE),
    *(Key.WORKERS, Key.TASKS, Key.LAST_VERSIONS, Key.QUEUES, Key.JOB_END),
    *(Key.CHANGES, Key.SUBSCRIBERS, Key.SUBSCRIBER_LEASES),
)


def create_random_table(rows: int, names: tuple[str, ...] = ("x1", "y")) -> Table:
    random = np.random.default_rng(0)
    columns = (Column(ColumnFormat(name, "number"), random.normal(size=rows)) for name in names)
    return Table(tuple(columns), rows)


def submit_fit(
    store: Store, data: Table | str = SMALL_TABLE, key: Idempotency | None = None, **spec: object
) -> Document:
    spec = {"kind": "linear", "target": "y", "lambda_": 0.0} | spec
    return store.jobs.submit(FitSpec(**spec), data, ["x1", "y"], key)


def run_queued_job(store: Store) -> None:
    """Runs the worker's task once, in this process."""
    run_next_job(store, LeaseTable(), FIT, run_fit)


@cache
def _fit_model() -> Model:
    spec = FitSpec("linear", "y", lambda_=0.0)
    outcome = fit_models(
        spec, prepare_training_data(spec, SMALL_TABLE, Limits()), Limits(), lambda *_: None
    )
    return outcome.candidates[0].model


def create_model() -> Model:
    return _fit_model().replace_identity(id=generate_id())


def build_job_result(model: Model, name: str | None = None) -> JobResult:
    return JobResult(models=[(model, {"sample": [1, 2]})], model_id=model.id, publish_as=name)


def iterate_pages(page: Callable[..., Page]) -> Iterator[Document]:
    cursor = None
    while True:
        found = page(limit=500, cursor=cursor)
        yield from found["items"]
        if (cursor := found["next"]) is None:
            return


def delete_everything(store: Store) -> None:
    for job in iterate_pages(store.jobs.list_page):
        store.jobs.cancel(job["id"])
        store.jobs.delete(job["id"])
    for model in iterate_pages(store.models.list_page):
        for alias in model["aliases"]:
            store.names.remove_alias(model["name"], alias)
        store.models.delete(model["id"])
    for dataset in iterate_pages(store.datasets.list_page):
        store.datasets.delete(dataset["id"])


def list_leaked_state(redis_client: redis.Redis) -> list[str]:
    """The keys and the quota still in use, beyond those of an empty store."""
    keys = sorted(key.decode() for key in redis_client.keys("*"))
    stored = int(redis_client.get(Key.STORED_BYTES) or 0)
    quota = [f"{stored} bytes of quota"] if stored else []
    return [key for key in keys if not key.startswith(PERMANENT_KEYS)] + quota


def expire_members(redis_client: redis.Redis, key: Key) -> None:
    """Moves every deadline in a sorted set into the past, instead of waiting for it."""
    redis_client.zadd(key, dict.fromkeys(redis_client.zrange(key, 0, -1), 1))
