"""The stack of docker-compose.yml, under a project name and a port of its own."""

import json
import subprocess

import httpx
import numpy as np
import pytest

from regfit import Client
from regfit_core.identifiers import generate_id
from tests.support.commands import REPOSITORY_ROOT
from tests.support.stack import find_free_port, get_clean_environment
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.compose, pytest.mark.timeout(1500)]

LINE = {"x": [1, 2, 3], "y": [3, 5, 7], "kind": "linear", "lambda_": 0}


class Compose:
    def __init__(self) -> None:
        self.project = f"regfit-test-{generate_id()[:8]}"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # Set though empty, so that keys in the developer's .env do not apply.
        keys = {"REGFIT_API_KEY": "", "REGFIT_SCORE_KEY": "", "REGFIT_ALLOWED_HOSTS": ""}
        self.env = {**get_clean_environment(), **keys, "REGFIT_PORT": str(self.port)}

    def run_docker(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            ["docker", *arguments],
            cwd=REPOSITORY_ROOT,
            env=self.env,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def __call__(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.run_docker("compose", "--project-name", self.project, *arguments, check=check)

    def up(self, workers: int = 1) -> None:
        self("up", "--wait", "--no-build", "--scale", f"worker={workers}")

    def inspect_containers(self, service: str) -> list[dict]:
        return json.loads(
            self.run_docker("inspect", *self("ps", "-q", service).stdout.split()).stdout
        )

    def has_run(self, container: dict, job_id: str) -> bool:
        logs = self.run_docker("logs", container["Id"])
        return job_id in logs.stdout + logs.stderr


@pytest.fixture(scope="module")
def compose():
    compose = Compose()
    try:
        compose("up", "--wait")
        yield compose
    finally:
        compose("down", "--volumes")


@pytest.fixture
def client(compose, monkeypatch):
    monkeypatch.delenv("REGFIT_API_KEY", raising=False)
    with Client(compose.url) as client:
        yield client


def submit_slow_fit(client: Client):
    """Gradient descent converges slowly on these terms, so the fit runs until it is cancelled."""
    x = np.random.default_rng(0).uniform(0, 10, size=(100_000, 2))
    return client.submit(
        x, np.sin(x[:, 0] * x[:, 1]) > 0, kind="logistic", degree=8, lambda_=1,
        solver="gradient_descent", max_iterations=100_000, tolerance=1e-300,
    )  # fmt: skip


def test_it_fits_scores_and_draws(client):
    model = client.fit(**LINE)

    assert model.predict([2.5]) == pytest.approx([6])
    assert model.plot().content.startswith(b"\x89PNG")
    assert httpx.get(client.connection.url, trust_env=False).status_code == 200


def test_only_the_api_is_published_on_loopback_and_nothing_runs_as_root(compose):
    for service, published in (("redis", []), ("worker", []), ("api", ["127.0.0.1"])):
        (container,) = compose.inspect_containers(service)
        bindings = (container["HostConfig"]["PortBindings"] or {}).values()

        assert [each["HostIp"] for ports in bindings for each in ports or ()] == published
        assert container["State"]["Health"]["Status"] == "healthy"
        assert container["HostConfig"]["RestartPolicy"]["Name"] == "unless-stopped"
        assert compose("exec", "-T", service, "id", "-u").stdout.strip() != "0"


def test_the_keyless_opt_out_allows_the_bind_and_nothing_more(compose):
    def get_status(**headers: str) -> int:
        return httpx.get(f"{compose.url}/v1/jobs", headers=headers, trust_env=False).status_code

    assert get_status() == get_status(Host="api:8000") == 200
    assert get_status(Host="other.example") == 403
    assert get_status(Origin="https://other.example") == 403

    exec_without_opt_out = ("exec", "-T", "-e", "REGFIT_ALLOW_KEYLESS_BIND=false", "api")
    rejected = compose(*exec_without_opt_out, "regfit", "serve", "--port", "8001", check=False)
    assert rejected.returncode == 2
    assert "REGFIT_API_KEY" in rejected.stdout + rejected.stderr


def test_three_workers_share_the_work(compose, client):
    compose.up(workers=3)
    wait_until(lambda: client.status()["workers"] == 3)

    # Five fits at once are more than two workers can run.
    jobs = [submit_slow_fit(client) for _ in range(5)]
    wait_until(lambda: all(job.refresh().status == "running" for job in jobs), 120, interval_s=0.5)

    for worker in compose.inspect_containers("worker"):
        assert any(compose.has_run(worker, job.id) for job in jobs)
    for job in jobs:
        job.cancel()


def test_a_killed_worker_container_loses_no_job(compose, client):
    compose.up(workers=3)
    x = np.random.default_rng(0).normal(size=(400_000, 2))
    y = x[:, 0] * x[:, 1] + np.random.default_rng(1).logistic(size=len(x)) > 0
    request = {"kind": "logistic", "degree": 8, "lambda_": np.geomspace(0.01, 100, 12)}
    job = client.submit(x, y, **request)
    workers = compose.inspect_containers("worker")

    (busy,) = wait_until(lambda: [each for each in workers if compose.has_run(each, job.id)])
    compose.run_docker("kill", busy["Id"])

    assert job.result(timeout_s=600).theta[4] == pytest.approx(1, abs=0.05)
    assert job.document["attempts"] == 2


def fit_large_dataset(client: Client, dataset_id: str) -> list[float]:
    return client.fit(dataset=dataset_id, target="y", kind="linear", lambda_=0).theta.tolist()


def test_down_and_up_lose_neither_models_nor_waiting_jobs(compose, client):
    model = client.fit(**LINE, name="kept")
    compose("stop", "worker")
    waiting = client.submit(**LINE)

    compose("down")
    compose.up()

    assert client.model("kept").theta.tolist() == model.theta.tolist()
    assert waiting.result(timeout_s=60).theta == pytest.approx([1, 2])


def test_redis_starts_after_a_power_cut_left_zeros(compose, client):
    model = client.fit(**LINE, name="acknowledged")
    compose("stop", "redis")
    script = "for file in /data/appendonlydir/*.incr.aof; do truncate -s +4096 $file; done"
    compose("run", "--rm", "-T", "redis", "sh", "-c", script)

    compose.up()
    assert client.fit(**LINE, name="acknowledged").version == model.version + 1


def test_a_backup_restores_both_volumes(compose, client, tmp_path):
    x = np.random.default_rng(0).normal(size=200_000)
    dataset_id = client.datasets.upload({"x": x, "y": 1 + 2 * x})["id"]
    assert fit_large_dataset(client, dataset_id) == pytest.approx([1, 2])
    assert dataset_id in compose("exec", "-T", "worker", "ls", "/var/lib/regfit/storage").stdout

    def run_shell(command: str) -> None:
        env = compose.env | {"COMPOSE_PROJECT_NAME": compose.project}
        subprocess.run(command, shell=True, check=True, cwd=REPOSITORY_ROOT, env=env)

    run_shell(f"docker compose exec -T api regfit backup - > {tmp_path}/backup.zip")
    compose("down", "--volumes")
    compose.up()
    run_shell(f"docker compose exec -T api regfit restore - < {tmp_path}/backup.zip")

    assert fit_large_dataset(client, dataset_id) == pytest.approx([1, 2])
