"""Tests that need a subprocess: signals, terminals, pipes and imports."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pytest

from regfit_core.samples import SAMPLES_DIRECTORY
from tests.support.commands import REGFIT
from tests.support.stack import get_clean_environment

FIT = ["fit", SAMPLES_DIRECTORY / "linear.csv", "--kind", "linear", "--target", "y"]


def run_and_list_imports(arguments, env, stdin=b""):
    env = {**get_clean_environment(), **env, "PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run(
        [REGFIT, *arguments], env=env, input=stdin, capture_output=True, check=True
    )
    return result.stdout, set(re.findall(r"^import time:.*\| +(\w+)", result.stderr.decode(), re.M))


def test_help_loads_no_library_but_click():
    output, imported = run_and_list_imports(["--help"], {})

    assert b"Commands:" in output
    assert "click" in imported
    assert not imported & {"httpx", "rich", "numpy", "polars", "orjson", "environs", "asyncio"}


def test_uploading_files_and_pipes_imports_neither_numpy_nor_polars(stack):
    env = {"REGFIT_URL": stack.url}

    _, fit_imports = run_and_list_imports([*FIT, "--name", "piped"], env)
    output, predict_imports = run_and_list_imports(["predict", "piped"], env, b"x\n0\n0.5\n")

    assert len(output.splitlines()) == 3
    assert "httpx" in fit_imports & predict_imports
    assert not (fit_imports | predict_imports) & {"numpy", "polars"}
    assert "rich" not in predict_imports


@pytest.fixture
def terminal():
    master_fd, slave_fd = pty.openpty()
    yield master_fd, slave_fd
    os.close(master_fd)


def test_a_terminal_gets_progress_bars_and_ctrl_c_cancels_the_job(
    idle_stack, idle_client, terminal
):
    master_fd, slave_fd = terminal
    env = {**idle_stack.env, "REGFIT_URL": idle_stack.url, "TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen(
        [REGFIT, *FIT],
        env=env,
        stderr=slave_fd,
        # A background test run ignores SIGINT, and the child would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(slave_fd)
    output = b""
    while b"Warning" not in output:
        output += os.read(master_fd, 4096)

    process.send_signal(signal.SIGINT)
    with suppress(OSError):  # EIO: the last writer has closed the terminal.
        while chunk := os.read(master_fd, 4096):
            output += chunk

    assert process.wait(30) == 130
    for expected in ("Uploading", "Queued", "━", "worker"):
        assert expected in output.decode()
    job_id = re.search(r"Job (\w+) is cancelled", output.decode())[1]
    assert idle_client.jobs.get(job_id).status == "cancelled"
