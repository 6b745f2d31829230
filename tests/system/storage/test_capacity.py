"""A small disk, a small cgroup, and the files that a power cut or another Redis leaves."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl
import pytest

from regfit_core.limits import MIB
from regfit_core.resources import measure_memory_bytes
from tests.support.commands import REGFIT, Launcher
from tests.support.programs import require_program
from tests.support.waiting import wait_until
from tests.system.storage.support import LINE, create_arrow_file, run_fit, upload_dataset


@contextmanager
def run_launcher(directory, data_dir, **options):
    with Launcher(directory, data_dir, ["--workers", "1"], **options) as launcher:
        launcher.wait_for_output("regfit is ready")
        with httpx.Client(base_url=launcher.url, trust_env=False, timeout=90) as http:
            yield http
        assert launcher.send_interrupt() == 0
        assert "Starting it again" not in launcher.output


def upload_until_full(http, content):
    """Returns the stored ids and the message of the 507."""
    dataset_ids = []
    while (response := http.post("/v1/datasets", content=content)).status_code == 201:
        dataset_ids.append(response.json()["id"])
        assert len(dataset_ids) < 100
    assert response.status_code == 507, response.text
    return dataset_ids, response.json()["detail"]


@pytest.fixture
def small_disk(tmp_path, mount_namespace_command):
    """A 40 MiB disk at tmp_path/disk: its path from outside, and a `regfit` that sees it."""
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=40m none "$0" && echo mounted && cat'
    command = [*mount_namespace_command, "sh", "-c", script, disk]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        wrapper = tmp_path / "regfit"
        enter = f"nsenter -t {holder.pid} --user --mount --preserve-credentials"
        wrapper.write_text(f'#!/bin/sh\nexec {enter} "{REGFIT}" "$@"\n')
        wrapper.chmod(0o755)
        yield Path(f"/proc/{holder.pid}/root{disk}"), wrapper


def contains_text(directory, text):
    try:
        return any(text in path.read_bytes() for path in directory.rglob("*") if path.is_file())
    except FileNotFoundError:
        return True  # A rewrite has replaced the file, so the search must be repeated.


def test_a_full_disk_gives_507_and_deleting_frees_it(tmp_path, small_disk):
    disk, regfit = small_disk
    with run_launcher(tmp_path, tmp_path / "disk", regfit=regfit) as http:
        run_fit(http, **LINE, name="line")
        free_bytes = shutil.disk_usage(disk).free
        # Datasets of the first size are files, and those of the second are in Redis.
        for row_count in (200_000, 50_000):
            content = create_arrow_file(row_count, note=pl.lit("confidential"))
            dataset_ids, message = upload_until_full(http, content)
            assert "disk" in message
            assert len(dataset_ids) > 5
            assert contains_text(disk, b"confidential")
            assert http.post("/v1/models/line/predict", json={"x": [1]}).status_code == 200

            for dataset_id in dataset_ids:
                http.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
            wait_until(lambda: not contains_text(disk, b"confidential"), interval_s=0.2)
            wait_until(lambda: shutil.disk_usage(disk).free > free_bytes - MIB)
        dataset_id = upload_dataset(http, create_arrow_file(500_000))

    with suppress(OSError):
        (disk / "another-program").write_bytes(bytes(40 * MIB))
    assert shutil.disk_usage(disk).free == 0
    with run_launcher(tmp_path, tmp_path / "disk", regfit=regfit) as http:
        assert http.post("/v1/jobs", json=LINE).status_code == 507
        http.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
        assert run_fit(http, **LINE, name="line")["model"]["version"] == 2


def test_a_disk_that_fills_during_a_write_is_named(tmp_path, mount_namespace_command):
    program = (
        "from regfit_core.storage.files import open_file_storage\n"
        f"storage = open_file_storage({tmp_path.as_uri()!r})\n"
        f"storage.write('blob', [memoryview(bytes({2 * MIB}))], lambda: None)"
    )
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    command = [
        *mount_namespace_command,
        "sh",
        "-c",
        script,
        tmp_path,
        sys.executable,
        "-c",
        program,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "StoreFull: The server's disk is too full" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("limited_by", ["cgroup", "maxmemory"])
def test_the_default_quota_follows_the_memory(new_stack, mount_namespace_command, limited_by):
    stack = new_stack()
    if limited_by == "maxmemory":
        stack.start_redis("--maxmemory", "64mb")
        stack.start_api()
    else:
        # The limit is only reported, by a private copy of the cgroup file system.
        script = (
            "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && "
            f"echo {128 * MIB} > /sys/fs/cgroup/memory.max && "
            "cp /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes && "
            'exec "$0" -P -m regfit_service'
        )
        stack.start_redis()
        api = stack.spawn("api", [*mount_namespace_command, "sh", "-c", script, sys.executable], {})
        stack.wait_for_process(api, lambda: stack.http.get("/healthz"))

    dataset_ids, message = upload_until_full(stack.http, create_arrow_file(600_000))
    assert len(dataset_ids) == 3
    assert "32 MiB of Redis's memory" in message


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a/b", "memory/a/memory.limit_in_bytes")],
)
def test_the_limit_of_a_parent_cgroup_counts(tmp_path, membership, limit_file):
    files = {"proc/self/cgroup": membership, "sys/fs/cgroup/a/b/memory.max": "max\n"}
    for name, text in (files | {f"sys/fs/cgroup/{limit_file}": "1000\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert measure_memory_bytes(tmp_path) == 1000


def test_it_starts_after_a_power_cut_and_with_an_older_redis_on_path(tmp_path):
    old_redis = require_program("REGFIT_TEST_REDIS_7")
    with run_launcher(tmp_path, tmp_path, env={"PATH": ""}) as http:
        run_fit(http, **LINE, name="line")
    (log,) = tmp_path.glob("redis/appendonlydir/*.incr.aof")
    with log.open("ab") as file:
        file.write(b"*3\r\n$3\r\nSET\r\n$1" + bytes(4096))

    path = f"{old_redis.parent}{os.pathsep}{os.environ['PATH']}"
    with run_launcher(tmp_path, tmp_path, env={"PATH": path}) as http:
        assert run_fit(http, **LINE, name="line")["model"]["version"] == 2

    # Damage before acknowledged writes is not discarded.
    content = log.read_bytes().replace(b"\r\n*", b"\r\n\0", 1)
    log.write_bytes(content)
    with Launcher(tmp_path, tmp_path, env={"PATH": ""}) as launcher:
        assert launcher.process.wait(60) == 2
    assert "append only file" in launcher.output
    assert log.read_bytes() == content
