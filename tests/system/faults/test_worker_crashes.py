import os
import signal
import subprocess
import sys

import pytest

from regfit_core.store.keys import Key
from tests.support.commands import run_celery
from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    QUICK_LONG_FIT,
    QUICK_THETA,
    SLOW_FIT,
    assert_duration_below,
    freeze_process,
    is_alive,
    list_children,
)


def test_a_killed_childs_job_runs_again_and_ends_once(fault_stack):
    job_id = fault_stack.start_job(SLOW_FIT)
    fault_stack.get_job_process(job_id).kill()

    fault_stack.assert_ended_once(job_id, attempts=2)
    fault_stack.assert_no_leaked_state()


def test_a_job_that_kills_its_worker_three_times_fails_and_the_worker_continues(fault_stack):
    job_id = fault_stack.submit(ENDLESS_FIT)
    for attempt in (1, 2, 3):
        fault_stack.wait_for_attempt(job_id, attempt)
        fault_stack.get_job_process(job_id, attempt).kill()

    job = fault_stack.wait_for_job(job_id)
    assert (job["status"], job["attempts"], job["error"]["code"]) == ("failed", 3, "worker_lost")
    assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"


def test_a_killed_workers_child_dies_too_and_its_job_restarts_within_10_s(fault_stack):
    job_id = fault_stack.start_job(ENDLESS_FIT)
    killed_worker, child = fault_stack.worker, fault_stack.get_job_process(job_id)
    fault_stack.start_ready_worker()

    with assert_duration_below(10):
        killed_worker.kill()
        wait_until(lambda: not is_alive(child), 3)
        wait_until(lambda: fault_stack.get_job(job_id)["attempts"] == 2)


def test_the_children_of_a_frozen_supervisor_do_not_consume_a_jobs_attempts(fault_stack):
    fault_stack.kill(fault_stack.worker)
    frozen_worker = fault_stack.start_worker({"REGFIT_WORKERS": "4"})
    wait_until(lambda: len(list_children(frozen_worker)) == 4 + 1, 60)
    job_id = fault_stack.start_job(ENDLESS_FIT)
    frozen_worker.send_signal(signal.SIGSTOP)
    healthy = fault_stack.start_worker()

    wait_until(lambda: fault_stack.get_job(job_id)["attempts"] == 2, 15)
    wait_until(lambda: job_id in fault_stack.read_log(healthy).partition("Job started")[2], 3)


def test_a_worker_resumed_after_its_lease_cannot_end_the_job_again(fault_stack):
    job_id = fault_stack.start_job(SLOW_FIT)
    frozen_worker, child = fault_stack.worker, fault_stack.get_job_process(job_id)
    with freeze_process(frozen_worker):
        fault_stack.start_worker()
        ended = fault_stack.wait_for_job(job_id)
        # Alone, so that it reaches its commit before its supervisor can stop it.
        child.resume()
        wait_until(lambda: "Result discarded" in fault_stack.read_log(frozen_worker))

    assert fault_stack.get_job(job_id) == ended
    fault_stack.assert_ended_once(job_id, attempts=2)
    fault_stack.kill(fault_stack.worker)
    fault_stack.worker = frozen_worker
    assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    fault_stack.assert_no_leaked_state()


# PyDLL keeps the GIL during a call, as one long LAPACK call may.
HOLD_GIL = """
import ctypes
from regfit_worker.tasks import fit

run_fit = fit.run_fit
fit.run_fit = lambda *arguments: ctypes.PyDLL(None).sleep(7) or run_fit(*arguments)
"""
DEADLOCK_FIRST_PROCESSES = """
import time
from pathlib import Path
from regfit_worker.runtime.job_runner import SupervisedTask

def before_start(*_):
    if not Path("deadlocked").exists():
        Path("deadlocked").touch()
        time.sleep(600)

SupervisedTask.before_start = before_start
"""
EXIT_AT_START = """
import os
from pathlib import Path

os.register_at_fork(after_in_child=lambda: Path("broken").exists() and os._exit(1))
"""


def replace_worker(fault_stack, module_source):
    """Leaves a worker that has imported `module_source`."""
    fault_stack.kill(fault_stack.worker)
    fault_stack.redis_client.delete(Key.WORKERS)
    (fault_stack.directory / "injected.py").write_text(module_source)
    command = [sys.executable, "-B", "-m", "celery", "-A", "regfit_worker.celery_app", "worker"]
    fault_stack.worker = fault_stack.spawn("worker", [*command, "--include", "injected"], None)
    fault_stack.get_pool_processes()


def run_health_check(fault_stack):
    command = [sys.executable, "-P", "-m", "regfit_worker", "--check"]
    return subprocess.run(command, env=fault_stack.env, timeout=60).returncode


def list_warning_codes(fault_stack, job_id):
    return [warning["code"] for warning in fault_stack.get_job(job_id)["warnings"]]


def test_a_healthy_job_that_is_silent_for_longer_than_a_lease_runs_once(fault_stack):
    replace_worker(fault_stack, HOLD_GIL)
    fault_stack.assert_ended_once(fault_stack.submit(QUICK_FIT), attempts=1)
    fault_stack.kill(fault_stack.worker)


def test_a_frozen_process_is_reported_and_its_job_runs_again_within_10_s(fault_stack):
    job_id = fault_stack.start_job(SLOW_FIT)
    child = fault_stack.get_job_process(job_id)
    with assert_duration_below(10):
        child.suspend()
        wait_until(lambda: list_warning_codes(fault_stack, job_id) == ["frozen_process"])
        readiness = fault_stack.http.get("/readyz").json()
        fault_stack.get_job_process(job_id, attempt=2)

    assert "frozen" in readiness["detail"]
    assert not is_alive(child)
    fault_stack.assert_ended_once(job_id, attempts=2)
    assert list_warning_codes(fault_stack, job_id) == []
    assert fault_stack.http.get("/readyz").json()["detail"] == "Ready."


def test_a_worker_whose_processes_cannot_start_is_reported_until_they_can(fault_stack):
    replace_worker(fault_stack, EXIT_AT_START)
    assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    pool = fault_stack.get_pool_processes()
    (marker := fault_stack.directory / "broken").touch()
    for process in pool:
        process.kill()

    wait_until(lambda: fault_stack.http.get("/readyz").json()["workers"] == 0)
    job_id = fault_stack.submit(QUICK_FIT)
    assert "none that starts" in fault_stack.http.get("/readyz").json()["detail"]
    assert list_warning_codes(fault_stack, job_id) == ["faulty_worker"]
    assert run_health_check(fault_stack) == 1

    marker.unlink()
    assert fault_stack.wait_for_job(job_id, 20)["status"] == "succeeded"
    wait_until(lambda: run_health_check(fault_stack) == 0)
    fault_stack.kill(fault_stack.worker)


def test_idle_processes_that_are_frozen_are_replaced(fault_stack):
    pool = fault_stack.get_pool_processes()
    for process in pool:
        process.suspend()

    fault_stack.assert_ended_once(fault_stack.submit(QUICK_FIT), attempts=1)
    wait_until(lambda: not any(map(is_alive, pool)), 10)


def test_a_process_that_takes_a_task_and_claims_no_job_is_replaced(fault_stack):
    replace_worker(fault_stack, DEADLOCK_FIRST_PROCESSES)
    fault_stack.assert_ended_once(fault_stack.submit(QUICK_LONG_FIT), attempts=1)
    assert "claims no job" in fault_stack.read_log(fault_stack.worker)
    fault_stack.kill(fault_stack.worker)


def test_a_busy_slot_leaves_the_tasks_in_the_queue(fault_stack):
    fault_stack.start_job(ENDLESS_FIT)
    # A republished task would have another id.
    fault_stack.submit(QUICK_LONG_FIT)
    (task,) = fault_stack.redis_client.lrange(Key.TASKS, 0, -1)
    # The event loop has polled the broker by the time that it replies.
    assert "pong" in run_celery(fault_stack, "inspect", "--timeout", "2", "ping")
    assert fault_stack.redis_client.lrange(Key.TASKS, 0, -1) == [task]


def test_jobs_run_although_the_brokers_queue_was_deleted(fault_stack):
    blocker = fault_stack.start_job(ENDLESS_FIT)
    waiting = [fault_stack.submit(QUICK_LONG_FIT) for _ in range(20)]
    assert fault_stack.redis_client.delete(Key.TASKS) == 1
    fault_stack.store.jobs.cancel(blocker)

    for job_id in waiting:
        theta = fault_stack.wait_for_job(job_id, 20)["model"]["theta"]
        assert theta == pytest.approx(QUICK_THETA, abs=1e-3)


def test_on_sigterm_a_worker_finishes_its_job_and_takes_no_other(fault_stack):
    running = fault_stack.start_job(SLOW_FIT)
    waiting = fault_stack.submit(QUICK_LONG_FIT)
    fault_stack.redis_client.zremrangebyscore(Key.WORKERS, "-inf", "+inf")
    # To the children too, as systemd sends it.
    os.killpg(fault_stack.worker.pid, signal.SIGTERM)

    assert fault_stack.worker.wait(10) == 0
    fault_stack.assert_ended_once(running, attempts=1)
    job = fault_stack.get_job(waiting)
    assert (job["status"], job["attempts"]) == ("queued", 0)
    assert [warning["code"] for warning in job["warnings"]] == ["no_worker"]
    assert "No worker is alive" in fault_stack.http.get("/readyz").json()["detail"]


def test_on_sigterm_a_free_slot_takes_no_job_while_another_finishes(fault_stack):
    fault_stack.kill(fault_stack.worker)
    fault_stack.start_worker({"REGFIT_WORKERS": "2"})
    running = fault_stack.start_job(ENDLESS_FIT)
    fault_stack.worker.terminate()
    wait_until(lambda: "Worker stopping" in fault_stack.read_log(fault_stack.worker))
    waiting = fault_stack.submit(QUICK_FIT)
    fault_stack.store.jobs.cancel(running)

    assert fault_stack.worker.wait(10) == 0
    assert fault_stack.get_job(waiting)["status"] == "queued"


def test_on_sigterm_a_worker_exits_within_10_s_while_redis_is_frozen(fault_stack):
    child = fault_stack.get_job_process(fault_stack.start_job(ENDLESS_FIT))
    with freeze_process(fault_stack.redis):
        fault_stack.worker.terminate()
        assert fault_stack.worker.wait(10) == 0
    assert not is_alive(child)


def test_on_sigterm_a_long_job_is_requeued_without_counting_an_attempt(fault_stack):
    job_id = fault_stack.start_job(ENDLESS_FIT)
    child = fault_stack.get_job_process(job_id)
    fault_stack.worker.terminate()

    assert fault_stack.worker.wait(10) == 0
    assert not is_alive(child)
    job = fault_stack.get_job(job_id)
    assert (job["status"], job["attempts"]) == ("queued", 0)
