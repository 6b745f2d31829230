"""Celery's own commands and Flower, as real processes."""

import json
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.commands import CELERY, run_celery
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import QUICK_FIT, QUICK_THETA, FaultStack, list_children

EXTRA_TASKS = """
from pathlib import Path
from regfit_worker.celery_app import app

@app.task(name="extra.flaky", bind=True, autoretry_for=[OSError], default_retry_delay=0.1)
def flaky(task):
    if task.request.retries < 2:
        raise OSError("transient")
    Path("retries").write_text(str(task.request.retries))

@app.task(name="extra.broken")
def broken():
    1 / 0
"""


@pytest.fixture(scope="module")
def celery_stack(tmp_path_factory):
    """Its worker is started by `celery worker`, with two more tasks and one more queue."""
    with FaultStack(tmp_path_factory.mktemp("celery"), {"REGFIT_WORKERS": "3"}) as stack:
        (stack.directory / "extra_tasks.py").write_text(EXTRA_TASKS)
        stack.start_redis()
        command = [*CELERY, "worker", "--include", "extra_tasks", "--queues", "tasks,extra"]
        stack.worker = stack.spawn("worker", command, None)
        stack.start_api()
        assert stack.fit(**QUICK_FIT)["model"]["theta"] == pytest.approx(QUICK_THETA)
        yield stack


def test_it_is_a_complete_worker_configured_from_the_environment(celery_stack):
    job = celery_stack.fit(**QUICK_FIT)
    assert (job["type"], job["status"]) == ("fit", "succeeded")
    assert len(list_children(celery_stack.worker)) == 3 + 1
    assert celery_stack.http.get("/readyz").json()["workers"] == 1


def test_a_job_opens_no_connection_to_redis(celery_stack):
    before = celery_stack.redis_client.info()["total_connections_received"]
    for _ in range(50):
        celery_stack.fit(**QUICK_FIT)
    # Each of the four pool processes connects for its first job.
    assert celery_stack.redis_client.info()["total_connections_received"] - before <= 4


@pytest.mark.parametrize("url", ["tcp://:sesame@127.0.0.1:1", "redis://:sesame/x@127.0.0.1:1"])
def test_an_invalid_setting_is_reported_in_one_line(celery_stack, url):
    env = celery_stack.env | {"REGFIT_REDIS_URL": url}
    result = subprocess.run(
        [*CELERY, "worker"], env=env, capture_output=True, text=True, timeout=60
    )
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "REGFIT_REDIS_URL" in line, "sesame" in line) == (2, True, False)


@pytest.mark.parametrize(("command", "expected"), [("ping", "pong"), ("registered", "fit_next")])
def test_inspect_gets_a_reply(celery_stack, command, expected):
    assert expected in run_celery(celery_stack, "inspect", "--timeout", "3", command)


def test_a_task_is_routed_to_another_queue_and_retried(celery_stack):
    run_celery(celery_stack, "call", "extra.flaky", "--queue", "extra")
    output = celery_stack.directory / "retries"
    assert wait_until(lambda: output.exists() and output.read_text()) == "2"


def test_a_task_that_raises_is_logged_as_json_and_the_next_one_runs(celery_stack):
    run_celery(celery_stack, "call", "extra.broken")
    wait_until(lambda: "ZeroDivisionError" in celery_stack.read_log(celery_stack.worker))

    assert celery_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    assert all(json.loads(line) for line in celery_stack.read_log(celery_stack.worker).splitlines())


def test_flower_shows_the_task_that_ran_a_job_and_every_key_has_the_prefix(celery_stack):
    port, job_ids = find_free_port(), []
    command = [*CELERY, "flower", "--address=127.0.0.1", f"--port={port}"]
    celery_stack.spawn("flower", command, {"FLOWER_UNAUTHENTICATED_API": "true"})

    def find_task():
        # Flower enables task events some time after it starts, and misses earlier jobs.
        job_ids.append(celery_stack.fit(**QUICK_FIT)["id"])
        with suppress(httpx.TransportError):
            tasks = celery_stack.http.get(f"http://127.0.0.1:{port}/api/tasks").json().values()
            for task in tasks:
                if task["name"] and any(job_id in str(task["result"]) for job_id in job_ids):
                    return task
        return None

    task = wait_until(find_task, 60, interval_s=0.5)
    assert (task["name"], task["state"]) == ("regfit.fit_next", "SUCCESS")
    assert all(key.startswith(b"regfit:") for key in celery_stack.redis_client.scan_iter())
