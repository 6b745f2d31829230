"""`create_app()` is the whole API, under Flask's test client and under another WSGI server."""

import json
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import fields

import httpx
import pytest

from regfit_core.errors import StartupError
from regfit_core.settings import Settings
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.reading import ReadOptions
from regfit_core.store import Store
from regfit_service import create_app
from tests.service.http_helpers import API_KEY, SCORE_KEY, assert_problem
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until

FIT = {"kind": "linear", "x": [1, 2, 3, 4], "y": [3, 5, 7, 9], "lambda": 0}
INFER = {"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [2.5]}]}
ADMIN, SCORER = ({"Authorization": f"Bearer {key}"} for key in (API_KEY, SCORE_KEY))
ENV = {"REGFIT_API_KEY": API_KEY, "REGFIT_SCORE_KEY": SCORE_KEY, "REGFIT_MAX_JSON_BYTES": "1000"}


@pytest.fixture
def create_test_client(stack, monkeypatch):
    def create(**env):
        for name, value in (env | {"REGFIT_REDIS_URL": stack.redis_url}).items():
            monkeypatch.setenv(name, value)
        return create_app().test_client()

    return create


@pytest.fixture
def waitress_server(stack, tmp_path):
    """A client for waitress, and the path of its log."""
    address, log_path = f"127.0.0.1:{find_free_port()}", tmp_path / "waitress.log"
    command = [sys.executable, "-m", "waitress", f"--listen={address}", "--call"]
    with (
        log_path.open("wb") as log,
        subprocess.Popen(
            [*command, "regfit_service:create_app"], env=stack.env | ENV, stderr=log
        ) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as http,
    ):

        def is_listening():
            assert process.poll() is None, log_path.read_text()
            with suppress(httpx.ConnectError):
                return http.get("/healthz").is_success

        try:
            wait_until(is_listening, 90)
            yield http, log_path
        finally:
            process.kill()


def test_the_test_client_fits_and_scores(create_test_client, name):
    client = create_test_client()

    job = client.post("/v1/jobs", json=FIT | {"name": name}, headers={"Prefer": "wait=60"})
    predicted = client.post(f"/v1/models/{name}/predict", data="x1\n2.5\n")
    inferred = client.post(f"/v2/models/{name}/infer", json=INFER)

    assert (job.status_code, job.json["status"]) == (200, "succeeded")
    assert (
        predicted.json["predictions"] == inferred.json["outputs"][0]["data"] == [pytest.approx(6)]
    )
    assert client.get(f"/models/{name}").status_code == 200
    series = (
        'regfit_requests_total{method="POST",route="/v1/models/<ref>/predict",status="200"} 1.0'
    )
    assert series in client.get("/metrics").text


def test_the_test_client_checks_host_and_origin(create_test_client):
    client = create_test_client()

    for headers, code in (
        ({"Host": "a.example"}, "host_not_allowed"),
        ({"Origin": "null"}, "cross_site"),
    ):
        response = client.get("/v1/jobs", headers=headers)
        assert (response.status_code, response.json["code"]) == (403, code)
        assert response.headers["X-Request-Id"] == response.json["request_id"]


def test_the_test_client_checks_keys_and_limits(create_test_client):
    client = create_test_client(**ENV)

    statuses = [client.get("/v1/jobs", headers=each).status_code for each in ({}, SCORER, ADMIN)]

    assert statuses == [401, 403, 200]
    assert client.post("/v1/jobs", data=" " * 1001, headers=ADMIN).status_code == 413


def test_unsafe_keys_prevent_creating_the_app(create_test_client):
    with pytest.raises(StartupError, match="REGFIT_SCORE_KEY"):
        create_test_client(REGFIT_API_KEY="same", REGFIT_SCORE_KEY="same")


def test_waitress_serves_the_whole_api(waitress_server, name):
    http, log_path = waitress_server
    csv = b"a,b\n" + b"1,3\n2,5\n4,9\n" * 200_000
    fit_url = f"/v1/jobs/file?kind=linear&target=b&lambda=0&name={name}"

    job = http.post(fit_url, files={"file": csv}, headers=ADMIN | {"Prefer": "wait=60"}).json()
    chunks = iter([b'{"x": ', b"[2.5]}"])
    predicted = http.post(f"/v1/models/{name}/predict", content=chunks, headers=SCORER).json()
    inferred = http.post(f"/v2/models/{name}/infer", json=INFER, headers=SCORER).json()

    assert job["model"]["rows"] == 600_000
    assert predicted["predictions"] == inferred["outputs"][0]["data"] == [pytest.approx(6)]
    assert http.get(f"/v1/models/{name}/plots/cost.png", headers=ADMIN).content[:4] == b"\x89PNG"
    assert_problem(http.get("/v1/jobs"), 401, "missing_key")
    assert_problem(http.post("/v1/jobs", content=b" " * 1001, headers=ADMIN), 413)
    assert http.get("/").headers["Location"] == "/signin?next=/"
    lines = [json.loads(line) for line in log_path.read_text().splitlines() if job["id"] in line]
    assert [(line["path"], line["status"]) for line in lines] == [("/v1/jobs/file", 200)]


def test_response_schemas_omit_nothing_that_is_stored(stack, name):
    csv = "a,kind,y,w\n1,x,0,1\n2,y,1,2\n3,x,0,1\n4,y,1,1\n5,y,0,2\n6,x,1,1\n"
    dataset = stack.http.post("/v1/datasets", content=csv + "oops,x,1,1\n").json()["id"]
    request = {"dataset": dataset, "target": "y", "weights": "w", "missing_values": ["oops"]}
    jobs = [
        stack.fit(kind="logistic", **request, lambda_=[1, 2], name=name),
        stack.fit(kind="linear", **request, lambda_=0, missing="drop"),
        stack.fit(kind="logistic", x=[1, 2, 3, 4], y=[0, 0, 1, 1], lambda_=0),
    ]

    assert [job["status"] for job in jobs] == ["succeeded", "succeeded", "failed"]
    with closing(Store(Settings(redis_url=stack.redis_url))) as store:
        assert jobs == [store.jobs.get(job["id"]) for job in jobs]
        for resource in ("jobs", "models", "datasets", "names"):
            expected = getattr(store, resource).list_page(3)
            assert stack.http.get(f"/v1/{resource}?limit=3").json() == expected


def test_every_declared_option_is_in_the_openapi_document(create_test_client):
    document = create_test_client().get("/openapi.json").json
    fit_keys, read_keys = (
        {field.name.removesuffix("_") for field in fields(spec)} for spec in (FitSpec, ReadOptions)
    )

    body = document["components"]["schemas"]["FitRequest"]["properties"]
    parameters = document["paths"]["/v1/jobs/file"]["post"]["parameters"]

    fit_keys.add("callback_url")
    assert body.keys() == fit_keys | {"x", "y", "dataset"}
    assert {each["name"] for each in parameters if each["in"] == "query"} == fit_keys | read_keys
