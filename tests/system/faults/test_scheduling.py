"""Short and long jobs on one worker, and searches that reach their timeout."""

import json
import subprocess
import sys

import numpy as np
import pytest

import regfit
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.specs.fit import FitSpec
from regfit_core.store.keys import Key
from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    QUICK_LONG_FIT,
    assert_duration_below,
)


@pytest.mark.parametrize("slot_count", [1, 2])
def test_with_every_slot_on_a_long_job_a_small_fit_ends_within_1_s(fault_stack, slot_count):
    if slot_count > 1:
        fault_stack.kill(fault_stack.worker)
        fault_stack.start_worker({"REGFIT_WORKERS": str(slot_count)})
    running = [fault_stack.start_job(ENDLESS_FIT) for _ in range(slot_count)]
    waiting = [fault_stack.submit(ENDLESS_FIT) for _ in range(2)]

    for options in ({}, {"degree": "auto", "lambda": "auto"}):
        with assert_duration_below(1):
            assert fault_stack.fit(**QUICK_FIT | options)["status"] == "succeeded"
    positions = [fault_stack.get_job(job_id)["queue_position"] for job_id in running + waiting]
    assert positions == [None] * slot_count + [1, 2]
    if slot_count > 1:
        fault_stack.kill(fault_stack.worker)


def test_a_backlog_of_short_jobs_does_not_starve_a_long_one(fault_stack):
    fault_stack.kill(fault_stack.worker)
    short_ids = [fault_stack.submit(QUICK_FIT) for _ in range(60)]
    long_id = fault_stack.submit(QUICK_LONG_FIT)
    fault_stack.start_worker()

    started_at = fault_stack.wait_for_job(long_id)["started_at"]
    assert started_at < fault_stack.wait_for_job(short_ids[20])["started_at"]


def test_a_job_that_was_wrongly_estimated_as_short_moves_to_the_long_queue(fault_stack):
    fault_stack.start_job(ENDLESS_FIT)
    table = read_inline_training_table(ENDLESS_FIT["x"], ENDLESS_FIT["y"])[0]
    spec = FitSpec(
        "linear", "y", degree=14, lambda_=0, solver="gradient_descent", max_iterations=10**5
    )
    job_id = fault_stack.store.jobs.submit(spec, table, ["x1", "y"], estimated_s=0)["id"]
    fault_stack.wait_for_attempt(job_id)

    with assert_duration_below(3):
        assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    job = fault_stack.get_job(job_id)
    assert (job["status"], job["attempts"]) == ("queued", 0)
    assert fault_stack.redis_client.zrange(Key.PENDING, 0, -1) == [job_id.encode()]


def test_the_client_and_the_command_line_filter_jobs(fault_stack):
    dataset = fault_stack.http.post("/v1/datasets", content="x,y\n1,2\n2,4\n3,7\n").json()["id"]
    named = fault_stack.fit(**QUICK_FIT, name="line")["id"]
    on_dataset = fault_stack.fit(kind="linear", dataset=dataset, target="y")["id"]
    running = fault_stack.start_job(ENDLESS_FIT, name="line")

    with regfit.Client(fault_stack.url) as client:
        for filters, expected in (
            ({"status": "succeeded"}, [on_dataset, named]),
            ({"type": "fit"}, [running, on_dataset, named]),
            ({"name": "line"}, [running, named]),
            ({"dataset": dataset}, [on_dataset]),
            ({"name": "line", "status": "queued"}, []),
        ):
            assert [job["id"] for job in client.jobs.list(**filters)] == expected
    flags = f"--name line --status running --json --url {fault_stack.url}"
    output = subprocess.check_output(
        [sys.executable, "-m", "regfit", "jobs", "list", *flags.split()]
    )
    assert [job["id"] for job in json.loads(output)] == [running]
    assert fault_stack.http.get("/v1/jobs?status=done").status_code == 422


def test_a_search_that_times_out_keeps_its_best_candidate_and_does_not_publish_it(fault_stack):
    # Gradient descent converges at once at degree 1, and never at degree 14.
    x = np.random.default_rng(0).exponential(size=5_000)
    data = {"x": x.tolist(), "y": np.sin(5 * x).tolist(), "degree": [1, 14], "name": "search"}
    job_id = fault_stack.submit(ENDLESS_FIT | data, timeout_s=3)
    wait_until(lambda: (fault_stack.get_job(job_id)["current_candidate"] or {}).get("degree") == 14)

    job = fault_stack.wait_for_job(job_id)
    assert (job["status"], job["current_candidate"]) == ("succeeded", None)
    assert (job["model"]["degree"], job["model"]["version"]) == (1, None)
    assert [warning["code"] for warning in job["warnings"]] == ["search_timed_out", "not_published"]
    assert job["candidates"][1]["error"]["code"] == "timeout"


def test_an_idempotency_key_that_is_not_ascii_is_refused(fault_stack):
    headers = {b"Idempotency-Key": "größe-1".encode()}
    response = fault_stack.http.post("/v1/jobs", json=QUICK_FIT, headers=headers)
    assert (response.status_code, response.json()["code"]) == (400, "invalid_idempotency_key")
    assert fault_stack.store.jobs.list_page()["items"] == []
