"""Request headers as proxies, orchestrators, browsers and other servers' clients send them."""

import gzip
import json
import re
import zlib

import httpx
import numpy as np
import pytest
import tritonclient.http as triton

from tests.service.http_helpers import API_KEY, assert_problem, create_client, import_model
from tests.support.stack import Stack

FORWARDED = {"X-Forwarded-Prefix": "/ml/", "X-Forwarded-Proto": "https"}
ROW = json.dumps({"x": [[1, 2]]}).encode()


@pytest.fixture(scope="module")
def proxied_stack(tmp_path_factory):
    env = {"REGFIT_TRUSTED_PROXIES": "127.0.0.1", "REGFIT_API_KEY": API_KEY}
    with Stack(tmp_path_factory.mktemp("proxied"), env) as stack:
        stack.start_redis()
        stack.start_api()
        yield stack


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"])
def test_a_probe_answers_any_host(stack, path):
    headers = {"Host": "10.42.0.7:8000"}

    assert stack.http.get(path, headers=headers).status_code == 200
    assert_problem(stack.http.get("/v1/models", headers=headers), 403, "host_not_allowed")


def test_links_keep_a_trusted_proxys_prefix(proxied_stack, model_export):
    http = proxied_stack.http
    created = http.post("/v1/models?name=m", content=model_export, headers=FORWARDED)
    assert created.headers["Location"] == f"/ml/v1/models/{created.json()['id']}"
    assert http.get("/openapi.json", headers=FORWARDED).json()["servers"] == [{"url": "/ml"}]
    assert '"/ml/openapi.json"' in http.get("/docs", headers=FORWARDED).text
    for path in ("/", "/models", "/models/m", "/names/m", "/jobs", "/datasets", "/docs/", "/no"):
        links = re.findall(r'(?:href|src|action)="(/[^"]*)', http.get(path, headers=FORWARDED).text)
        assert links
        assert [link for link in links if not link.startswith("/ml/")] == []


def test_signing_in_keeps_the_prefix_and_the_scheme(proxied_stack):
    with create_client(proxied_stack) as browser:
        location = browser.get("/jobs", headers=FORWARDED).headers["Location"]
        reply = browser.post(location.removeprefix("/ml"), data={"key": API_KEY}, headers=FORWARDED)

    assert location == "/ml/signin?next=/jobs"
    assert reply.headers["Location"] == "/ml/jobs"
    assert {"Secure", "Path=/ml"} <= set(reply.headers["Set-Cookie"].split("; "))


def test_the_forwarded_host_is_the_pages_origin(proxied_stack):
    headers = {"Origin": "https://ml.example", "X-Forwarded-Host": "ml.example"}

    with create_client(proxied_stack) as browser:
        assert browser.post("/signin", data={"key": API_KEY}, headers=headers).status_code == 303


def test_an_untrusted_or_invalid_prefix_is_ignored(stack, proxied_stack):
    other_address = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(base_url=proxied_stack.url, transport=other_address) as untrusted:
        for client, prefix in (
            (stack.http, "/ml"),
            (untrusted, "/ml"),
            (proxied_stack.http, "//a"),
        ):
            reply = client.get("/openapi.json", headers={"X-Forwarded-Prefix": prefix})
            assert "servers" not in reply.json()


@pytest.mark.parametrize("other_cookie", ["size=größe".encode(), b"size=gr\xf6\xdfe"])
def test_another_sites_non_ascii_cookie_does_not_end_the_session(proxied_stack, other_cookie):
    with create_client(proxied_stack) as browser:
        session = browser.post("/signin", data={"key": API_KEY}).headers["Set-Cookie"].split(";")[0]

    with create_client(proxied_stack) as browser:
        headers = {"Cookie": other_cookie + b"; " + session.encode()}
        assert browser.get("/models", headers=headers).status_code == 200
        assert browser.get("/models", headers={"Cookie": other_cookie}).status_code == 303


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(ROW)),
        ("gzip", gzip.compress(ROW[:5]) + gzip.compress(ROW[5:])),
        ("gzip", gzip.compress(b"a,b\n1,2\n")),
        ("gzip", gzip.compress(ROW + b" " * 9_000_000)),
        ("deflate", zlib.compress(ROW)),
        ("identity", ROW),
    ],
)
def test_content_encoding_is_decoded(stack, linear_model, encoding, body):
    url = f"/v1/models/{linear_model['id']}/predict"

    reply = stack.http.post(url, content=body, headers={"Content-Encoding": encoding})

    assert reply.json()["predictions"] == [pytest.approx(21, abs=0.01)]


@pytest.mark.parametrize(
    ("encoding", "body", "status", "code"),
    [
        ("gzip", gzip.compress(ROW)[:-4], 400, "invalid_encoding"),
        ("gzip", ROW, 400, "invalid_encoding"),
        ("br", ROW, 415, "unsupported_media_type"),
        ("gzip", gzip.compress(ROW + b" " * 200_000), 413, "body_too_large"),
    ],
)
def test_an_encoded_body_is_checked(
    authenticated_stack, model_export, encoding, body, status, code
):
    url = f"/v1/models/{import_model(authenticated_stack, model_export)['id']}/predict"

    reply = authenticated_stack.http.post(url, content=body, headers={"Content-Encoding": encoding})

    assert_problem(reply, status, code)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_tritonclient_can_compress_its_requests(stack, linear_model, algorithm):
    tensor = triton.InferInput("x", [1, 2], "FP64").set_data_from_numpy(np.array([[1.0, 2.0]]))

    with triton.InferenceServerClient(f"127.0.0.1:{stack.port}") as client:
        result = client.infer(linear_model["id"], [tensor], request_compression_algorithm=algorithm)

    assert result.as_numpy("predictions") == pytest.approx([21], abs=0.01)


@pytest.mark.parametrize(
    "accept", ["text/csv;charset=utf-8", "*/*;q=0.1, text/csv; header=present"]
)
def test_accept_may_have_parameters(stack, linear_model, accept):
    url = f"/v1/models/{linear_model['id']}/predict"

    reply = stack.http.post(url, content=ROW, headers={"Accept": accept})

    assert reply.text.startswith("prediction\n")


def test_server_metadata_takes_a_trailing_slash(stack):
    assert stack.http.get("/v2/").json()["name"] == "regfit"
