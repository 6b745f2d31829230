"""A stack that tests may break, with helpers to inspect and reset it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import redis

from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_core.store.keys import Key
from tests.core.store.support import delete_everything, list_leaked_state
from tests.support.stack import Env, Stack, find_free_port
from tests.support.waiting import wait_until

Job = dict[str, Any]

QUICK_FIT = {"kind": "linear", "x": [1, 2, 3, 4, 5], "y": [1, 3, 2, 5, 4], "lambda": 0}
QUICK_THETA = [0.6, 0.8]


def build_descent_request(rows: int, steps: int) -> dict[str, Any]:
    """A fit so ill-conditioned that gradient descent takes every step it is allowed."""
    x = np.random.default_rng(0).exponential(size=rows)
    return {
        "kind": "linear",
        "x": x.tolist(),
        "y": np.sin(5 * x).tolist(),
        "degree": 14,
        "lambda": 0,
        "solver": "gradient_descent",
        "max_iterations": steps,
    }


SLOW_FIT = build_descent_request(20_000, 2_000)  # long enough to interrupt
ENDLESS_FIT = build_descent_request(50_000, 100_000)
# Estimated as long for its `max_iterations`, but it converges at once.
QUICK_LONG_FIT = QUICK_FIT | {"solver": "gradient_descent", "max_iterations": 100_000}
SHORT_TASKS = f"{Key.TASKS}:fit:short"


class Replica(NamedTuple):
    process: subprocess.Popen
    directory: Path
    port: int


class FaultStack(Stack):
    def __init__(self, directory: Path, env: Env | None = None) -> None:
        super().__init__(directory, env)
        self.redis_client = self._cleanup.enter_context(redis.from_url(self.redis_url))
        self.store = Store(
            Settings(redis_url=self.redis_url, storage_url=self.env.get("REGFIT_STORAGE_URL"))
        )
        self._cleanup.callback(self.store.close)
        self._redis_options: tuple[str, ...] = ()
        self._former_primary: subprocess.Popen | None = None

    def start_redis(self, *options: str) -> subprocess.Popen:
        """After a failover, on the new primary's data."""
        return super().start_redis(*self._redis_options, *options)

    def start_replica(self, *options: str) -> Replica:
        """Returns once it has the primary's data in its own append-only file."""
        primary, primary_port, port = self.redis, self._open_tcp_port(), find_free_port()
        directory = Path(tempfile.mkdtemp(prefix="replica-", dir=self.directory))
        process = self.start_redis(
            *("--dir", str(directory), "--unixsocket", f"{self.redis_socket}2"),
            *("--bind", "127.0.0.1", "--port", str(port)),
            *("--replicaof", "127.0.0.1", str(primary_port), *options),
        )
        self.redis = primary

        def is_synchronized() -> bool:
            with redis.Redis("127.0.0.1", port, retry=None) as client, suppress(redis.RedisError):
                info = client.info()
                is_rewriting = info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]
                return info["master_link_status"] == "up" and not is_rewriting
            return False

        wait_until(is_synchronized, 120)
        wait_until(lambda: self.redis_client.info()["slave0"]["state"] == "online")
        return Replica(process, directory, port)

    def fail_over(self, replica: Replica, is_former_frozen: bool = False) -> None:
        """Loses no write. Open connections stay on the former primary: stale, or else frozen."""
        if self._former_primary:
            self.kill(self._former_primary)
        with (
            redis.Redis("127.0.0.1", self._open_tcp_port()) as former,
            redis.Redis("127.0.0.1", replica.port) as promoted,
        ):
            former.client_pause(60_000, all=False)
            offset = former.info()["master_repl_offset"]
            wait_until(lambda: promoted.info()["master_repl_offset"] >= offset)
            promoted.replicaof("NO", "ONE")
            Path(f"{self.redis_socket}2").replace(self.redis_socket)
            if is_former_frozen:
                self.redis.send_signal(signal.SIGSTOP)
            else:
                former.config_set("masterauth", "wrong")
                former.replicaof("127.0.0.1", replica.port)
                former.client_unpause()
        self._former_primary, self.redis = self.redis, replica.process
        if self._redis_options:
            shutil.rmtree(Path(self._redis_options[1]) / "appendonlydir", ignore_errors=True)
        self._redis_options = ("--dir", str(replica.directory))
        self.redis_client.connection_pool.disconnect()

    @contextmanager
    def reject_commands(self, code: str) -> Iterator[None]:
        """Puts Redis in the state in which it replies with this error code."""
        client = self.redis_client
        with ExitStack() as undo:

            def set_option(name: str, value: object) -> None:
                undo.callback(client.config_set, name, client.config_get(name)[name])
                client.config_set(name, value)

            if code == "NOREPLICAS":
                set_option("min-replicas-to-write", 1)
            elif code == "MISCONF":
                # A snapshot cannot replace a directory.
                (snapshot := self.directory / "dump.rdb").mkdir()
                undo.callback(snapshot.rmdir)
                set_option("save", "3600 1")
                client.bgsave()
                wait_until(lambda: client.info()["rdb_last_bgsave_status"] == "err")
            elif code == "BUSY":
                set_option("busy-reply-threshold", 10)
                script = undo.enter_context(ThreadPoolExecutor()).submit(
                    client.eval, "while true do end", 0
                )
                undo.callback(script.exception)
                undo.callback(client.script_kill)
                time.sleep(0.2)
            else:
                # A replica of itself never synchronizes.
                set_option("replica-serve-stale-data", "yes" if code == "READONLY" else "no")
                set_option("replica-read-only", "yes" if code == "READONLY" else "no")
                client.replicaof("127.0.0.1", self._open_tcp_port())
                undo.callback(client.replicaof, "NO", "ONE")
            yield

    def _open_tcp_port(self) -> int:
        """Replication needs TCP."""
        if not (port := int(self.redis_client.config_get("port")["port"])):
            self.redis_client.config_set("bind", "127.0.0.1", "port", port := find_free_port())
        self.redis_client.config_set("repl-diskless-sync-delay", 0)
        return port

    def submit(self, body: dict[str, Any], **fields: Any) -> str:
        response = self.http.post("/v1/jobs", json=body | fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def get_job(self, job_id: str) -> Job:
        return self.http.get(f"/v1/jobs/{job_id}").raise_for_status().json()

    def wait_for_attempt(self, job_id: str, attempt: int = 1, timeout_s: float = 30) -> None:
        """Returns when that attempt reports progress."""

        def has_progress() -> bool:
            job = self.get_job(job_id)
            return (job["status"], job["attempts"]) == ("running", attempt) and job["j_history"]

        wait_until(has_progress, timeout_s)

    def start_job(self, body: dict[str, Any], **fields: Any) -> str:
        job_id = self.submit(body, **fields)
        self.wait_for_attempt(job_id)
        return job_id

    def start_ready_worker(self) -> subprocess.Popen:
        worker = self.start_worker()
        wait_until(lambda: list_children(worker), 60)
        return worker

    def get_job_process(self, job_id: str, attempt: int = 1) -> psutil.Process:
        """The latest worker's pool process that runs that attempt, once it has started."""

        def find_pid() -> int | None:
            lines = [line for line in self.read_log(self.worker).splitlines() if job_id in line]
            starts = [json.loads(line) for line in lines if "Job started" in line]
            return next((each["pid"] for each in starts if each["attempt"] == attempt), None)

        return psutil.Process(wait_until(find_pid))

    def get_pool_processes(self) -> list[psutil.Process]:
        """Those of a worker with REGFIT_WORKERS=1, once both have started."""
        return wait_until(lambda: len(pool := list_children(self.worker)) == 2 and pool)

    def read_log_tail(self, process: subprocess.Popen, byte_count: int) -> bytes:
        with self._logs[process].open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - byte_count))
            return log.read()

    def assert_ended_once(self, job_id: str, attempts: int) -> None:
        """For a test's only job."""
        job = self.wait_for_job(job_id)
        assert (job["status"], job["attempts"]) == ("succeeded", attempts)
        totals = self.store.read_statistics()
        assert (sum(totals.ended_jobs.values()), totals.models) == (1, 1)

    def assert_no_leaked_state(self) -> None:
        delete_everything(self.store)
        with suppress(AssertionError):
            wait_until(lambda: not list_leaked_state(self.redis_client), 10)
        assert list_leaked_state(self.redis_client) == []

    def reset(self) -> None:
        """Leaves an empty store, one API and one worker."""
        if self.redis.poll() is not None:
            self.start_redis()
        self.redis_client.config_set("maxmemory", 0)
        for process in self._logs:
            if process not in (self.redis, self.worker, self.api) and process.poll() is None:
                self.kill(process)
        self.redis_client.delete(
            *(key for key in self.redis_client.keys("*") if key != Key.WORKERS.encode()), "none"
        )
        if self.worker.poll() is not None:
            self.start_worker()
        if self.api.poll() is not None:
            self.start_api()
        wait_until(lambda: self.http.get("/readyz").is_success)
        wait_until(lambda: list_children(self.worker), 60)


def list_children(worker: subprocess.Popen) -> list[psutil.Process]:
    """Its pool processes."""
    children = []
    for child in psutil.Process(worker.pid).children():
        with suppress(psutil.NoSuchProcess):
            if is_alive(child) and not is_dispatcher(child):
                children.append(child)
    return children


def is_dispatcher(process: psutil.Process) -> bool:
    return "regfit_worker.callbacks" in process.cmdline()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def freeze_process(process: subprocess.Popen) -> Iterator[None]:
    """The process and its children."""
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGCONT)


@contextmanager
def assert_duration_below(seconds: float) -> Iterator[None]:
    """For a deadline that the docs guarantee."""
    started = time.monotonic()
    yield
    elapsed = time.monotonic() - started
    assert elapsed < seconds, f"took {elapsed:.2f} s, where {seconds} s are guaranteed"
