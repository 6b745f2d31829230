"""A server with keys, from its empty start to the loss of Redis."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.stack import Stack

API_KEY, SCORE_KEY = "console-test-api-key-0123456789", "console-test-score-key-0123456789"
KEYS = {"REGFIT_API_KEY": API_KEY, "REGFIT_SCORE_KEY": SCORE_KEY}


@pytest.fixture(scope="module")
def authenticated_stack(tmp_path_factory):
    """With no worker."""
    with Stack(tmp_path_factory.mktemp("authenticated"), KEYS) as stack:
        stack.start_redis()
        stack.start_api()
        yield stack


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_only_the_api_key_opens_the_console_until_signing_out(open_console, authenticated_stack):
    page = open_console(authenticated_stack)
    page.goto("/names/houses")
    sign_in(page, SCORE_KEY)
    expect(page.get_by_role("alert")).to_contain_text("not this server's API key")
    sign_in(page, API_KEY)
    expect(page).to_have_url(f"{authenticated_stack.url}/names/houses")
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert API_KEY not in cookie["value"]

    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url(f"{authenticated_stack.url}/signin")
    page.goto("/jobs")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.mark.parametrize(
    "next_url", ["//a.invalid", "/\\a.invalid", "/\t/a.invalid", "http://a.invalid"]
)
def test_signing_in_never_redirects_to_another_site(authenticated_stack, next_url):
    response = authenticated_stack.http.post(
        "/signin", params={"next": next_url}, data={"key": API_KEY}
    )
    assert (response.status_code, response.headers["Location"]) == (303, "/")


def test_the_sign_in_form_takes_no_large_body(authenticated_stack):
    response = httpx.post(
        f"{authenticated_stack.url}/signin", files={"key": b"x" * 20_000}, trust_env=False
    )
    assert response.status_code == 413


def test_the_console_reports_no_data_no_worker_and_no_redis(open_console, new_stack):
    stack = new_stack(KEYS)
    stack.start_redis()
    stack.start_api()
    page = open_console(stack)
    page.goto("/")
    sign_in(page, API_KEY)
    for section in ("Models", "Jobs", "Datasets"):
        page.get_by_role("link", name=section).click()
        expect(page.get_by_role("heading", name=f"No {section.lower()} yet")).to_be_visible()

    page.get_by_role("link", name="Start a fit").click()
    page.wait_for_load_state()
    page.get_by_role("button", name="Seven points").click()
    page.wait_for_url("**/datasets/*")
    page.get_by_role("button", name="Fit", exact=True).click()
    expect(page.locator("#queue-warning")).to_contain_text("No worker is alive")
    stack.start_worker()
    expect(page.get_by_role("heading", level=1)).to_have_text("Linear model of y")
    expect(page.locator("#curl")).to_contain_text("Bearer $REGFIT_API_KEY")
    assert API_KEY not in page.content()

    page.wait_for_load_state("networkidle")
    stack.kill(stack.redis)
    assert page.goto("/jobs").status == 503
    expect(page.get_by_role("link", name="Try again")).to_be_visible()


def test_the_console_works_under_a_proxys_prefix(open_console, new_stack, model_export):
    stack = new_stack({"REGFIT_TRUSTED_PROXIES": "127.0.0.1"})
    stack.start_redis()
    stack.start_api()
    model_id = stack.http.post("/v1/models", content=model_export).json()["id"]
    page, unprefixed = open_console(stack), []

    def forward_request(route):
        url, headers = route.request.url, route.request.headers | {"X-Forwarded-Prefix": "/ml"}
        if not url.startswith(f"{stack.url}/ml/"):
            unprefixed.append(url)
        route.fulfill(response=route.fetch(url=url.replace("/ml/", "/", 1), headers=headers))

    page.route("**/*", forward_request)
    page.goto(f"/ml/models/{model_id}")
    expect(page.locator("#curl")).to_contain_text(f"{stack.url}/ml/v1/models/{model_id}/predict")
    page.locator("#score").evaluate("form => form.requestSubmit()")
    expect(page.locator("#prediction")).not_to_be_empty()
    page.locator("[data-method=DELETE]").click()
    page.locator("#confirm [value=yes]").click()
    page.wait_for_url(f"{stack.url}/ml/models")
    page.unroute_all(behavior="ignoreErrors")

    assert unprefixed == []
