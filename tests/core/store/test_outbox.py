import pytest

from regfit_core.errors import NotFound
from regfit_core.specs.fit import FitSpec
from regfit_core.store.keys import Key
from regfit_core.store.outbox import CallbackOutbox
from tests.core.store.support import SMALL_TABLE, expire_members, list_leaked_state


@pytest.fixture
def outbox(store):
    return CallbackOutbox(store.connection)


@pytest.fixture
def job_id(store):
    spec, url = FitSpec("linear", "y"), "https://hooks.example.test/"
    job = store.jobs.submit(spec, SMALL_TABLE, ["x1", "y"], callback_url=url)
    return store.jobs.cancel(job["id"])["id"]


def test_the_delay_doubles_up_to_an_hour_and_retries_end_after_a_day(
    store, redis_client, outbox, job_id
):
    delays_s = []
    while redis_client.exists(Key.OUTBOX):
        expire_members(redis_client, Key.OUTBOX)
        (job,) = outbox.claim_due_jobs(10)
        outbox.record_attempt(job, "Refused.")
        if due_ms := redis_client.zscore(Key.OUTBOX, job_id):
            seconds, microseconds = redis_client.time()
            delays_s.append(round(due_ms / 1e3 - seconds - microseconds / 1e6))
            redis_client.hincrby(Key.JOB + job_id, "callback_started_at", -1000 * delays_s[-1])

    assert delays_s == [2**power for power in range(12)] + [3600] * 23
    callback = store.jobs.get(job_id)["callback"]
    assert (callback["status"], callback["last_error"]) == ("failed", "Refused.")


def test_a_claim_is_exclusive_and_a_late_failure_cannot_undo_a_delivery(
    store, redis_client, outbox, job_id
):
    (first,) = outbox.claim_due_jobs(10)
    assert outbox.claim_due_jobs(10) == []
    expire_members(redis_client, Key.OUTBOX)
    (second,) = outbox.claim_due_jobs(10)

    outbox.record_attempt(first, None)
    outbox.record_attempt(second, "Late.")
    assert store.jobs.get(job_id)["callback"]["status"] == "delivered"
    assert store.read_statistics().pending_callbacks == 0


def test_a_deleted_job_is_hidden_but_keeps_its_callback(store, redis_client, outbox, job_id):
    store.jobs.delete(job_id)
    for call in (store.jobs.get, store.jobs.delete):
        with pytest.raises(NotFound):
            call(job_id)

    (job,) = outbox.claim_due_jobs(10)
    outbox.record_attempt(job, None)
    assert (job["id"], list_leaked_state(redis_client)) == (job_id, [])
