"""A crash, a timeout or an allocation past the limit fails one call, and the next one works."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from regfit_core.limits import MIB
from regfit_core.subprocess_executor import SubprocessExecutor, SubprocessFailed, limit_memory
from tests.support.waiting import wait_until


def allocate(size, limit):
    if limit:
        limit_memory(limit)
    return len(bytearray(size))


def hold_memory(size, seconds):
    block = b"x" * size
    time.sleep(seconds)
    return len(block)


def test_a_call_is_killed_once_its_resident_memory_exceeds_max_bytes():
    executor = SubprocessExecutor(timeout_s=60)
    with pytest.raises(SubprocessFailed, match="MemoryError"):
        executor.call(hold_memory, 200 * MIB, 30, max_bytes=150 * MIB)
    assert executor.call(hold_memory, 20 * MIB, 0.1, max_bytes=150 * MIB) == 20 * MIB


def test_a_failed_call_does_not_affect_the_next():
    executor = SubprocessExecutor(timeout_s=60)
    with pytest.raises(ValueError, match="invalid literal"):
        executor.call(int, "x")
    with pytest.raises(SubprocessFailed):
        executor.call(os.abort)
    with pytest.raises(SubprocessFailed, match="MemoryError"):
        executor.call(allocate, 100 * MIB, 50 * MIB)
    assert executor.call(allocate, MIB, 50 * MIB) == MIB
    assert executor.call(allocate, 100 * MIB, None) == 100 * MIB


def test_a_call_times_out():
    with pytest.raises(SubprocessFailed, match="TimeoutError"):
        SubprocessExecutor(timeout_s=0.1).call(time.sleep, 60)


def test_an_unguarded_script_runs_once_and_its_subprocess_exits_when_it_is_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from regfit_core.subprocess_executor import SubprocessExecutor\n"
        "executor = SubprocessExecutor(60)\n"
        "print(executor.call(os.getpid), flush=True)\n"
        "input()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
