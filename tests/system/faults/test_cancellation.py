import time

import numpy as np

from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    QUICK_LONG_FIT,
    assert_duration_below,
    build_descent_request,
    is_alive,
)


def test_cancel_stops_a_fit_inside_lapack_within_1_s_and_frees_its_slot(fault_stack):
    # With 4,368 terms and few rows, nearly all the time goes to factoring matrices.
    x = np.random.default_rng(0).normal(size=(200, 5))
    job_id = fault_stack.submit(QUICK_FIT, x=x.tolist(), y=x[:, 0].tolist(), degree=11)
    child = fault_stack.get_job_process(job_id)
    wait_until(lambda: child.memory_info().rss > 400e6)
    next_job_id = fault_stack.submit(QUICK_LONG_FIT)

    with assert_duration_below(1):
        response = fault_stack.http.post(f"/v1/jobs/{job_id}/cancel")
        wait_until(lambda: not is_alive(child))
    assert response.json()["status"] == "cancelled"
    with assert_duration_below(2):
        fault_stack.wait_for_job(next_job_id)
    assert fault_stack.get_job(next_job_id)["status"] == "succeeded"
    assert fault_stack.store.read_statistics().models == 1


def test_timeout_s_stops_a_fit_within_1_s_and_frees_its_slot(fault_stack):
    job_id = fault_stack.submit(ENDLESS_FIT, timeout_s=0.5)
    child = fault_stack.get_job_process(job_id)
    # As if it were in one long LAPACK call, where it cannot stop by itself.
    child.suspend()
    with assert_duration_below(0.5 + 1):
        wait_until(lambda: not is_alive(child))

    job = fault_stack.get_job(job_id)
    assert (job["status"], job["error"]["code"], job["attempts"]) == ("failed", "timeout", 1)
    assert fault_stack.fit(**QUICK_LONG_FIT)["status"] == "succeeded"


def test_a_cancel_that_races_the_end_of_a_fit_never_hits_the_next_job(fault_stack):
    # In the long queue, so that the two jobs run one after the other.
    brief_fit = build_descent_request(1_000, 5_000)
    outcomes = set()
    # The delay grows until the fit ends first, so the cancellations cross the end of the fit.
    for delay_s in (0, *np.geomspace(0.005, 10, 25)):
        cancelled, next_job_id = fault_stack.submit(brief_fit), fault_stack.submit(brief_fit)
        wait_until(
            lambda job_id=cancelled: fault_stack.get_job(job_id)["started_at"], interval_s=0.001
        )
        time.sleep(delay_s)
        outcomes.add(fault_stack.store.jobs.cancel(cancelled)["status"])

        job = fault_stack.wait_for_job(next_job_id)
        assert (job["status"], job["attempts"]) == ("succeeded", 1)
        if len(outcomes) == 2:
            break
    assert outcomes == {"cancelled", "succeeded"}
