import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from regfit_core.errors import StoreUnavailable
from regfit_core.store.keys import Key
from tests.support.commands import run_celery
from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    SHORT_TASKS,
    SLOW_FIT,
    assert_duration_below,
    build_descent_request,
    freeze_process,
)


def assert_unavailable_within_2_s(fault_stack, job_id):
    for method, path, body in (
        ("POST", "/v1/jobs", QUICK_FIT),
        ("GET", f"/v1/jobs/{job_id}", None),
        ("GET", "/v1/models", None),
        ("GET", "/readyz", None),
    ):
        with assert_duration_below(2):
            assert fault_stack.http.request(method, path, json=body).status_code == 503


def test_with_redis_dead_calls_return_503_and_a_fit_that_ends_meanwhile_is_kept(fault_stack):
    job_id = fault_stack.start_job(SLOW_FIT)
    child = fault_stack.get_job_process(job_id)
    fault_stack.kill(fault_stack.redis)
    assert_unavailable_within_2_s(fault_stack, job_id)
    wait_until(lambda: child.cpu_percent(0.3) < 20)

    fault_stack.start_redis()
    fault_stack.assert_ended_once(job_id, attempts=1)
    assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    fault_stack.assert_no_leaked_state()


def test_a_restart_of_redis_between_two_calls_fails_neither(fault_stack):
    job_id = fault_stack.fit(**QUICK_FIT)["id"]
    fault_stack.kill(fault_stack.redis)
    fault_stack.start_redis()
    assert fault_stack.get_job(job_id)["status"] == "succeeded"


def test_with_redis_frozen_past_a_lease_calls_return_503_and_no_job_restarts(fault_stack):
    fault_stack.fit(**QUICK_FIT, name="line")
    predict = {"url": "/v1/models/line/predict", "json": {"x": [10]}}
    before = fault_stack.http.post(**predict).raise_for_status().json()
    job_id = fault_stack.start_job(ENDLESS_FIT)
    # A second worker is the one that could take the job away when Redis is back.
    fault_stack.start_ready_worker()

    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(fault_stack.http.get, f"/v1/jobs/{job_id}", params={"wait": 60})
        # The other is the subscriber of the change log.
        wait_until(
            lambda: [c["cmd"] for c in fault_stack.redis_client.client_list()].count("xread") >= 2
        )
        with freeze_process(fault_stack.redis):
            resume_time = time.monotonic() + 7
            with assert_duration_below(2):
                assert waiter.result().status_code == 503
            assert_unavailable_within_2_s(fault_stack, job_id)
            # One timeout for each would take 30 s.
            with assert_duration_below(2):
                assert [fault_stack.http.post(**predict).json() for _ in range(20)] == [before] * 20
            time.sleep(resume_time - time.monotonic())

    assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    # Renewed beyond the grace period of 2 s that leases get after an outage.
    wait_until(
        lambda: (
            fault_stack.redis_client.zscore(Key.LEASES, job_id)
            > (fault_stack.redis_client.time()[0] + 4) * 1000
        )
    )
    job = fault_stack.get_job(job_id)
    assert (job["status"], job["attempts"]) == ("running", 1)


def test_whatever_was_acknowledged_survives_a_kill_of_everything(fault_stack):
    job = fault_stack.fit(**QUICK_FIT, name="line")
    fault_stack.http.put("/v1/models/line/aliases/prod", json={"version": 1}).raise_for_status()
    dataset = fault_stack.http.post(
        "/v1/datasets", content="x,y\n1,2\n2,4\n3,7\n"
    ).raise_for_status()
    fault_stack.kill(fault_stack.worker)
    queued = fault_stack.submit({"kind": "linear", "dataset": dataset.json()["id"], "target": "y"})
    fault_stack.kill(fault_stack.redis)
    fault_stack.kill(fault_stack.api)

    # The worker and the API both wait for a Redis that comes late.
    fault_stack.start_worker()
    fault_stack.start_api()
    with pytest.raises(StoreUnavailable):
        fault_stack.store.read_statistics()
    fault_stack.start_redis()
    assert fault_stack.get_job(job["id"]) == job
    assert fault_stack.http.get("/v1/models/line@prod").json() == job["model"]
    assert fault_stack.wait_for_job(queued)["status"] == "succeeded"


def test_a_full_redis_returns_507_ends_every_accepted_job_and_deleting_frees_memory(fault_stack):
    fault_stack.kill(fault_stack.worker)
    body = build_descent_request(20_000, 1)
    fault_stack.redis_client.config_set(
        "maxmemory", fault_stack.redis_client.info()["used_memory"] + 4_000_000
    )
    accepted = []
    while (response := fault_stack.http.post("/v1/jobs", json=body)).status_code == 202:
        accepted.append(response.json()["id"])
    assert (response.status_code, response.json()["code"]) == (507, "store_full")
    assert accepted

    # Now it stays full whatever the jobs free, and a worker must start and send tasks on it.
    limit = fault_stack.redis_client.config_get("maxmemory")["maxmemory"]
    fault_stack.redis_client.config_set("maxmemory", 1)
    fault_stack.redis_client.delete(Key.TASKS, SHORT_TASKS)
    fault_stack.start_worker()
    assert {fault_stack.wait_for_job(job_id, 30)["status"] for job_id in accepted} == {"succeeded"}
    fault_stack.assert_no_leaked_state()

    fault_stack.redis_client.config_set("maxmemory", limit)
    assert fault_stack.fit(**body)["status"] == "succeeded"
    # Redis may have rejected the subscription to Celery's control channel while it was full.
    wait_until(fault_stack.redis_client.pubsub_numpat)
    assert "pong" in run_celery(fault_stack, "inspect", "--timeout", "2", "ping")
