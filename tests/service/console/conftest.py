"""A real Chromium, and pages that fail their test on any script error or outside request."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
TIMEOUT_MS = 30_000


# Playwright keeps an event loop running, which must be gone before other directories' tests start.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS.split())


@pytest.fixture
def open_console(browser):
    contexts, errors = [], []

    def open_page(stack, **options):
        def check_request(request):
            if not request.url.startswith(f"{stack.url}/"):
                errors.append(f"request to {request.url}")

        def check_message(message):
            # Tests assert on 4xx and 503 responses themselves. A CSP violation is an error.
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                errors.append(message.text)

        contexts.append(browser.new_context(base_url=stack.url, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", errors.append)
        page.on("response", lambda response: response.status == 500 and errors.append(response.url))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(open_console, stack):
    return open_console(stack)
