"""The overrides in regfit_worker.runtime.celery_workarounds."""

import subprocess
import sys
import time

from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import QUICK_FIT, assert_duration_below

# In a worker, the kernel closes a dying process's pipe just before the process can be reaped.
REREGISTER_EXITED_PROCESS = """
from kombu.asynchronous import Hub
from regfit_worker.runtime.celery_workarounds import TaskPool

pool, hub = TaskPool.Pool(1, threads=False), Hub()
pool.register_with_event_loop(hub)
(process,) = pool._pool
try:
    pool._untrack_child_process(process, hub)
    hub.reset()
    pool.register_with_event_loop(hub)
finally:
    pool.terminate()
"""


def test_the_pool_reconnects_between_the_exit_of_a_process_and_its_reaping():
    command = [sys.executable, "-c", REREGISTER_EXITED_PROCESS]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


def test_a_killed_process_is_replaced_within_1_s(fault_stack):
    for _ in range(20):
        child, _ = fault_stack.get_pool_processes()
        with assert_duration_below(1):
            child.kill()
            wait_until(lambda child=child: child not in fault_stack.get_pool_processes())


def test_a_worker_survives_a_process_that_dies_as_the_connection_drops(fault_stack):
    for iteration in range(12):
        child, _ = fault_stack.get_pool_processes()
        with assert_duration_below(3):
            child.kill()
            time.sleep(iteration / 2000)
            assert fault_stack.redis_client.client_kill_filter(_type="normal") > 0
            assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
    assert "Unrecoverable" not in fault_stack.read_log(fault_stack.worker)


def test_a_worker_reconnects_promptly_after_a_long_outage(fault_stack):
    fault_stack.fit(**QUICK_FIT)
    log_size = len(fault_stack.read_log(fault_stack.worker))
    fault_stack.kill(fault_stack.redis)
    wait_until(lambda: "broker lost" in fault_stack.read_log(fault_stack.worker)[log_size:])
    # Celery's own back-off would retry after 2, 6 and 12 s.
    time.sleep(7)
    fault_stack.start_redis()

    with assert_duration_below(2.5):
        assert fault_stack.fit(**QUICK_FIT)["status"] == "succeeded"
