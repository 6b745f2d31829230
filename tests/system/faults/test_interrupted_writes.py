from hashlib import sha1

import httpx
import pytest

from regfit_core.specs.job_types import FIT
from regfit_core.store.keys import Key
from regfit_core.store.lua import build_query
from tests.system.faults.fault_proxy import FaultProxy
from tests.system.faults.fault_stack import QUICK_FIT, QUICK_THETA

CHUNK_WRITE = f"\r\n{Key.CHUNK}".encode()
# Five chunks, once stored.
LARGE_CSV = "x,y\n" + "".join(f"{row / 3},{row / 7}\n" for row in range(300_000))


@pytest.fixture
def proxy(fault_stack):
    """Between the API and Redis."""
    with FaultProxy(fault_stack.redis_socket) as fault_proxy:
        fault_stack.kill(fault_stack.api)
        fault_stack.start_api({"REGFIT_REDIS_URL": fault_proxy.url})
        yield fault_proxy
        fault_stack.kill(fault_stack.api)


def test_a_job_whose_write_is_interrupted_is_rejected_and_leaves_nothing(fault_stack, proxy):
    proxy.arm(b'"spec":', lambda: None)

    assert fault_stack.http.post("/v1/jobs", json=QUICK_FIT).status_code == 503
    assert proxy.triggered.is_set()
    assert fault_stack.store.jobs.list_page()["items"] == []


def test_a_job_whose_task_cannot_be_published_is_accepted_and_runs(fault_stack, proxy):
    proxy.arm(FIT.task_name.encode(), lambda: None)
    # Without a worker, the API's task is certain to be missing from the queue.
    fault_stack.kill(fault_stack.worker)
    job_id = fault_stack.submit(QUICK_FIT)
    assert proxy.triggered.is_set()
    assert fault_stack.redis_client.llen(Key.TASKS) == 0

    fault_stack.start_worker()
    fault_stack.assert_ended_once(job_id, attempts=1)


def test_a_job_runs_once_although_the_api_died_before_responding(fault_stack, proxy):
    headers = {"Idempotency-Key": "once", "Prefer": "wait=10"}
    request = {"url": "/v1/jobs", "json": QUICK_FIT, "headers": headers}
    # Only a job that has been stored is read.
    proxy.arm(
        sha1(build_query("describe_job(...)").encode()).hexdigest().encode(),
        lambda: fault_stack.kill(fault_stack.api),
    )
    with pytest.raises(httpx.TransportError):
        fault_stack.http.post(**request)
    (stored,) = fault_stack.store.jobs.list_page()["items"]
    ended = fault_stack.store.jobs.wait(fault_stack.store.jobs.get(stored["id"]), 10)
    assert ended["model"]["theta"] == pytest.approx(QUICK_THETA)

    fault_stack.start_api()
    assert fault_stack.http.post(**request).json()["id"] == stored["id"]


def test_uploads_interrupted_by_a_kill_of_redis_or_the_api_leave_nothing_behind(fault_stack, proxy):
    proxy.arm(CHUNK_WRITE, lambda: fault_stack.kill(fault_stack.redis), skip=2)
    assert fault_stack.http.post("/v1/datasets", content=LARGE_CSV).status_code == 503
    fault_stack.start_redis()
    first_chunk_keys = set(fault_stack.redis_client.keys(f"{Key.CHUNK}*"))
    assert first_chunk_keys

    proxy.arm(CHUNK_WRITE, lambda: fault_stack.kill(fault_stack.api), skip=2)
    with pytest.raises(httpx.TransportError):
        fault_stack.http.post("/v1/datasets", content=LARGE_CSV)
    assert set(fault_stack.redis_client.keys(f"{Key.CHUNK}*")) - first_chunk_keys

    assert fault_stack.store.datasets.list_page()["items"] == []
    fault_stack.assert_no_leaked_state()
