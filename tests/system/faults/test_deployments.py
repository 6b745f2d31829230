import json
import subprocess
import sys
from urllib.parse import quote

import pytest
import redis
import trustme

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_core.store.keys import FORMAT, Key
from tests.support.commands import run_celery
from tests.support.stack import find_free_port, get_redis_binary
from tests.support.waiting import wait_until
from tests.system.faults.fault_stack import (
    ENDLESS_FIT,
    QUICK_FIT,
    QUICK_LONG_FIT,
    QUICK_THETA,
    FaultStack,
)

PASSWORD = "open/sesame#7@x"


def run_role(fault_stack, module, *arguments, **env):
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.run(
        command, env=fault_stack.env | env, capture_output=True, text=True, timeout=60
    )


def test_workers_and_apis_share_one_redis_over_tls_with_a_password(new_stack, tmp_path):
    authority, ca_file, server_file = trustme.CA(), tmp_path / "ca.pem", tmp_path / "redis.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server_file)
    port = find_free_port()
    address = f"rediss://:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/2"
    url = f"{address}?ssl_ca_certs={ca_file}"
    stack = new_stack({"REGFIT_REDIS_URL": url, "REGFIT_WORKERS": "1", "REGFIT_LOG_LEVEL": "debug"})
    stack.start_redis(
        *("--bind", "127.0.0.1", "--tls-port", str(port), "--tls-auth-clients", "no"),
        *("--tls-cert-file", str(server_file), "--tls-key-file", str(server_file)),
    )
    with redis.from_url(stack.redis_url) as redis_client:
        redis_client.config_set("requirepass", PASSWORD)
    other = f"http://127.0.0.1:{(other_port := find_free_port())}"
    workers = [stack.start_worker(), stack.start_worker()]
    apis = [stack.start_api(), stack.start_api({"REGFIT_PORT": str(other_port)})]
    wait_until(lambda: stack.http.get(f"{other}/readyz").json()["workers"] == 2, 60)

    # While one worker is busy, the other fits; one API publishes and the other scores.
    blocker = stack.http.post(f"{other}/v1/jobs", json=ENDLESS_FIT).json()["id"]
    job = stack.fit(**QUICK_LONG_FIT, name="line")
    scored = stack.http.post(f"{other}/v1/models/line/predict", json={"x": [10]}).json()
    assert (scored["model_id"], scored["predictions"]) == (
        job["model_id"],
        [pytest.approx(8.6, abs=0.01)],
    )
    # A name that has been seen is confirmed over the event loop's own connection.
    assert stack.http.post(f"{other}/v1/models/line/predict", json={"x": [10]}).json() == scored
    assert "Redis is unavailable" not in stack.read_log(apis[1])
    started = [
        [line["job_id"] for line in map(json.loads, log) if line["event"] == "Job started"]
        for log in (stack.read_log(worker).splitlines() for worker in workers)
    ]
    assert sorted(started) == sorted([[blocker], [job["id"]]])

    for command in ("conf", "stats", "report"):
        output = run_celery(stack, "inspect", "--timeout", "3", command)
        assert output.count(": OK") == 2
        assert "sesame" not in output

    with pytest.raises(StoreUnavailable):
        Store(Settings(redis_url=address)).check()  # The certificate is not trusted.
    with pytest.raises(StartupError, match="rejected the user or password"):
        Store(Settings(redis_url=url.replace("open", "shut", 1))).check()

    stack.kill(stack.redis)
    assert "sesame" not in stack.http.get("/v1/jobs").text
    wait_until(lambda: any("Connection to broker lost" in stack.read_log(each) for each in workers))
    for process in (*workers, *apis):
        assert "sesame" not in stack.read_log(process)


def test_a_password_that_breaks_the_url_is_not_repeated():
    with pytest.raises(StartupError, match="percent-encode") as error:
        Store(Settings(redis_url="redis://:sesame/x@127.0.0.1:1"))
    assert "sesame" not in str(error.value)
    assert error.value.__suppress_context__


def test_a_backup_of_a_live_store_restores_its_models_datasets_and_jobs(fault_stack, tmp_path):
    job = fault_stack.fit(**QUICK_FIT, name="line")
    fault_stack.store.names.set_alias("line", "prod", 1)
    dataset = fault_stack.http.post("/v1/datasets", content="x,y\n1,2\n2,4\n3,7\n").json()
    fault_stack.start_job(ENDLESS_FIT, timeout_s=60)
    queued = fault_stack.submit(QUICK_LONG_FIT)
    fault_stack.redis_client.config_set("repl-diskless-sync-delay", 0)
    backup, cli = tmp_path / "backup.rdb", get_redis_binary().with_name("redis-cli")
    subprocess.run(
        [cli, "-s", fault_stack.redis_socket, "--rdb", backup], check=True, capture_output=True
    )
    fault_stack.kill(fault_stack.worker)

    with FaultStack(tmp_path / "restored") as restored:
        backup.rename(restored.directory / "appendonly.aof")
        restored.start_redis()
        restored.start_worker()
        store = restored.store
        ended = store.jobs.wait(store.jobs.get(queued), 30)
        assert ended["model"]["theta"] == pytest.approx(QUICK_THETA, abs=1e-3)

        # What was restored, and what came after, is as durable as any other store.
        restored.kill(restored.redis)
        restored.start_redis()
        assert store.jobs.get(queued)["status"] == "succeeded"
        assert store.models.load(store.names.resolve("line@prod")).document == job["model"]
        assert store.datasets.load(dataset["id"]).columns[1].values.tolist() == [2, 4, 7]


def test_no_role_starts_on_a_store_from_a_newer_release_and_a_worker_stops(fault_stack):
    fault_stack.redis_client.set(Key.FORMAT, FORMAT + 1)
    assert fault_stack.worker.wait(10) == 2
    assert "A newer regfit" in fault_stack.read_log(fault_stack.worker)

    changes = fault_stack.redis_client.info()["rdb_changes_since_last_save"]
    for module in ("regfit_worker", "regfit_service"):
        rejected = run_role(fault_stack, module, REGFIT_PORT=str(find_free_port()))
        assert rejected.returncode == 2
        (line,) = rejected.stderr.splitlines()
        assert "A newer regfit" in line
    assert fault_stack.redis_client.info()["rdb_changes_since_last_save"] == changes


def test_the_health_check_tells_whether_this_host_has_a_worker(fault_stack):
    wait_until(lambda: fault_stack.store.read_statistics().workers)
    assert run_role(fault_stack, "regfit_worker", "--check").returncode == 0
    fault_stack.kill(fault_stack.worker)
    fault_stack.redis_client.delete(Key.WORKERS)
    fault_stack.store.leases.run_maintenance("1234@another-host", [])
    assert run_role(fault_stack, "regfit_worker", "--check").returncode == 1


def test_the_worker_does_not_import_polars_which_hangs_after_a_fork():
    probe = "import sys, regfit_worker.tasks.fit; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "False\n"
