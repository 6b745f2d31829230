"""A stack whose large datasets are files, an S3 server, and private mounts."""

import json
import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.programs import require_program
from tests.support.stack import START_TIMEOUT_S, Stack, find_free_port
from tests.support.waiting import wait_until

BUCKET = "regfit"


@pytest.fixture(scope="module")
def file_stack(tmp_path_factory):
    """Running, with its storage in `directory / "storage"`."""
    directory = tmp_path_factory.mktemp("files")
    env = {"REGFIT_STORAGE_URL": (directory / "storage").as_uri(), "REGFIT_WORKERS": "1"}
    with Stack(directory, env) as stack:
        yield stack.start()


@pytest.fixture(scope="session")
def mount_namespace_command():
    """The prefix of a command whose mounts are private."""
    command = ["unshare", "--map-root-user", "--mount"]
    with suppress(FileNotFoundError):
        if subprocess.run([*command, "mount", "-t", "tmpfs", "none", "/mnt"]).returncode == 0:
            return command
    pytest.skip("This machine does not allow user and mount namespaces")


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    """SeaweedFS on loopback: its process, and the variables that select its bucket."""
    binary = require_program("REGFIT_TEST_SEAWEEDFS")
    directory = tmp_path_factory.mktemp("seaweedfs")
    credentials = [{"accessKey": "test-key", "secretKey": "test-secret"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{role}.port{protocol}": find_free_port()
        for role in ("master", "volume", "filer", "s3")
        for protocol in ("", ".grpc")
    }
    options = ports | {
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "s3.config": directory / "s3.json",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.electionTimeout": "1s",
        "master.volumeSizeLimitMB": 128,
        "volume.max": 16,
        "volume.minFreeSpace": "100MiB",
    }
    command = [
        str(binary),
        "server",
        "-s3",
        *(f"-{name}={value}" for name, value in options.items()),
    ]
    env = {
        "REGFIT_STORAGE_URL": f"s3://{BUCKET}/prefix",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test-key",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_ALLOW_HTTP": "true",
        "NO_PROXY": "127.0.0.1",
    }

    def create_bucket() -> bool:
        assert process.poll() is None, stack.read_log(process)
        with suppress(httpx.TransportError):
            # The filer's directories under /buckets are the buckets.
            url = f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/ready"
            is_created = stack.http.put(url, content=b"1").is_success
            return is_created and bool(stack.http.get(env["AWS_ENDPOINT_URL"]))
        return False

    with Stack(directory) as stack, pytest.MonkeyPatch.context() as patch:
        # The developer's own endpoint and credentials must not apply.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        process = stack.spawn("seaweedfs", command, None)
        wait_until(create_bucket, START_TIMEOUT_S, interval_s=0.2)
        yield process, env
