from dataclasses import replace

import numpy as np
import pytest

from regfit_core.errors import FitFailed, StoreFull
from regfit_core.specs.job_types import FIT, JobQueue
from regfit_core.store.keys import Key
from tests.core.store.support import (
    build_job_result,
    create_model,
    delete_everything,
    expire_members,
    list_leaked_state,
    submit_fit,
)


def create_large_model():
    return replace(create_model(), covariance_root=np.arange(500.0**2).reshape(500, 500))


def expire_leases(store, redis_client):
    store.leases.run_maintenance("survivor", [])
    expire_members(redis_client, Key.LEASES)
    return store.leases.run_maintenance("survivor", []).expired_job_ids


def test_jobs_start_oldest_first_and_a_requeued_one_keeps_its_position(store, redis_client):
    first, second = submit_fit(store)["id"], submit_fit(store)["id"]
    store.leases.claim_job(FIT, "a")
    assert expire_leases(store, redis_client) == [first]

    claims = [store.leases.claim_job(FIT, token) for token in "bc"]
    assert [(each.lease.job_id, each.attempt) for each in claims] == [(first, 2), (second, 1)]
    assert store.leases.claim_job(FIT, "d") is None


def test_a_repeated_claim_gives_the_same_job(store):
    submit_fit(store)
    submit_fit(store)
    assert store.leases.claim_job(FIT, "a") == store.leases.claim_job(FIT, "a")


@pytest.mark.parametrize("make_model", [create_model, create_large_model])
def test_a_lost_lease_can_change_nothing(store, redis_client, make_model):
    job_id = submit_fit(store)["id"]
    stale = store.leases.claim_job(FIT, "a").lease
    expire_leases(store, redis_client)
    store.leases.claim_job(FIT, "b")
    before = store.jobs.get(job_id)

    store.leases.report_progress(stale, 0.5, {"j_history": [1.0]})
    store.leases.requeue_job(stale)
    store.leases.abandon_job(stale)
    assert not store.leases.fail_job(stale, FitFailed("late", "Too late."))
    assert not store.leases.complete_job(stale, build_job_result(make_model(), "late"))
    assert store.leases.run_maintenance("stale", [stale]).revoked_leases == [stale]

    assert store.jobs.get(job_id) == before
    assert store.read_statistics().models == 0
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


@pytest.mark.parametrize("make_model", [create_model, create_large_model])
def test_a_repeated_commit_publishes_once_and_harms_nothing(store, redis_client, make_model):
    submit_fit(store)
    lease, model = store.leases.claim_job(FIT, "a").lease, make_model()
    assert store.leases.complete_job(lease, build_job_result(model, "once"))
    assert store.leases.complete_job(lease, build_job_result(model, "once"))

    assert store.leases.run_maintenance("worker", [lease]).revoked_leases == []
    assert store.names.get("once")["latest"] == store.read_statistics().ended_jobs["succeeded"] == 1
    assert np.array_equal(store.models.load(model.id).covariance_root, model.covariance_root)
    assert store.models.get_plot_data(model.id) == {"sample": [1, 2]}
    assert {redis_client.ttl(key) for key in redis_client.keys(f"{Key.CHUNK}*")} == {-1}
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


def test_a_running_job_shows_its_progress(store):
    job_id = submit_fit(store)["id"]
    store.leases.report_progress(
        store.leases.claim_job(FIT, "a").lease, 0.25, {"j_history": [3.0, 2.0]}
    )
    job = store.jobs.get(job_id)
    assert (job["status"], job["progress"], job["j_history"]) == ("running", 0.25, [3, 2])


def test_requeuing_counts_no_attempt(store):
    job_id = submit_fit(store)["id"]
    for token in "abcd":
        store.leases.requeue_job(store.leases.claim_job(FIT, token).lease)
    job = store.jobs.get(job_id)
    assert (job["status"], job["attempts"]) == ("queued", 0)


def test_leases_get_a_grace_period_when_no_worker_could_reach_redis(store, redis_client):
    submit_fit(store)
    store.leases.run_maintenance("first", [])
    store.leases.claim_job(FIT, "a")
    expire_members(redis_client, Key.LEASES)
    expire_members(redis_client, Key.WORKERS)

    assert store.leases.run_maintenance("second", []).expired_job_ids == []
    assert store.leases.run_maintenance("second", []).expired_job_ids == []


def test_maintenance_writes_nothing_when_nothing_is_due(store, redis_client):
    submit_fit(store)
    store.leases.run_maintenance("worker", [])
    lease = store.leases.claim_job(FIT, "a").lease
    changes = redis_client.info()["rdb_changes_since_last_save"]

    store.leases.run_maintenance("worker", [lease])
    assert store.leases.claim_job(FIT, "b") is None
    assert redis_client.info()["rdb_changes_since_last_save"] == changes


def test_a_submission_publishes_a_task_unless_a_spare_one_is_queued(store, redis_client):
    store.jobs.cancel(submit_fit(store)["id"])
    submit_fit(store)
    submit_fit(store)
    assert redis_client.llen(Key.TASKS) == 2

    redis_client.delete(Key.TASKS)
    queue = JobQueue(FIT)
    assert store.leases.run_maintenance("worker", [], [queue]).missing_task_counts == {queue: 2}


def test_a_requeued_job_loses_the_outputs_of_its_earlier_attempt(store):
    job_id = submit_fit(store)["id"]
    lease = store.leases.claim_job(FIT, "a").lease
    store.leases.report_progress(lease, 0.25, {"j_history": [3.0]})
    store.leases.requeue_job(lease)
    job = store.jobs.get(job_id)
    assert (job["progress"], job["j_history"], job["started_at"]) == (0, [], None)


def test_an_accepted_job_may_pass_the_quota_but_not_without_bound(store, new_store):
    submit_fit(store)
    submit_fit(store)
    limited_store = new_store(stored_bytes=2_000_000)

    assert limited_store.leases.complete_job(
        limited_store.leases.claim_job(FIT, "a").lease, build_job_result(create_large_model())
    )
    assert limited_store.read_statistics().stored_bytes > 2_000_000
    with pytest.raises(StoreFull):
        limited_store.leases.complete_job(
            limited_store.leases.claim_job(FIT, "b").lease, build_job_result(create_large_model())
        )
