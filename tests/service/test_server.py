"""Startup, shutdown, metrics, and scoring under faults."""

import os
import select
import signal
import time
from contextlib import ExitStack

import psutil
import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from regfit_core.store.keys import Key
from regfit_service.middleware import concurrency_limits
from tests.service.http_helpers import (
    SCORE_KEY,
    assert_problem,
    create_client,
    import_model,
    read_status,
    start_request,
)
from tests.support.waiting import wait_until

ROW = {"x": [[1, 2]]}
FIT = {"kind": "linear", "x": [1, 2, 3], "y": [1, 2, 4]}


def read_startup_error(stack, env=None):
    api = stack.start_api(env, wait=False)
    assert api.wait(30) == 2
    (line,) = stack.read_log(api).splitlines()
    return line


def read_metric(stack, name, **labels):
    families = text_string_to_metric_families(stack.http.get("/metrics").text)
    samples = (each for family in families for each in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def have_ended(processes):
    return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)


@pytest.mark.parametrize(
    ("env", "expected_text"),
    [
        ({"REGFIT_MAX_DEGREE": "many"}, "REGFIT_MAX_DEGREE"),
        ({"REGFIT_HOST": "0.0.0.0"}, "REGFIT_API_KEY"),
        ({"REGFIT_API_KEY": "same", "REGFIT_SCORE_KEY": "same"}, "REGFIT_SCORE_KEY"),
    ],
)
def test_an_unsafe_or_bad_setting_is_one_clear_line(new_stack, env, expected_text):
    assert expected_text in read_startup_error(new_stack(), env)


def test_the_port_of_another_api_is_not_shared(new_stack, authenticated_stack):
    assert "in use" in read_startup_error(new_stack({"REGFIT_PORT": str(authenticated_stack.port)}))


def test_a_newer_store_is_one_clear_line(new_stack):
    stack = new_stack()
    stack.start_redis()
    with redis.Redis.from_url(stack.redis_url) as raw:
        raw.set(Key.FORMAT, 99)

    assert "newer regfit" in read_startup_error(stack)


def test_metrics_add_up_across_processes(authenticated_stack, model_export):
    url = f"/v1/models/{import_model(authenticated_stack, model_export)['id']}/predict"
    labels = {"route": "/v1/models/<ref>/predict", "status": "200"}
    before = read_metric(authenticated_stack, "regfit_requests_total", **labels)
    processes = set()

    def score_on_new_connection():
        with create_client(authenticated_stack, SCORE_KEY) as scorer:
            request_ids.append(scorer.post(url, json=ROW).headers["X-Request-Id"])
        processes.add(request_ids[-1].split("-")[0])
        return len(processes) == 2

    request_ids = []
    wait_until(score_on_new_connection, 20)

    assert read_metric(authenticated_stack, "regfit_requests_total", **labels) == before + len(
        request_ids
    )
    assert not any(
        request_id in authenticated_stack.read_log(authenticated_stack.api)
        for request_id in request_ids
    )


def test_request_times_are_a_histogram_over_all_statuses(isolated_stack):
    job = isolated_stack.http.post("/v1/jobs", json=FIT).headers["Location"]
    for url in (job, f"{job}?wait=1.2", "/v1/jobs/absent"):
        isolated_stack.http.get(url)

    def read_latency(suffix, **labels):
        return read_metric(
            isolated_stack, f"regfit_request_seconds_{suffix}", route="/v1/jobs/<job_id>", **labels
        )

    assert [read_latency("bucket", le=bound) for bound in ("1.0", "10.0", "+Inf")] == [2, 3, 3]
    assert read_latency("count") == 3
    assert 1.2 < read_latency("sum") < 10
    assert (
        read_metric(
            isolated_stack, "regfit_requests_total", route="/v1/jobs/<job_id>", status="404"
        )
        == 1
    )


def test_metrics_and_readiness_show_the_queue_and_the_workers(
    stack, authenticated_stack, linear_model
):
    queued = read_metric(authenticated_stack, "regfit_queued_jobs")
    authenticated_stack.http.post("/v1/jobs", json=FIT)

    assert read_metric(authenticated_stack, "regfit_queued_jobs") == queued + 1
    assert read_metric(authenticated_stack, "regfit_oldest_queued_job_seconds") > 0
    assert "No worker" in authenticated_stack.http.get("/readyz").json()["detail"]
    assert (
        read_metric(authenticated_stack, "regfit_workers"),
        read_metric(stack, "regfit_workers"),
    ) == (0, 1)
    assert read_metric(stack, "regfit_fit_seconds_count") >= 1


def test_loaded_models_keep_scoring_while_redis_is_frozen_or_dead(
    isolated_stack, model_export, name
):
    first, second = (import_model(isolated_stack, model_export, name)["id"] for _ in range(2))

    def get_scoring_model_id(ref):
        return (
            isolated_stack.http.post(f"/v1/models/{ref}/predict", json=ROW).json().get("model_id")
        )

    def assert_scoring_continues():
        # With one timeout each, these would take a minute and a half.
        started = time.monotonic()
        for _ in range(20):
            assert [get_scoring_model_id(ref) for ref in (name, f"{name}@2", second)] == [
                second
            ] * 3
        assert time.monotonic() - started < 4
        assert_problem(isolated_stack.http.post(f"/v1/models/{first}/predict", json=ROW), 503)
        assert isolated_stack.http.get(f"/v2/models/{name}").status_code == 200
        assert isolated_stack.http.get("/v2/health/ready").status_code == 200
        assert isolated_stack.http.get("/readyz").status_code == 503
        assert "regfit_redis_up 0" in isolated_stack.http.get("/metrics").text

    assert get_scoring_model_id(name) == second
    os.kill(isolated_stack.redis.pid, signal.SIGSTOP)
    assert_scoring_continues()
    isolated_stack.kill(isolated_stack.redis)
    assert_scoring_continues()

    isolated_stack.start_redis()
    isolated_stack.http.put(
        f"/v1/models/{name}/aliases/prod", json={"version": 1}
    ).raise_for_status()
    assert get_scoring_model_id(name) == first

    # Killing the parent alone must not leave a process that holds the port.
    children = psutil.Process(isolated_stack.api.pid).children(recursive=True)
    isolated_stack.api.kill()
    wait_until(lambda: have_ended(children), 10)


def test_pollers_and_stalled_uploads_leave_threads_for_scoring(isolated_stack, model_export):
    model = f"/v1/models/{import_model(isolated_stack, model_export)['id']}"
    job = isolated_stack.http.post("/v1/jobs", json=FIT).headers["Location"]
    stalled = {"body": b"1\n" * 1_100_000}

    with ExitStack() as sockets:
        pollers = [
            sockets.enter_context(start_request(isolated_stack, f"GET {job}?wait=60"))
            for _ in range(concurrency_limits.MAX_THREADS + 20)
        ]
        uploads = [
            sockets.enter_context(
                start_request(
                    isolated_stack, "POST /v1/datasets", "Content-Length: 9000000", **stalled
                )
            )
            for _ in range(concurrency_limits.MAX_UPLOADS)
        ]
        excess_count = len(pollers) - concurrency_limits.MAX_LONG_POLLS
        wait_until(lambda: len(select.select(pollers, [], [], 0)[0]) == excess_count, 20)
        one_more = start_request(
            isolated_stack, "POST /v1/datasets", "Content-Length: 9000000", **stalled
        )
        uploads.append(sockets.enter_context(one_more))
        (rejected,) = wait_until(lambda: select.select(uploads, [], [], 0)[0], 20)
        assert read_status(rejected) == 429

        assert isolated_stack.http.post(f"{model}/predict", json=ROW, timeout=5).status_code == 200
        isolated_stack.http.post(f"{job}/cancel")
        assert {read_status(poller) for poller in pollers} == {200}

    # A normal stop is silent, ends the long polls, and stops the rendering subprocess.
    job = isolated_stack.http.post("/v1/jobs", json=FIT).headers["Location"]
    poller = start_request(isolated_stack, f"GET {job}?wait=60")
    assert isolated_stack.http.get(f"{model}/plots/cost.svg").status_code == 200
    children = psutil.Process(isolated_stack.api.pid).children(recursive=True)
    isolated_stack.api.terminate()
    assert read_status(poller) == 200
    assert isolated_stack.api.wait(10) == 0
    wait_until(lambda: have_ended(children), 10)
    assert isolated_stack.read_log(isolated_stack.api) == ""
