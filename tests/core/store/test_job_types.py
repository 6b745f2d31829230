import json
from dataclasses import dataclass

import pytest

from regfit_core.specs.job_types import FIT, JOB_TYPES, JobQueue, JobType
from regfit_core.store.keys import Key
from regfit_core.store.leases import JobResult
from regfit_worker.runtime.job_runner import run_next_job
from regfit_worker.runtime.lease_table import LeaseTable
from tests.core.store.support import (
    SMALL_TABLE,
    delete_everything,
    list_leaked_state,
    run_queued_job,
    submit_fit,
)


@dataclass(frozen=True)
class SumSpec:
    column: str
    timeout_s: float = 60


SUM = JobType("sum", SumSpec, ("column",), ("totals",))


def run_sum(spec, job):
    table, _ = job.load_table()
    return JobResult({"totals": [float(table.columns[0].values.sum())]})


@pytest.fixture
def store(monkeypatch, new_store):
    monkeypatch.setitem(JOB_TYPES, SUM.name, SUM)
    return new_store()


def test_a_new_type_has_its_own_queue_handler_and_outputs(store, redis_client):
    job_id = store.jobs.submit(SumSpec("y"), SMALL_TABLE, ["y"])["id"]
    fit_id = submit_fit(store)["id"]
    assert (redis_client.llen(Key.TASKS), redis_client.llen(f"{Key.TASKS}:sum")) == (1, 1)
    assert store.read_statistics().queued_jobs == 2

    run_queued_job(store)
    assert store.jobs.get(fit_id)["status"] == "succeeded"
    assert store.leases.claim_job(FIT, "a") is None
    store.leases.abandon_job(store.leases.claim_job(SUM, "b").lease)
    run_next_job(store, LeaseTable(), SUM, run_sum)

    job = store.jobs.get(job_id)
    assert (job["type"], job["status"], job["attempts"]) == ("sum", "succeeded", 2)
    assert (job["column"], job["totals"], job["model"]) == ("y", [15], None)
    assert "j_history" not in job
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


def test_a_job_of_an_unknown_type_waits_and_can_be_read_and_cancelled(store, monkeypatch):
    job_id = store.jobs.submit(SumSpec("y"), SMALL_TABLE, ["y"])["id"]
    monkeypatch.delitem(JOB_TYPES, SUM.name)
    run_queued_job(store)

    assert store.leases.run_maintenance("worker", [], [JobQueue(FIT)]).next_job_ids == {}
    assert store.jobs.get(job_id)["status"] == "queued"
    assert store.jobs.cancel(job_id)["status"] == "cancelled"
    assert store.read_statistics().queued_jobs == 0


def test_a_spec_with_an_unknown_field_fails_its_job_and_names_the_field(store, redis_client):
    job_id = submit_fit(store)["id"]
    request = json.loads(redis_client.hget(Key.JOB + job_id, "request"))
    request["spec"]["future_option"] = 1
    redis_client.hset(Key.JOB + job_id, "request", json.dumps(request))
    run_queued_job(store)

    job = store.jobs.get(job_id)
    assert (job["status"], job["attempts"]) == ("failed", 1)
    assert job["error"]["code"] == "unsupported_spec"
    assert "future_option" in job["error"]["message"]
