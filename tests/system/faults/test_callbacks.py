import subprocess
import sys
import threading

import psutil
import pytest

import regfit
from regfit_core.store.keys import Key
from tests.core.store.support import expire_members
from tests.support.waiting import wait_until
from tests.system.faults.callback_receiver import CallbackReceiver
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    FaultStack,
    is_alive,
    is_dispatcher,
)

CSV = "x,y\n1,2\n2,4\n3,7\n"


@pytest.fixture(scope="module")
def receiver():
    with CallbackReceiver() as server:
        yield server


@pytest.fixture(scope="module")
def shared_stack(tmp_path_factory, receiver):
    env = {"REGFIT_WORKERS": "1", **receiver.env}
    with FaultStack(tmp_path_factory.mktemp("callbacks"), env) as stack:
        yield stack.start()


@pytest.fixture
def stack(shared_stack, receiver):
    receiver.get_status = lambda _: 204
    shared_stack.reset()
    return shared_stack


@pytest.fixture
def unblock(stack, receiver):
    """The receiver does not respond until this event is set."""
    event = threading.Event()
    receiver.get_status = lambda _: event.wait() and 204
    yield event
    event.set()


def wait_for_callback(stack, job_id, status="delivered"):
    wait_until(lambda: stack.get_job(job_id)["callback"]["status"] == status)
    return stack.get_job(job_id)["callback"]


def test_each_way_to_end_sends_one_signed_event_with_the_job(stack, receiver):
    url = f"{receiver.root}/fits?team=a%20b"
    job_ids = {
        "succeeded": stack.submit(QUICK_FIT, callback_url=url),
        "failed": stack.submit(QUICK_FIT, kind="logistic", y=[0, 0, 1, 1, 1], callback_url=url),
        "cancelled": stack.submit(ENDLESS_FIT, callback_url=url),
    }
    unended = stack.get_job(job_ids["cancelled"])["callback"]
    assert (unended["status"], unended["attempts"]) == ("pending", 0)
    stack.store.jobs.cancel(job_ids["cancelled"])

    for status, job_id in job_ids.items():
        callback = wait_for_callback(stack, job_id)
        assert (callback["attempts"], callback["last_error"]) == (1, None)
        ((path, _, event),) = receiver.deliveries[job_id]
        job = stack.get_job(job_id)
        assert path == "/hooks/fits?team=a%20b"
        assert (event["type"], event["timestamp"]) == (f"job.{status}", job["finished_at"])
        ignored = {"callback": None, "model": None}
        assert event["data"] | ignored == job | ignored
    stack.assert_no_leaked_state()


def test_a_file_the_client_and_the_command_line_take_a_callback_url(stack, receiver, tmp_path):
    query = {"kind": "linear", "target": "y", "callback_url": receiver.root}
    job_ids = [stack.http.post("/v1/jobs/file", params=query, content=CSV).json()["id"]]
    with regfit.Client(stack.url) as client:
        job = client.submit([1, 2, 3], [2, 4, 7], kind="linear", callback_url=receiver.root)
    (file := tmp_path / "line.csv").write_text(CSV)
    flags = f"--kind linear --target y --no-wait --url {stack.url} --callback-url {receiver.root}"
    command = [sys.executable, "-m", "regfit", "fit", file, *flags.split()]
    job_ids += [job.id, subprocess.check_output(command, text=True).strip()]

    for job_id in job_ids:
        wait_for_callback(stack, job_id)
        assert receiver.deliveries[job_id]


def test_a_url_outside_the_roots_is_refused_and_nothing_is_queued(stack, receiver):
    body = QUICK_FIT | {"callback_url": f"{receiver.root}/../admin"}
    response = stack.http.post("/v1/jobs", json=body)
    assert (response.status_code, response.json()["code"]) == (422, "callback_not_allowed")
    assert stack.store.jobs.list_page()["items"] == []


def test_an_error_or_a_redirect_is_retried_at_the_same_url_under_the_same_id(stack, receiver):
    statuses = iter([500, 307, 200])
    receiver.get_status = lambda _: next(statuses)
    job_id = stack.submit(QUICK_FIT, callback_url=receiver.root)

    wait_until(lambda: "500" in (stack.get_job(job_id)["callback"]["last_error"] or ""))
    assert wait_for_callback(stack, job_id)["attempts"] == 3
    assert {delivery[:2] for delivery in receiver.deliveries[job_id]} == {
        ("/hooks", f"msg_{job_id}")
    }


def test_a_receiver_that_is_gone_gets_no_retry(stack, receiver):
    receiver.get_status = lambda _: 410
    callback = wait_for_callback(
        stack, stack.submit(QUICK_FIT, callback_url=receiver.root), "failed"
    )
    assert (callback["attempts"], callback["last_error"]) == (1, "The receiver returned 410.")


def test_a_slow_receiver_holds_up_no_fit_and_no_other_callback(stack, receiver, unblock):
    jobs = [stack.fit(**QUICK_FIT, callback_url=receiver.root) for _ in range(10)]
    wait_until(lambda: all(receiver.deliveries[job["id"]] for job in jobs), 8)

    assert {job["status"] for job in jobs} == {"succeeded"}
    assert {stack.get_job(job["id"])["callback"]["last_error"] for job in jobs} == {None}


@pytest.mark.parametrize("victim", ["dispatcher", "everything"])
def test_a_crash_during_a_delivery_loses_no_callback(stack, receiver, unblock, victim):
    job_id = stack.submit(QUICK_FIT, callback_url=receiver.root)
    wait_until(lambda: receiver.deliveries[job_id])
    if victim == "dispatcher":
        next(filter(is_dispatcher, psutil.Process(stack.worker.pid).children())).kill()
    else:
        for process in (stack.worker, stack.redis):
            stack.kill(process)
        stack.start_redis()
        stack.start_worker()
    unblock.set()
    expire_members(stack.redis_client, Key.OUTBOX)

    assert wait_for_callback(stack, job_id)["attempts"] == 2
    assert len(receiver.deliveries[job_id]) == 2


def test_the_dispatcher_exits_with_a_killed_worker(stack):
    children = psutil.Process(stack.worker.pid).children
    (dispatcher,) = wait_until(lambda: list(filter(is_dispatcher, children())))
    stack.worker.kill()
    stack.worker.wait()
    wait_until(lambda: not is_alive(dispatcher), 20)
