"""From a file or a sample to a scored point."""

import os
import re
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect

from regfit_core.samples import SAMPLES_DIRECTORY

MODEL_PAGE = re.compile(r"/models/[0-9a-f]{24}")


def upload_file(page, text, name="table.csv"):
    page.goto("/")
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.set_input_files("[type=file]", file)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def get_displayed_model(page, stack):
    expect(page).to_have_url(MODEL_PAGE)
    page.wait_for_load_state()
    return stack.http.get(f"/v1{MODEL_PAGE.search(page.url)[0]}").json()


def get_primary_plot_url(page):
    image = page.locator("#primary-plot img")
    assert image.evaluate("async image => (await image.decode(), image.naturalWidth)") > 0
    return image.get_attribute("src")


def run_snippets(page, directory):
    """Returns the output of the curl snippet and of the Python snippet."""
    commands = (
        ["sh", "-c", page.text_content("#curl")],
        [sys.executable, "-c", page.text_content("#python")],
    )
    environment = os.environ | {"no_proxy": "*", "PYTHONUTF8": "1"}
    return [
        subprocess.check_output(command, cwd=directory, env=environment, text=True)
        for command in commands
    ]


def test_a_dropped_file_becomes_a_model_that_scores_as_the_api_does(page, stack):
    page.goto("/")
    dropped = page.evaluate_handle(
        """text => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "sales.csv"));
            return transfer;
        }""",
        (SAMPLES_DIRECTORY / "houses.csv").read_text(),
    )
    page.dispatch_event(".dropzone", "drop", {"dataTransfer": dropped})
    expect(page.get_by_role("heading", level=1)).to_have_text("sales.csv")
    expect(page.get_by_role("row", name="district")).to_contain_text("centre, harbour")
    page.get_by_label("Use bedrooms").uncheck()
    page.get_by_label("Penalty λ").fill("2")
    click_button(page, "Fit")

    model = get_displayed_model(page, stack)
    assert [item["name"] for item in model["inputs"]] == ["area", "age", "district"]
    assert (model["kind"], model["target"], model["lambda"]) == ("linear", "price", 2)
    assert get_primary_plot_url(page).endswith("/residuals.svg")
    rmse = [f"{model['metrics'][metric_set]['rmse']:,.0f}" for metric_set in ("train", "baseline")]
    expect(page.get_by_role("row", name="RMSE").get_by_role("cell")).to_have_text(rmse)
    expect(page.locator(".importances dt").first).to_have_text("area")
    expect(page.locator("#warnings")).to_contain_text('Column "id" is left out')
    expect(page.get_by_role("row", name="district=hills")).to_be_visible()

    for label, value in {"area": "5000", "age": "10"}.items():
        page.get_by_role("spinbutton", name=label).fill(value)
    page.get_by_role("combobox").select_option(label="hills")
    click_button(page, "Score")
    point = {"area": 5000, "age": 10, "district": "hills"}
    response = stack.http.post(f"/v1/models/{model['id']}/predict", json={"x": [point]}).json()
    expect(page.locator("#prediction")).to_have_text(f"{response['predictions'][0]:,.0f}")
    expect(page.locator("#score-warnings")).to_contain_text("area")


def test_the_keyboard_alone_fits_a_sample_and_slides_from_overfit_to_underfit(page, stack):
    def tab_to(selector):
        page.wait_for_load_state()
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        raise AssertionError(f"Tab never reaches {selector}")

    page.goto("/")
    tab_to("[data-sample=logistic]")
    page.keyboard.press("Enter")
    page.wait_for_url("**/datasets/*")
    tab_to("[name=lambda]")
    page.keyboard.type("10, 0, 1")
    page.keyboard.press("Enter")
    assert get_displayed_model(page, stack)["lambda"] == 1
    expect(page.locator("#candidate")).to_have_text("λ = 1, the best")
    expect(page.get_by_alt_text("along the search")).to_be_attached()

    tab_to("#score button")
    page.keyboard.press("Enter")
    expect(page.locator("#probabilities")).to_contain_text("P(1) = ")
    tab_to("#slider")
    for key, penalty in (("Home", 0), ("End", 10)):
        page.keyboard.press(key)
        expect(page.locator("#heading")).to_contain_text(f"λ = {penalty} ")
        model = get_displayed_model(page, stack)
        assert model["lambda"] == penalty
        assert get_primary_plot_url(page) == f"/v1/models/{model['id']}/plots/boundary.svg"
        expect(page.locator("#curl")).to_contain_text(model["id"])
        point = [[float(field.input_value()) for field in page.get_by_role("spinbutton").all()]]
        response = stack.http.post(f"/v1/models/{model['id']}/predict", json={"x": point}).json()
        expect(page.locator("#probabilities")).to_have_text(
            f"P(1) = {response['probabilities'][0]:.3f}"
        )

    page.get_by_role("link", name="Compare all").click()
    expect(page.get_by_role("region", name="Candidates").get_by_role("row")).to_have_count(4)
    page.get_by_alt_text("side by side").evaluate("image => image.decode()")


def test_a_running_fit_shows_its_j_history_and_can_be_cancelled(page, stack):
    x, noise = np.random.default_rng(0).uniform(-1, 1, (2, 9000))
    y = np.sin(9 * x) + 2 * noise > 0
    slow = {"degree": 18, "lambda": 1e-9, "solver": "gradient_descent", "max_iterations": 100_000}
    body = {"kind": "logistic", "x": x.tolist(), "y": y.tolist(), **slow}
    job = stack.http.post("/v1/jobs", json=body | {"timeout_s": 60}).json()
    page.goto(f"/jobs/{job['id']}")
    expect(page.locator("#status")).to_have_text("running")
    expect(page.locator("#cost")).to_have_text(re.compile(r"from 0\.693147 to 0\.[0-6].* steps"))
    earlier = page.get_attribute("polyline", "points")
    expect(page.locator("polyline")).not_to_have_attribute("points", earlier)
    click_button(page, "Cancel")
    expect(page.get_by_text("This fit was cancelled")).to_be_visible()
    assert stack.http.get(f"/v1/jobs/{job['id']}").json()["status"] == "cancelled"


def test_an_ambiguous_file_is_uploaded_again_with_a_read_option(page, stack):
    rows = "01/02/2024,3\n02/03/2024,4\n03/04/2024,6\n04/05/2024,9\n"
    upload_file(page, f"day,sold\n{rows}", "two-way-dates.csv")
    expect(page.get_by_role("alert")).to_contain_text("date_order=dmy")
    expect(page.locator("[name=date_order]")).to_be_focused()
    page.select_option("[name=date_order]", "dmy")
    click_button(page, "Read the file again")
    expect(page.get_by_role("row", name="day")).to_contain_text("2024-02-01 to 2024-05-04")
    names = [item["name"] for item in stack.http.get("/v1/datasets").json()["items"]]
    assert names.count("two-way-dates.csv") == 1

    click_button(page, "Fit")
    get_displayed_model(page, stack)
    page.get_by_label("day").fill("2024-04-01")
    click_button(page, "Score")
    expect(page.locator("#prediction")).to_have_text(re.compile(r"^[3-8]\.\d+$"))


def test_a_sentinel_value_can_be_marked_as_missing(page, stack):
    rows = [f"{i},{i * i % 11},{2 * i}" for i in range(1, 21)] + ["-999,-999,7"] * 3
    upload_file(page, "\n".join(["a,b,y", *rows]))
    expect(page.get_by_role("group", name="-999")).to_be_visible()
    page.get_by_label("It means missing").check()
    click_button(page, "Fit")
    assert get_displayed_model(page, stack)["inputs"][0]["min"] == 1


def test_a_validation_error_marks_its_field(page, stack):
    upload_file(page, "x,y\n1,no\n2,no\n3,yes\n4,yes\n")
    expect(page.get_by_label("A class")).to_be_checked()
    penalty = page.get_by_label("Penalty λ")
    penalty.fill("-1")
    click_button(page, "Fit")
    expect(page.get_by_role("alert")).to_contain_text("lambda")
    expect(penalty).to_be_focused()
    expect(penalty).to_have_attribute("aria-invalid", "true")
    penalty.fill("0")
    click_button(page, "Fit")
    expect(page.locator(".note.error:visible")).to_contain_text("separa")


def test_names_and_labels_stay_text_on_pages_and_in_the_calls(page, stack, tmp_path):
    markup, shell = "<img src=x onerror=alert(1)>", "it's $(touch a) `touch b` \\ 面积"
    labels = ["</option><script>alert(1)</script>", "'; touch c; '"]
    rows = [f"{i % 7},{labels[i % 2]},{i % 5},{labels[i % 7 > 2]}" for i in range(40)]
    upload_file(page, "\n".join([f"{markup},{shell},__proto__,<i>y</i>", *rows]), f"{markup}.csv")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{markup}.csv")
    expect(page.get_by_role("rowheader").first).to_contain_text(markup)
    click_button(page, "Fit")
    get_displayed_model(page, stack)
    expect(page.get_by_role("heading", level=1)).to_have_text("Logistic model of <i>y</i>")
    page.get_by_role("spinbutton", name=markup).fill("6")
    page.get_by_role("combobox").select_option(label=labels[1])
    click_button(page, "Score")
    expect(page.locator("#prediction")).to_have_text(labels[1])

    for printed in run_snippets(page, tmp_path):
        assert labels[1] in printed
        assert "detail" not in printed
    assert not list(tmp_path.iterdir())
    for path in (page.url, "/", "/jobs", "/models", "/datasets"):
        page.goto(path)
        assert page.locator("main :is(script, i, [onerror])").count() == 0


def test_a_poisson_spline_with_an_exposure_is_fitted_explained_and_scored(page, stack):
    rows = (f"{i % 50},{'ab'[i % 2]},{1 + i % 3},{(1 + i % 3) * (i % 50 // 9)}" for i in range(150))
    upload_file(page, "\n".join(["age & size,zone,years,claims", *rows]))
    page.get_by_text("A count").click()
    page.select_option("[name=exposure]", label="years")
    page.select_option("[name=basis]", label="Spline")
    click_button(page, "Fit")

    model = get_displayed_model(page, stack)
    expect(page.locator("#heading")).to_contain_text("spline")
    expect(page.locator("#metrics")).to_contain_text("D²")
    expect(page.get_by_role("region", name="Smooths")).to_contain_text("age & size")
    expect(page.get_by_role("region", name="Relativities")).to_contain_text("zone=a")
    effect_url = page.get_by_alt_text("The effect of age & size").first.get_attribute("src")
    assert "Effect of age &amp; size" in stack.http.get(effect_url).text

    page.get_by_label("years").fill("2")
    with page.expect_response(f"**/{model['id']}/predict") as response:
        click_button(page, "Score")
    assert response.value.request.post_data_json["x"][0]["years"] == 2
    assert response.value.json()["predictions"][0] > 0
