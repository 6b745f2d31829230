"""The `regfit` command as a real process."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from tests.support.stack import START_TIMEOUT_S, Env, Stack, find_free_port, get_clean_environment
from tests.support.waiting import wait_until

REGFIT = Path(sys.executable).with_name("regfit")
REPOSITORY_ROOT = Path(__file__).resolve().parents[2]

CELERY = [sys.executable, "-P", "-m", "celery", "-A", "regfit_worker.celery_app"]


def run_celery(stack: Stack, *arguments: str) -> str:
    """The output of a `celery` command that must succeed, on the Redis of `stack`."""
    result = subprocess.run(
        [*CELERY, *arguments],
        env=stack.env,
        cwd=stack.directory,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


class Launcher:
    """`regfit up`, started in `working_directory` and killed when the block exits."""

    def __init__(
        self,
        working_directory: Path,
        data_dir: Path,
        flags: Sequence[str] = (),
        env: Env | None = None,
        regfit: Path = REGFIT,
    ) -> None:
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = working_directory / f"up-{self.port}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [regfit, "up", "--port", str(self.port), "--data-dir", data_dir, *flags],
                cwd=working_directory,
                env={**get_clean_environment(), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def output(self) -> str:
        return self._log.read_text()

    def wait_for_output(self, text: str) -> Self:
        def has_output() -> bool:
            assert self.process.poll() is None, self.output
            return text in self.output

        wait_until(has_output, START_TIMEOUT_S)
        return self

    def list_descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def find_child(self, word: str) -> psutil.Process | None:
        """The launcher's live child whose command has `word`."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if word in " ".join(child.cmdline()):
                    return child
        return None

    def send_interrupt(self) -> int:
        """A terminal signals the whole foreground group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)


def find_live_processes(processes: list[psutil.Process]) -> list[psutil.Process]:
    def is_alive(process: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if is_alive(process)]
