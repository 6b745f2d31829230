import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from regfit_core.errors import Conflict, InvalidInput, NotFound, QueueFull
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.specs.job_types import FIT
from regfit_core.store import Idempotency
from regfit_core.store.keys import Key
from tests.core.store.support import (
    SMALL_TABLE,
    create_random_table,
    delete_everything,
    expire_members,
    list_leaked_state,
    run_queued_job,
    submit_fit,
)

KEY = Idempotency.from_request("nightly:2031", b"{}")


def test_a_succeeded_job_carries_its_model_and_candidates(store):
    job_id = submit_fit(store, lambda_=[0.0, 100.0], name="line")["id"]
    run_queued_job(store)

    job = store.jobs.get(job_id)
    assert (job["status"], job["progress"], job["attempts"]) == ("succeeded", 1, 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert [candidate["lambda"] for candidate in job["candidates"]] == [0, 100]
    first = store.models.load(job["candidates"][0]["model_id"])
    assert first.document["theta"] == pytest.approx([0.6, 0.8])
    assert store.models.get_job_id(first.id) == job_id
    assert job["j_history"] == job["model"]["j_history"]
    assert store.names.resolve("line@1") == job["model"]["id"] == job["model_id"]


def test_a_job_whose_model_was_deleted_shows_none(store):
    job_id = submit_fit(store)["id"]
    run_queued_job(store)
    store.models.delete(store.jobs.get(job_id)["model_id"])

    job = store.jobs.get(job_id)
    assert (job["status"], job["model"]) == ("succeeded", None)


def test_a_fit_that_did_not_converge_is_kept_and_not_published(store):
    job = submit_fit(store, degree=3, solver="gradient_descent", max_iterations=1, name="early")
    run_queued_job(store)

    job = store.jobs.get(job["id"])
    assert (job["model"]["converged"], job["model"]["version"]) == (False, None)
    assert [warning["code"] for warning in job["warnings"]] == ["not_published"]
    assert store.names.list_page()["items"] == []


def test_a_fit_with_no_optimum_fails_its_job_with_the_reason(store):
    separable, *_ = read_inline_training_table([1, 2, 3, 4], [0, 0, 1, 1])
    job = submit_fit(store, separable, kind="logistic")
    run_queued_job(store)

    job = store.jobs.get(job["id"])
    assert (job["status"], job["error"]["code"]) == ("failed", "separable")
    assert "λ" in job["error"]["message"]


def test_an_unexpected_exception_fails_the_job_and_not_the_worker(store):
    broken = submit_fit(store, lambda_=[])
    valid = submit_fit(store)
    run_queued_job(store)
    run_queued_job(store)

    assert store.jobs.get(broken["id"])["error"]["code"] == "internal_error"
    assert store.jobs.get(valid["id"])["status"] == "succeeded"


def test_a_queued_job_says_when_no_worker_is_alive(store, redis_client):
    job = submit_fit(store)
    assert [warning["code"] for warning in job["warnings"]] == ["no_worker"]

    store.leases.run_maintenance("worker", [])
    assert store.jobs.get(job["id"])["warnings"] == []

    expire_members(redis_client, Key.WORKERS)
    assert store.jobs.get(job["id"])["warnings"] == job["warnings"]


def test_every_waiter_gets_the_ended_job(store):
    job = submit_fit(store)
    with ThreadPoolExecutor(120) as pool:
        waiters = [pool.submit(store.jobs.wait, job, 60) for _ in range(120)]
        store.jobs.cancel(job["id"])
        assert {waiter.result(timeout=20)["status"] for waiter in waiters} == {"cancelled"}


def test_a_wait_that_times_out_returns_the_current_job(store):
    job = submit_fit(store)
    started = time.monotonic()
    assert store.jobs.wait(job, 0.1)["status"] == "queued"
    assert time.monotonic() - started >= 0.1


def test_a_wait_continues_when_redis_has_flushed_its_scripts(store, redis_client):
    job = submit_fit(store)
    store.jobs.cancel(job["id"])
    redis_client.script_flush()
    assert store.jobs.wait(job, 5)["status"] == "cancelled"


def test_a_failed_wait_leaves_no_reply_for_the_next_caller(store, redis_client):
    broken, other = submit_fit(store), submit_fit(store)
    store.jobs.get(broken["id"])
    redis_client.set(Key.JOB_END + broken["id"], "no stream")
    with pytest.raises(redis.ResponseError):
        store.jobs.wait(broken, 5)
    assert store.jobs.get(other["id"])["id"] == other["id"]


def test_cancelling_an_ended_job_changes_nothing(store):
    job_id = submit_fit(store)["id"]
    run_queued_job(store)
    assert store.jobs.cancel(job_id)["status"] == "succeeded"
    assert store.read_statistics().ended_jobs == {"succeeded": 1, "failed": 0, "cancelled": 0}


def test_only_an_ended_job_can_be_deleted(store, redis_client):
    job_id = submit_fit(store, key=KEY)["id"]
    with pytest.raises(Conflict, match="Cancel it first"):
        store.jobs.delete(job_id)

    store.jobs.cancel(job_id)
    store.jobs.delete(job_id)
    with pytest.raises(NotFound):
        store.jobs.get(job_id)
    assert list_leaked_state(redis_client) == []


def test_ended_jobs_are_deleted_after_the_retention_and_their_models_stay(store, redis_client):
    old = submit_fit(store, key=KEY)["id"]
    run_queued_job(store)
    expire_members(redis_client, Key.ENDED)
    recent = submit_fit(store)["id"]
    run_queued_job(store)

    store.leases.run_maintenance("worker", [])
    assert [job["id"] for job in store.jobs.list_page()["items"]] == [recent]
    assert store.read_statistics().models == 2
    assert submit_fit(store, key=KEY)["id"] != old


def test_pages_run_newest_first_and_are_not_shifted_by_new_jobs(store):
    ids = [submit_fit(store)["id"] for _ in range(4)]
    first = store.jobs.list_page(2)
    submit_fit(store)
    second = store.jobs.list_page(2, first["next"])

    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]
    assert second["next"] is None
    with pytest.raises(InvalidInput, match="cursor"):
        store.jobs.list_page(2, "-inf")


@pytest.mark.parametrize(
    "table", [SMALL_TABLE, create_random_table(100_000)], ids=["small", "chunked"]
)
def test_one_key_sent_many_times_at_once_makes_one_job(store, redis_client, table):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: submit_fit(store, table, KEY)["id"], range(8)))

    assert len(ids) == store.read_statistics().queued_jobs == 1
    assert not [key for key in redis_client.keys("*") if b"nightly" in key]
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


def test_a_key_with_another_body_is_rejected(store):
    submit_fit(store, key=KEY)
    other = Idempotency.from_request("nightly:2031", b"[]")
    with pytest.raises(Conflict, match="another body"):
        submit_fit(store, key=other)
    with pytest.raises(Conflict, match="another body"):
        store.jobs.replay(other)


def test_a_key_still_finds_its_job_after_the_temporary_dataset_has_gone(store):
    dataset_id = store.datasets.add(SMALL_TABLE, temporary=True)["id"]
    job_id = submit_fit(store, dataset_id, KEY)["id"]
    run_queued_job(store)

    with pytest.raises(NotFound):
        store.datasets.get(dataset_id)
    assert store.jobs.replay(KEY)["id"] == submit_fit(store, dataset_id, KEY)["id"] == job_id


def test_a_full_queue_rejects_new_jobs_but_not_a_retry(new_store):
    store = new_store(queued_jobs=1)
    first = submit_fit(store, key=KEY)
    with pytest.raises(QueueFull, match="REGFIT_MAX_QUEUED_JOBS"):
        submit_fit(store)
    assert submit_fit(store, key=KEY)["id"] == first["id"]

    store.jobs.cancel(first["id"])
    assert submit_fit(store)["status"] == "queued"


def test_a_retry_finds_its_job_on_a_full_redis(store, redis_client):
    first = submit_fit(store, key=KEY)
    redis_client.config_set("maxmemory", 1)
    assert submit_fit(store, key=KEY)["id"] == first["id"]


def test_statistics_follow_the_jobs(store):
    for _ in range(3):
        submit_fit(store)
    run_queued_job(store)
    store.leases.claim_job(FIT, "token")
    time.sleep(0.02)

    statistics = store.read_statistics()
    assert (
        statistics.queued_jobs,
        statistics.running_jobs,
        statistics.ended_jobs["succeeded"],
    ) == (1, 1, 1)
    assert statistics.oldest_queued_s >= 0.02
    counts = [count for _, count in statistics.fit_seconds_buckets]
    assert counts == sorted(counts)
    assert counts[-2:] == [1, 1]


def test_a_filter_pages_through_more_jobs_than_one_scan(store, redis_client):
    oldest = [submit_fit(store, name="rare")["id"] for _ in range(3)]
    sequence = redis_client.incrby(Key.SEQUENCE, 5_000)
    redis_client.zadd(Key.JOBS, {f"other-{index}": sequence - index for index in range(5_000)})
    newest = submit_fit(store, name="rare")["id"]
    submit_fit(store, name="common")

    first = store.jobs.list_page(2, name="rare")
    second = store.jobs.list_page(2, first["next"], name="rare")
    assert [job["id"] for job in first["items"] + second["items"]] == [newest, *oldest[::-1]]
    assert second["next"] is None


@pytest.mark.parametrize("status", ["queued", "running", "cancelled"])
def test_a_missing_job_record_breaks_nothing_else(store, redis_client, status):
    lost_id, other_id = submit_fit(store, key=KEY)["id"], submit_fit(store)["id"]
    leases = [store.leases.claim_job(FIT, "token").lease] if status == "running" else []
    if status == "cancelled":
        store.jobs.cancel(lost_id)
    redis_client.delete(Key.JOB + lost_id)

    assert store.read_statistics().queued_jobs >= 1
    assert [job["id"] for job in store.jobs.list_page()["items"]] == [other_id]
    assert submit_fit(store, key=KEY)["id"] != lost_id
    assert store.leases.run_maintenance("worker", leases).revoked_leases == leases
    for key in filter(redis_client.exists, (Key.LEASES, Key.ENDED)):
        expire_members(redis_client, key)
    store.leases.run_maintenance("worker", [])
    run_queued_job(store)
    assert store.jobs.get(other_id)["status"] == "succeeded"
    assert redis_client.zscore(Key.JOBS, lost_id) is None
