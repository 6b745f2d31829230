"""Lists, aliases, deleting, and pages that are narrow, wide or broken."""

import re

import numpy as np
from playwright.sync_api import expect

LINE = {"kind": "linear", "x": [1, 2, 3, 4], "y": [2, 4, 7, 8], "lambda_": 1}


def click_and_confirm(page, button, choice="Delete"):
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name=choice).click()


def test_an_alias_is_moved_protects_its_version_and_is_removed(page, stack):
    first, second = (stack.fit(**LINE, name="console-line")["model_id"] for _ in range(2))
    page.goto("/models")
    page.get_by_role("link", name="console-line 2 versions").click()
    page.get_by_role("combobox", name="Version").select_option("1")
    page.get_by_role("button", name="Point it there").click()
    expect(page.get_by_role("rowheader", name="console-line@1")).to_contain_text("prod")
    assert stack.http.get("/v1/models/console-line").json()["id"] == first

    click_and_confirm(page, "Delete model console-line@1")
    expect(page.get_by_role("alert")).to_contain_text("in use as 'prod'")
    click_and_confirm(page, "Remove alias prod", "Remove")
    expect(page.locator("main")).to_contain_text("gets version 2, the latest")
    click_and_confirm(page, "Delete model console-line@2", "Keep it")
    click_and_confirm(page, "Delete model console-line@1")
    expect(page.get_by_role("rowheader")).to_have_text(["console-line@2"])
    assert stack.http.get("/v1/models/console-line").json()["id"] == second


def test_jobs_and_datasets_are_listed_and_deleted(page, stack):
    job = stack.fit(**LINE)
    dataset = stack.http.post("/v1/datasets?name=gone.csv", content="a,b\n1,2\n3,5\n").json()
    for section, label, item in (("jobs", "job", job), ("datasets", "gone.csv", dataset)):
        page.goto(f"/{section}")
        link = page.locator(f"[href='/{section}/{item['id']}']")
        expect(link).to_be_visible()
        click_and_confirm(
            page, f"Delete job {item['id'][:8]}" if label == "job" else f"Delete {label}"
        )
        expect(link).to_have_count(0)
        assert stack.http.get(f"/v1/{section}/{item['id']}").status_code == 404


def test_a_long_list_is_paged(page, stack):
    oldest = stack.fit(**LINE | {"lambda_": list(range(1, 52))})["candidates"][0]["model_id"]
    page.goto("/models")
    expect(page.get_by_role("rowheader")).to_have_count(50)
    page.locator("[href^='?cursor=']").click()
    expect(page.get_by_role("rowheader").first).to_have_text(oldest[:8])


def test_an_exported_model_is_imported_and_shown(page, stack):
    original = stack.fit(**LINE | {"lambda_": 0})["model_id"]
    page.goto(f"/models/{original}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    page.goto("/models")
    page.get_by_label("Import a model").set_input_files(download.value.path())
    expect(page).to_have_url(re.compile(rf"/models/(?!{original})\w+$"))
    expect(page.get_by_role("columnheader", name="Standard error")).to_be_visible()
    page.locator("#primary-plot img").evaluate("image => image.decode()")


def test_no_page_overflows_a_phone_viewport(open_console, stack):
    name = "long" * 40
    table = f"{name},y{name}\n" + "".join(f"{i},{name}{i % 3}\n" for i in range(30))
    dataset = stack.http.post(f"/v1/datasets?name={name}", content=table).json()["id"]
    fit = {"dataset": dataset, "target": f"y{name}", "name": name[:64]}
    job = stack.fit(kind="logistic", lambda_=[1, 10], **fit)
    page = open_console(stack, viewport={"width": 320, "height": 640})
    model = f"/models/{job['model_id']}"
    details = (model, f"/datasets/{dataset}", f"/jobs/{job['id']}", f"/names/{name[:64]}")
    for path in ("/", "/models", "/jobs", "/datasets", *details):
        assert page.goto(path, wait_until="domcontentloaded").status == 200
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path


def test_a_model_of_a_thousand_inputs_keeps_a_short_page_that_scores(page, stack):
    x = np.random.default_rng(0).integers(0, 9, (30, 1000))
    job = stack.fit(kind="linear", x=x.tolist(), y=x[:, 0].tolist(), lambda_=1)
    page.goto(f"/models/{job['model_id']}")
    assert page.evaluate("document.documentElement.scrollHeight") < 2500
    page.get_by_label("Find a term").fill("x987")
    expect(page.locator("[aria-label=Coefficients] tbody th:visible")).to_have_text(["x987"])
    page.locator("#score button").click()
    expect(page.locator("#prediction")).to_have_text(re.compile(r"\d"))


def test_an_unknown_url_returns_html_in_the_console_and_json_in_the_api(stack):
    for path in (
        "/nowhere",
        "/models/<b>x",
        "/jobs/x",
        "/datasets/x",
        "/names/x",
        "/samples/x.csv",
    ):
        response = stack.http.get(path)
        assert response.status_code == 404
        assert "Nothing here" in response.text
        assert "<b>" not in response.text
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert stack.http.get("/v1/nowhere").json()["code"] == "not_found"
