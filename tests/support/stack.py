"""A real Redis, worker and API, each a process that a test may freeze, kill or start again."""

import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import httpx

from regfit.launcher.redis_binary import find_redis_server
from regfit.launcher.redis_server import build_redis_command, create_private_socket, is_redis_ready
from regfit_core.job_status import ENDED_STATUSES
from regfit_core.limits import Limits
from tests.support.waiting import wait_until

START_TIMEOUT_S = 90

Env = Mapping[str, str]
get_redis_binary = functools.cache(find_redis_server)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get_clean_environment() -> dict[str, str]:
    """This process's variables, without the developer's own regfit settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("REGFIT_")}


class Stack:
    """`redis`, `worker` and `api` are the latest process of each role.

    Each leads its own process group: `os.killpg(stack.worker.pid, ...)` reaches its children too.
    Starting a role again reuses its socket, data and port; give `start_api` another REGFIT_PORT
    for a second API.
    """

    redis: subprocess.Popen
    worker: subprocess.Popen
    api: subprocess.Popen

    def __init__(self, directory: Path, env: Env | None = None) -> None:
        self.directory = directory
        self.directory.mkdir(parents=True, exist_ok=True)
        self._cleanup = ExitStack()
        self._logs: dict[subprocess.Popen, Path] = {}
        self.redis_socket = self._cleanup.enter_context(create_private_socket(directory))
        self.redis_url = f"unix://{self.redis_socket}"
        self.env = {
            **get_clean_environment(),
            "REGFIT_REDIS_URL": self.redis_url,
            "REGFIT_PORT": str(find_free_port()),
            # A killed process leaves its files behind.
            "TMPDIR": self._cleanup.enter_context(tempfile.TemporaryDirectory()),
            **(env or {}),
        }
        self.port = int(self.env["REGFIT_PORT"])
        self.url = f"http://127.0.0.1:{self.port}"
        key = self.env.get("REGFIT_API_KEY")
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=90,
            trust_env=False,
        )
        self._cleanup.callback(self.http.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._logs):
            self.kill(process)
        self._cleanup.close()

    def start(self) -> Self:
        self.start_redis()
        self.start_worker(wait=False)
        self.start_api()
        self.wait_for_process(self.worker, self._has_worker)
        return self

    def start_redis(self, *options: str) -> subprocess.Popen:
        """Returns once Redis responds. `options` override the launcher's: "--maxmemory", "8mb"."""
        command = build_redis_command(
            get_redis_binary(), self.directory, self.redis_socket, Limits().stored_bytes
        )
        self.redis = self.spawn("redis", [*command, *options], {"LC_ALL": "C"})
        self.wait_for_process(self.redis, lambda: is_redis_ready(self.redis_socket))
        return self.redis

    def start_worker(self, env: Env | None = None, wait: bool = False) -> subprocess.Popen:
        """With `wait`, returns once the API, which must be running, sees a live worker."""
        self.worker = self.spawn("worker", [sys.executable, "-P", "-m", "regfit_worker"], env)
        if wait:
            self.wait_for_process(self.worker, self._has_worker)
        return self.worker

    def start_api(self, env: Env | None = None, wait: bool = True) -> subprocess.Popen:
        """With `wait`, returns once the API responds to /healthz."""
        self.api = self.spawn("api", [sys.executable, "-P", "-m", "regfit_service"], env)
        port = (env or {}).get("REGFIT_PORT", self.port)
        if wait:
            self.wait_for_process(
                self.api, lambda: self.http.get(f"http://127.0.0.1:{port}/healthz")
            )
        return self.api

    def kill(self, process: subprocess.Popen) -> None:
        """kill -9 of the process and its children."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def read_log(self, process: subprocess.Popen) -> str:
        return self._logs[process].read_text(errors="replace")

    def fit(self, **body: Any) -> dict[str, Any]:
        """Submits a fit and returns its ended job. `lambda_` stands for the field `lambda`."""
        fields = {name.removesuffix("_"): value for name, value in body.items()}
        response = self.http.post("/v1/jobs", json=fields, headers={"Prefer": "wait=30"})
        assert response.status_code in (200, 202), response.text
        job = response.json()
        return job if job["status"] in ENDED_STATUSES else self.wait_for_job(job["id"])

    def wait_for_job(self, job_id: str, timeout_s: float = 120) -> dict[str, Any]:
        def get_ended_job() -> dict[str, Any] | None:
            job = self.http.get(f"/v1/jobs/{job_id}", params={"wait": 5}).raise_for_status().json()
            return job if job["status"] in ENDED_STATUSES else None

        return wait_until(get_ended_job, timeout_s)

    def _has_worker(self) -> bool:
        return bool(self.http.get("/readyz").json().get("workers"))

    def spawn(self, role: str, command: list[str], env: Env | None) -> subprocess.Popen:
        log = self.directory / f"{role}-{len(self._logs)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=self.directory,
                env={**self.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._logs[process] = log
        return process

    def wait_for_process(self, process: subprocess.Popen, check: Callable[[], object]) -> None:
        def is_ready() -> object:
            assert process.poll() is None, f"{process.args} exited:\n{self.read_log(process)}"
            with suppress(httpx.TransportError):
                return check()
            return False

        wait_until(is_ready, START_TIMEOUT_S)
