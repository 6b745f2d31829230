"""The faults that the soak draws from. Each restarts any process that it kills."""

import os
import random
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from regfit_core.store.keys import Key
from tests.system.faults.fault_stack import (
    SHORT_TASKS,
    FaultStack,
    freeze_process,
    is_dispatcher,
    list_children,
)

WORKERS = 2


class FaultInjector:
    def __init__(self, fault_stack: FaultStack, seed: int, longest_freeze_s: float) -> None:
        self._stack = fault_stack
        self._random = random.Random(seed)
        self._longest_freeze_s = longest_freeze_s
        self._resume_timers: list[threading.Timer] = []
        self._remaining_faults: list[Callable[[FaultInjector], None]] = []
        self._target = 0
        self.workers = [fault_stack.start_worker() for _ in range(WORKERS)]
        self.cancelled: set[str] = set()

    def inject_fault(self) -> str:
        """Samples without replacement, so each kind is used before any is repeated."""
        if not self._remaining_faults:
            self._remaining_faults = self._random.sample(FAULTS, len(FAULTS))
        fault = self._remaining_faults.pop()
        self._select_target()
        fault(self)
        return fault.__name__

    def wait_for_resumes(self) -> None:
        for timer in self._resume_timers:
            timer.join()

    def kill_children(self) -> None:
        for child in list_children(self.workers[self._target]):
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def kill_worker(self) -> None:
        self._stack.kill(self.workers[self._target])
        self.workers[self._target] = self._stack.start_worker()

    def terminate_worker(self) -> None:
        self.workers[self._target].terminate()
        self.workers[self._target] = self._stack.start_worker()

    def freeze_worker(self) -> None:
        """The other faults continue meanwhile."""
        group = self.workers[self._target].pid
        os.killpg(group, signal.SIGSTOP)

        def resume() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGCONT)

        self._resume_timers.append(threading.Timer(self._draw_freeze_seconds(), resume))
        self._resume_timers[-1].start()

    def kill_api(self) -> None:
        self._stack.kill(self._stack.api)
        self._stack.start_api()

    def kill_redis(self) -> None:
        self._stack.kill(self._stack.redis)
        time.sleep(self._random.uniform(0, 1))
        self._stack.start_redis()

    def freeze_redis(self) -> None:
        with freeze_process(self._stack.redis):
            time.sleep(self._draw_freeze_seconds())

    def fail_over_redis(self) -> None:
        self._stack.fail_over(self._stack.start_replica())

    def kill_dispatcher(self) -> None:
        for child in psutil.Process(self.workers[self._target].pid).children():
            with suppress(psutil.NoSuchProcess):
                if is_dispatcher(child):
                    child.kill()

    def fill_redis(self) -> None:
        self._stack.redis_client.config_set("maxmemory", 1)
        time.sleep(self._random.uniform(0.1, 0.5))
        self._stack.redis_client.config_set("maxmemory", 0)

    def delete_broker_queue(self) -> None:
        self._stack.redis_client.delete(Key.TASKS, SHORT_TASKS)

    def drop_connections(self) -> None:
        self._stack.redis_client.client_kill_filter(_type="normal")

    def cancel_running_job(self) -> None:
        for job_id in map(bytes.decode, self._stack.redis_client.zrange(Key.LEASES, 0, 0)):
            self.cancelled.add(job_id)
            self._stack.http.post(f"/v1/jobs/{job_id}/cancel")

    def _select_target(self) -> None:
        """Waits for a long-running job, and makes its worker the target."""
        self._target = self._random.randrange(WORKERS)
        running: set[bytes] = set()
        deadline = time.monotonic() + 2
        while time.monotonic() < deadline:
            earlier, running = running, set(self._stack.redis_client.zrange(Key.LEASES, 0, -1))
            for index, worker in enumerate(self.workers if earlier & running else ()):
                last_lines = self._stack.read_log_tail(worker, 20_000)
                if any(job_id in last_lines for job_id in earlier & running):
                    self._target = index
                    return
            time.sleep(0.015)

    def _draw_freeze_seconds(self) -> float:
        return self._random.uniform(0.2, self._longest_freeze_s)


FAULTS = (
    *(
        FaultInjector.kill_children,
        FaultInjector.kill_dispatcher,
        FaultInjector.kill_worker,
        FaultInjector.terminate_worker,
        FaultInjector.freeze_worker,
    ),
    *(
        FaultInjector.kill_api,
        FaultInjector.kill_redis,
        FaultInjector.freeze_redis,
        FaultInjector.fill_redis,
        FaultInjector.fail_over_redis,
    ),
    *(
        FaultInjector.delete_broker_queue,
        FaultInjector.drop_connections,
        FaultInjector.cancel_running_job,
    ),
)
