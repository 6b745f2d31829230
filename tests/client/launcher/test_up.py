import signal
import socket
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from regfit import Client
from tests.support.commands import REGFIT, Launcher, find_live_processes
from tests.support.waiting import wait_until

READY = "regfit is ready"
LINE = {"x": [1, 2, 3], "y": [3, 5, 7], "kind": "linear", "lambda_": 0}
SHADOWING_MODULES = (
    "service",
    "worker",
    "numpy",
    "scipy",
    "celery",
    "regfit_service",
    "regfit_worker",
)


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    """A user's directory, whose modules would break any process that imported them."""
    working_directory = tmp_path_factory.mktemp("home")
    for name in SHADOWING_MODULES:
        (working_directory / f"{name}.py").write_text(
            f"raise SystemExit('imported the wrong {name}')"
        )
    return working_directory


@pytest.fixture(scope="module")
def data_dir(working_directory):
    return working_directory / ("a directory whose name is far too long for a socket, " * 3).strip()


@pytest.fixture(scope="module")
def running_launcher(working_directory, data_dir):
    with Launcher(working_directory, data_dir, ["--demo", "--workers", "1"]) as launcher:
        yield launcher.wait_for_output("Still serving")
        launcher.send_interrupt()


def read_startup_error(launcher: Launcher) -> str:
    with launcher:
        assert launcher.process.wait(60) == 2
    (line,) = launcher.output.splitlines()
    return line


def test_it_says_when_it_is_ready_and_runs_the_demo_from_any_directory(
    running_launcher, working_directory
):
    assert running_launcher.output.startswith(f"{READY} at {running_launcher.url}\n")
    assert [
        running_launcher.output.count(command_part)
        for command_part in ("overfit", "good fit", "underfit")
    ] == [2] * 3
    for name in ("linear.png", "logistic.png"):
        assert (working_directory / "regfit-demo" / name).read_bytes().startswith(b"\x89PNG")


def test_redis_is_durable_and_only_its_user_can_reach_it(running_launcher, data_dir):
    redis = running_launcher.find_child("redis-server")
    address = Path(
        running_launcher.find_child("regfit_service").environ()["REGFIT_REDIS_URL"][
            len("unix://") :
        ]
    )

    assert redis.net_connections("inet") == []
    for private in (address, address.parent, data_dir / "redis"):
        assert stat.S_IMODE(private.stat().st_mode) & 0o077 == 0
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        connection.sendall(b"CONFIG GET appendonly appendfsync\r\n")
        assert {b"yes", b"always"} <= set(connection.recv(1000).split())


def test_a_data_directory_in_use_is_rejected_in_one_line(
    running_launcher, working_directory, data_dir
):
    assert "is in use by another `regfit up`" in read_startup_error(
        Launcher(working_directory, data_dir)
    )


def test_a_busy_port_is_rejected_in_one_line(running_launcher, tmp_path):
    line = read_startup_error(Launcher(tmp_path, tmp_path, ["--port", str(running_launcher.port)]))
    assert f"port {running_launcher.port}" in line
    assert "--port" in line


def test_having_no_way_to_get_redis_is_reported_in_one_line(tmp_path):
    (tmp_path / "not-a-directory").touch()
    env = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "not-a-directory")}
    assert "Install redis-server 7 or newer" in read_startup_error(
        Launcher(tmp_path, tmp_path, env=env)
    )


def test_a_process_that_fails_to_start_ends_the_launch_with_its_reason(tmp_path):
    assert "REGFIT_API_KEY" in read_startup_error(
        Launcher(tmp_path, tmp_path, ["--host", "0.0.0.0"])
    )


def test_processes_that_die_are_started_again_and_nothing_is_lost(running_launcher):
    arguments = ("redis-server", "regfit_service", "regfit_worker")
    with Client(running_launcher.url) as client:
        before = client.fit(**LINE)
        processes = [running_launcher.find_child(command_part) for command_part in arguments]
        killed_processes = [
            *processes,
            *(child for process in processes for child in process.children()),
        ]
        for process in processes:
            process.kill()

        wait_until(lambda: not find_live_processes(killed_processes))
        assert client.model(before.id).theta == pytest.approx([1, 2])
        assert client.fit(**LINE).theta == pytest.approx([1, 2])
    assert running_launcher.output.count("Starting it again") == 3


def test_however_it_ends_no_process_stays_and_the_data_is_there_next_time(tmp_path):
    def build_stopper(number: int):
        def stop(launcher: Launcher) -> int:
            launcher.process.send_signal(number)
            return launcher.process.wait(60)

        return stop

    stop_methods = [
        (build_stopper(signal.SIGKILL), -9),
        (build_stopper(signal.SIGTERM), 0),
        (Launcher.send_interrupt, 0),
    ]
    for version, (stop, status) in enumerate(stop_methods, start=1):
        with Launcher(tmp_path, tmp_path, ["--workers", "1"]) as launcher:
            with Client(launcher.wait_for_output(READY).url) as client:
                assert client.fit(**LINE, name="kept").version == version
            started: list[psutil.Process] = launcher.list_descendants()

            assert len(started) >= 4
            assert stop(launcher) == status
            if status:
                wait_until(lambda started=started: not find_live_processes(started), timeout_s=5)
            assert find_live_processes(started) == []
            assert len(launcher.output.splitlines()) == 2, "it says that it is ready, and no more"


def test_serve_and_worker_each_run_one_role_from_any_directory(new_stack, working_directory):
    stack = new_stack()
    stack.start_redis()
    roles = [
        subprocess.Popen(
            [REGFIT, *arguments], cwd=working_directory, env=stack.env, start_new_session=True
        )
        for arguments in (["serve"], ["worker", "--workers", "1"])
    ]

    def has_worker():
        with suppress(httpx.TransportError):
            return stack.http.get("/readyz").json()["workers"]

    try:
        wait_until(has_worker, timeout_s=90)
        assert Client(stack.url).fit(**LINE).theta == pytest.approx([1, 2])
    finally:
        for role in roles:
            stack.kill(role)
