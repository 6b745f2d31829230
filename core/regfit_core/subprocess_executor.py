"""Runs work that could hold the GIL for long, exhaust memory or crash, in a subprocess.

A call is one pickle in each direction, streamed over a pipe by the calling thread. A process pool
would hold a second copy of each table, and its queues cost more than decoding a small one. A large
reply goes through a file, which is loaded after the subprocess has exited and freed its copy.
"""

import fcntl
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from regfit_core.errors import RegfitError
from regfit_core.limits import MIB
from regfit_core.resources import measure_usable_disk_bytes

_POLL_INTERVAL_MS = 10
# Allocators retain freed memory, so a process that stays above this after a call is replaced.
_MAX_IDLE_BYTES = 128 * MIB
# A process that is larger than this after a call replies through the spill file.
_MAX_PIPED_BYTES = 256 * MIB
# Fields of /proc/PID/statm.
_RESIDENT, _SHARED, _DATA = 1, 2, 5

_is_subprocess = False


class SubprocessFailed(Exception):
    """The subprocess died, ran out of memory or timed out."""


class SubprocessExecutor:
    """Each process starts on first use and runs one call at a time, so a crash fails only one."""

    def __init__(
        self, timeout_s: float, process_count: int = 1, env: dict[str, str] | None = None
    ) -> None:
        self._timeout_s, self._env = timeout_s, env or {}
        self._idle: LifoQueue[_Subprocess | None] = LifoQueue()
        for _ in range(process_count):
            self._idle.put(None)

    def call[T](self, function: Callable[..., T], *arguments: Any, max_bytes: int = 0) -> T:
        """Returns or raises as `function` does. It, its arguments and its result must be picklable.

        On Linux, a process whose private resident memory exceeds `max_bytes` is killed.
        """
        if _is_subprocess:
            return function(*arguments)
        process = self._idle.get()
        try:
            if process is None or not process.is_running():
                process = _Subprocess(self._env)
            result: T
            result, error = process.run_call((function, arguments), self._timeout_s, max_bytes)
        finally:
            self._idle.put(process)
        try:
            if error:
                raise error
            return result
        finally:
            # The cycle through the traceback would keep every caller's locals, such as tables.
            del error


class _Subprocess:
    def __init__(self, env: dict[str, str]) -> None:
        self._spill_file = tempfile.TemporaryFile()  # noqa: SIM115
        descriptor = self._spill_file.fileno()
        code = f"import {__name__} as m; m._serve_calls({os.getpid()}, {descriptor})"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            pass_fds=[descriptor],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Rust panics would break the log's format of one JSON object a line.
            stderr=subprocess.DEVNULL,
            env=os.environ | env | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._poller = select.poll()
        self._poller.register(self._output, select.POLLIN)
        with suppress(AttributeError, OSError):  # Only Linux can resize a pipe.
            for pipe in (self._input, self._output):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MIB)

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._stop()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def run_call(self, call: object, timeout_s: float, max_bytes: int) -> Any:
        """The call's result and its exception, one of which is None."""
        try:
            pickle.dump(call, self._input, pickle.HIGHEST_PROTOCOL)
            self._input.flush()
            was_slow = self._wait_for_reply(timeout_s, max_bytes)
            reply = pickle.load(self._output)
            if reply is None:
                self._process.kill()
                self._process.wait()
                self._spill_file.seek(0)
                reply = pickle.load(self._spill_file)
                self._stop()
            if isinstance(reply[1], MemoryError):
                raise MemoryError
        except BaseException as error:
            self._stop()
            if isinstance(error, OSError | EOFError | MemoryError | pickle.UnpicklingError):
                raise SubprocessFailed(repr(error)) from None
            raise
        if was_slow and self._measure_private_bytes() > _MAX_IDLE_BYTES:
            self._stop()
        return reply

    def _wait_for_reply(self, timeout_s: float, max_bytes: int) -> bool:
        """Returns whether the reply took longer than one poll interval."""
        deadline, was_slow = time.monotonic() + timeout_s, False
        while not self._poller.poll(_POLL_INTERVAL_MS):
            was_slow = True
            if time.monotonic() > deadline:
                raise TimeoutError
            if max_bytes and self._measure_private_bytes() > max_bytes:
                raise MemoryError
        return was_slow

    def _measure_private_bytes(self) -> int:
        with suppress(FileNotFoundError):
            sizes = _read_memory_sizes(self._process.pid)
            return sizes[_RESIDENT] - sizes[_SHARED]
        return 0

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._spill_file.close()
        with suppress(BrokenPipeError):
            self._input.close()


def limit_memory(extra_bytes: int) -> None:
    """Caps further allocation until the current call ends. It acts only in a Linux subprocess."""
    with suppress(FileNotFoundError):
        if _is_subprocess:
            _set_data_limit(_read_memory_sizes(os.getpid())[_DATA] + extra_bytes)


def _read_memory_sizes(pid: int) -> list[int]:
    # Python's file objects would take a tenth of the time to decode a small table.
    descriptor = os.open(f"/proc/{pid}/statm", os.O_RDONLY)
    page_counts = os.read(descriptor, 256).split()
    os.close(descriptor)
    return [int(count) * resource.getpagesize() for count in page_counts]


def _set_data_limit(limit: int | None) -> None:
    hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
    is_allowed = limit and (hard_limit == resource.RLIM_INFINITY or limit < hard_limit)
    resource.setrlimit(
        resource.RLIMIT_DATA, (limit if limit and is_allowed else hard_limit, hard_limit)
    )


def _serve_calls(parent_pid: int, spill_descriptor: int) -> None:
    global _is_subprocess
    _is_subprocess = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as replies:
        # Anything that a library prints would corrupt the replies.
        os.dup2(2, 1)
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            reply = _run_next_call()
            is_spilled = _spill_if_large(reply, spill_descriptor)
            pickle.dump(None if is_spilled else reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            del reply


def _spill_if_large(reply: object, descriptor: int) -> bool:
    """False also if TMPDIR lacks the space."""
    with suppress(FileNotFoundError):
        sizes = _read_memory_sizes(os.getpid())
        size = sizes[_RESIDENT] - sizes[_SHARED]
        if _MAX_PIPED_BYTES < size < measure_usable_disk_bytes(tempfile.gettempdir()):
            with open(descriptor, "wb", closefd=False) as file:
                pickle.dump(reply, file, pickle.HIGHEST_PROTOCOL)
            return True
    return False


def _run_next_call() -> tuple[object, Exception | None]:
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        return function(*arguments), None
    except Exception as error:
        if not isinstance(error, RegfitError):
            error.add_note(traceback.format_exc())
        return None, error
    finally:
        _set_data_limit(None)


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)
