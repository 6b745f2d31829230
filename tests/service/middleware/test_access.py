import hashlib
import json
import time

import pytest
from itsdangerous import TimestampSigner

from regfit_core.settings import Settings
from regfit_service.middleware.authentication import SESSION_COOKIE, SESSION_TTL_S, Authenticator
from tests.service.http_helpers import (
    API_KEY,
    SCORE_KEY,
    assert_problem,
    create_client,
    import_model,
)

FIT = {"kind": "linear", "x": [1, 2, 3], "y": [1, 2, 4]}
SCORING = ("/v1/models/{ref}/predict", "/v2")
OPEN = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")


def list_operations(stack):
    """Every method and path in the description, so that a new route is covered at once."""
    paths = stack.http.get("/openapi.json").json()["paths"]
    return [(m.upper(), path) for path, item in paths.items() for m in item if m != "parameters"]


def build_url(path):
    return path.replace("{extension}", "png").replace("{", "").replace("}", "")


def build_session_headers(key=API_KEY):
    return {
        "Cookie": f"{SESSION_COOKIE}={Authenticator(Settings(api_key=key)).create_session(key)}"
    }


@pytest.mark.parametrize("path", ["/", "/docs", "/static/base.css", "/v1/jobs", "/v1/nothing"])
def test_no_response_may_be_framed_or_content_sniffed(stack, path):
    headers = stack.http.get(path).headers
    assert (headers["X-Frame-Options"], headers["X-Content-Type-Options"]) == ("DENY", "nosniff")


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:8000", "127.0.0.1.x", ""])
def test_with_no_key_a_foreign_host_is_rejected(stack, host):
    response = stack.http.get("/v1/jobs", headers={"Host": host})

    assert_problem(response, 403, "host_not_allowed", "REGFIT_ALLOWED_HOSTS")


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1234", "[::1]:8000", "[::1]"])
def test_with_no_key_loopback_names_are_allowed(stack, host):
    assert stack.http.get("/v1/jobs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_a_web_page_cannot_drive_the_server(stack, authenticated_stack, linear_model, headers):
    for url in ("/v1/jobs", f"/v1/models/{linear_model['id']}/predict"):
        assert_problem(stack.http.post(url, json=FIT, headers=headers), 403, "cross_site")
    assert_problem(stack.http.get("/v1/jobs", headers=headers), 403, "cross_site")
    with create_client(authenticated_stack) as browser:
        assert_problem(
            browser.post("/v1/jobs", json=FIT, headers=headers | build_session_headers()), 403
        )


def test_the_servers_own_pages_and_links_to_them_work(stack):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}

    assert stack.http.get("/v1/jobs", headers={"Origin": stack.url}).status_code == 200
    assert stack.http.get("/docs", headers=link).status_code == 200


@pytest.mark.parametrize("key", [None, "wrong", API_KEY[:-1], API_KEY + "0"])
def test_with_keys_set_only_probes_are_open(authenticated_stack, key):
    with create_client(authenticated_stack, key) as anonymous:
        for method, path in list_operations(authenticated_stack):
            response = anonymous.request(method, build_url(path))
            assert response.status_code == (200 if path in OPEN else 401), (method, path)
        assert anonymous.get("/v1/jobs").headers["WWW-Authenticate"] == "Bearer"


def test_the_score_key_can_only_score(authenticated_stack, model_export):
    model = import_model(authenticated_stack, model_export)["id"]

    with create_client(authenticated_stack, SCORE_KEY) as scorer:
        assert scorer.post(f"/v1/models/{model}/predict", json={"x": [[1, 2]]}).status_code == 200
        assert scorer.get(f"/v2/models/{model}").status_code == 200
        assert scorer.get("/").status_code == 403
        for method, path in list_operations(authenticated_stack):
            if not path.startswith((*SCORING, *OPEN)):
                assert_problem(scorer.request(method, build_url(path)), 403, "score_key")
        assert scorer.get(f"/v2/%2E%2E/v1/models/{model}").status_code == 404


def test_a_key_skips_the_host_check(authenticated_stack):
    assert (
        authenticated_stack.http.get("/v1/jobs", headers={"Host": "models.example"}).status_code
        == 200
    )


def test_a_browser_is_sent_to_sign_in_and_its_cookie_then_serves_as_the_key(authenticated_stack):
    with create_client(authenticated_stack) as browser:
        assert browser.get("/models?x=1").headers["Location"] == "/signin?next=/models%3Fx%3D1"
        assert browser.get("/v1/jobs", headers=build_session_headers()).status_code == 200
        assert browser.get("/v1/jobs", headers=build_session_headers(SCORE_KEY)).status_code == 401
    assert API_KEY not in build_session_headers()["Cookie"]


def test_only_the_api_key_opens_a_session_and_it_expires(monkeypatch):
    keys = Authenticator(Settings(api_key=API_KEY, score_key=SCORE_KEY))
    token = keys.create_session(API_KEY)

    assert keys.create_session(SCORE_KEY) is keys.create_session("") is None
    assert keys.is_valid_session(token)
    assert not keys.is_valid_session(token.replace("admin", "other"))
    later = time.time() + SESSION_TTL_S + 2
    monkeypatch.setattr(time, "time", lambda: later)
    assert not keys.is_valid_session(token)


def test_with_only_a_score_key_nobody_is_an_administrator():
    keys = Authenticator(Settings(score_key=SCORE_KEY))

    assert keys.requires_key
    assert not keys.is_valid_session(
        TimestampSigner("", SESSION_COOKIE, digest_method=hashlib.sha256).sign("admin").decode()
    )
    assert keys.get_role("") is keys.create_session("") is None


def test_logs_are_json_with_request_and_job_ids_and_no_key(authenticated_stack, name):
    response = authenticated_stack.http.post("/v1/jobs", json=FIT, headers={"X-Request-Id": name})
    authenticated_stack.http.get("/v1/jobs", params={"key": API_KEY})
    with create_client(authenticated_stack, SCORE_KEY) as scorer:
        rejection = scorer.get("/v1/jobs")

    log = authenticated_stack.read_log(authenticated_stack.api)
    lines = {line.get("request_id"): line for line in map(json.loads, log.splitlines())}
    assert response.headers["X-Request-Id"] == name
    assert lines[name]["job_id"] == response.json()["id"]
    assert lines[rejection.json()["request_id"]]["status"] == 403
    assert API_KEY not in log
    assert SCORE_KEY not in log
