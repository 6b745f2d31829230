"""Keeps a few programs running, and makes sure that none outlives this process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from regfit.launcher import reaper

POLL_INTERVAL_S = 0.02
IDLE_POLL_INTERVAL_S = 0.2
STOP_TIMEOUT_S = 20
HEALTHY_AFTER_S = 10
MAX_RESTART_DELAY_S = 15


@dataclass(eq=False)
class ProcessSpec:
    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    inherited_files: Sequence[int] = ()
    before_start: Callable[[], None] = lambda: None
    started_at: float = 0.0
    restart_delay_s: float = 0.0


class ProcessExited(Exception):
    def __init__(self, spec: ProcessSpec, status: int) -> None:
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        super().__init__(f"{spec.name} {cause}")
        self.spec = spec
        self.status = status


class StopRequested(Exception):
    """Ctrl-C, SIGTERM or a closed terminal."""


class Supervisor:
    """Processes start in stages, and stop in the reverse order."""

    def __init__(self, directory: Path, print_message: Callable[[str], None]) -> None:
        self._directory = directory
        self._print_message = print_message
        self._stages: list[Sequence[ProcessSpec]] = []
        self._running: dict[ProcessSpec, subprocess.Popen[bytes]] = {}
        self._signals: list[int] = []

    def __enter__(self) -> Self:
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        signal.signal(signal.SIGINT, self._request_stop)
        signal.signal(signal.SIGTERM, self._request_stop)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._request_stop)
        return self

    def __exit__(self, *_: object) -> None:
        for stage in reversed(self._stages):
            self._stop(stage)
        self._reaper.communicate()

    def start(self, specs: Sequence[ProcessSpec], is_ready: Callable[[], bool]) -> None:
        """Starts the processes together. Raises ProcessExited if one dies before `is_ready`."""
        self._stages.append(specs)
        for spec in specs:
            self._spawn(spec)
        while not is_ready():
            self._sleep_unless_stopped(POLL_INTERVAL_S)
            if exits := self._collect_exits():
                raise exits[0]

    def interrupt_on_signals(self) -> None:
        """For a caller that works instead of supervising: a signal raises KeyboardInterrupt."""
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(signal_number) is not signal.SIG_IGN:
                signal.signal(signal_number, signal.default_int_handler)

    def restart_until_stopped(self) -> None:
        """Restarts each process that exits, with exponential back-off, until StopRequested."""
        restart_times: dict[ProcessSpec, float] = {}
        while True:
            self._sleep_unless_stopped(IDLE_POLL_INTERVAL_S)
            now = time.monotonic()
            for exited in self._collect_exits():
                self._print_message(f"{exited}. Starting it again.")
                spec = exited.spec
                if now - spec.started_at > HEALTHY_AFTER_S:
                    spec.restart_delay_s = 0
                restart_times[spec] = now + spec.restart_delay_s
                spec.restart_delay_s = min(2 * spec.restart_delay_s + 0.5, MAX_RESTART_DELAY_S)
            for spec in [
                spec for spec, restart_time in restart_times.items() if restart_time <= now
            ]:
                del restart_times[spec]
                self._spawn(spec)

    def _request_stop(self, signal_number: int, _frame: object) -> None:
        self._signals.append(signal_number)

    def _sleep_unless_stopped(self, seconds: float) -> None:
        time.sleep(seconds)
        if self._signals:
            raise StopRequested

    def _spawn(self, spec: ProcessSpec) -> None:
        spec.before_start()
        # In a session of its own, a process gets no Ctrl-C, so this class orders the shutdown.
        self._running[spec] = subprocess.Popen(
            spec.command,
            cwd=self._directory,
            env={**os.environ, **spec.env},
            stdin=subprocess.DEVNULL,
            pass_fds=spec.inherited_files,
            start_new_session=True,
        )
        spec.started_at = time.monotonic()
        self._notify_reaper()

    def _collect_exits(self) -> list[ProcessExited]:
        exited_specs = [
            spec for spec, process in self._running.items() if process.poll() is not None
        ]
        return [ProcessExited(spec, self._kill(spec)) for spec in exited_specs]

    def _stop(self, specs: Sequence[ProcessSpec]) -> None:
        """SIGTERM, then SIGKILL after STOP_TIMEOUT_S or a second Ctrl-C."""
        running = {spec: self._running[spec] for spec in specs if spec in self._running}
        for process in running.values():
            process.terminate()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for spec, process in running.items():
            while process.poll() is None and self._signals.count(signal.SIGINT) < 2:
                if time.monotonic() > deadline:
                    break
                time.sleep(POLL_INTERVAL_S)
            self._kill(spec)

    def _kill(self, spec: ProcessSpec) -> int:
        """Kills the whole process group: a dead server's children would keep its port."""
        process = self._running.pop(spec)
        reaper.kill_group(process.pid)
        self._notify_reaper()
        return process.wait()

    def _notify_reaper(self) -> None:
        assert self._reaper.stdin is not None
        # In the order of stopping, or a worker may live just long enough to report Redis lost.
        specs = (spec for stage in reversed(self._stages) for spec in stage)
        groups = " ".join(str(self._running[spec].pid) for spec in specs if spec in self._running)
        with suppress(BrokenPipeError):
            self._reaper.stdin.write(f"{groups}\n".encode())
