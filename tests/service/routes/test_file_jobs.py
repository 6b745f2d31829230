"""A fit whose request is the table file, with its fields in the query."""

import pytest

from tests.service.http_helpers import assert_problem, fit_model

CSV = "id,Size,shade,w,sold\n" + "".join(
    f"{row},{-9 if row == 4 else row % 11},{row % 3},{1 + row % 2},{int(row % 5 < 2)}\n"
    for row in range(60)
)
WAIT = {"Prefer": "wait=30"}
FIT = "/v1/jobs/file?kind=linear&target=w"


@pytest.mark.parametrize("payload", [{"content": CSV}, {"files": {"file": CSV}}])
def test_it_gives_the_model_that_an_upload_and_a_fit_give(stack, payload):
    query = (
        "kind=logistic&target=sold&features=size,shade&categorical=shade&weights=w"
        "&degree=2&lambda=0.5&standardize=True&positive=0&missing_values=-9&folds=3&tolerance=1e-9"
    )
    fields = {
        **{"kind": "logistic", "target": "sold", "features": ["size", "shade"], "weights": "w"},
        **{"categorical": ["shade"], "degree": 2, "lambda_": 0.5, "standardize": True},
        **{"positive": 0, "missing_values": [-9], "folds": 3, "tolerance": 1e-9},
    }
    dataset = stack.http.post("/v1/datasets", content=CSV).json()["id"]
    expected = fit_model(stack, dataset=dataset, **fields)

    response = stack.http.post(f"/v1/jobs/file?{query}", headers=WAIT, **payload)

    assert response.status_code == 200
    for key in ("terms", "theta", "positive", "standardize", "cv_loss"):
        assert response.json()["model"][key] == expected[key]


@pytest.mark.parametrize("lambdas", ["lambda=0,1&lambda=10", "lambda=0,%201,1e+1"])
def test_a_list_is_repeated_or_has_commas(stack, lambdas):
    job = stack.http.post(f"{FIT}&exclude=id&{lambdas}", content=CSV, headers=WAIT).json()

    assert [each["lambda"] for each in job["candidates"]] == [0, 1, 10]


def test_a_column_named_like_a_number_stays_a_name(stack):
    payload = {"content": "2023,2024,true\n1,2,1\n2,4,1\n4,9,2\n", "headers": WAIT}
    query = "kind=linear&header=true&target=2024&features=2023&weights=true&lambda=auto"

    assert stack.http.post(f"/v1/jobs/file?{query}", **payload).json()["model"]["target"] == "2024"


def test_the_file_is_gone_when_the_job_has_ended(authenticated_stack):
    def read_stored_bytes():
        return float(
            authenticated_stack.http.get("/metrics")
            .text.split("\nregfit_stored_bytes ")[1]
            .split()[0]
        )

    before = read_stored_bytes()
    job = authenticated_stack.http.post(FIT, content=CSV + CSV.partition("\n")[2] * 99).headers[
        "Location"
    ]
    assert read_stored_bytes() > before + 200_000

    authenticated_stack.http.post(f"{job}/cancel").raise_for_status()
    assert read_stored_bytes() < before + 5_000


def test_a_key_stands_for_one_query_and_one_file(authenticated_stack, name):
    def submit(url, content):
        return authenticated_stack.http.post(
            url, content=content, headers={"Idempotency-Key": name}
        )

    assert (
        submit(FIT, CSV).json()["id"]
        == submit("/v1/jobs/file?target=w&kind=linear", CSV).json()["id"]
    )
    assert_problem(submit(f"{FIT}&degree=2", CSV), 409)
    assert_problem(submit(FIT, f"{CSV}60,1,1,1,1\n"), 409)


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("/v1/jobs/file?kind=linear", "'target'"),
        ("/v1/jobs/file?kind=linear&target=price", "price"),
        (f"{FIT}&lamda=1", '"lambda"'),
        (f"{FIT}&lambda=nan", "'lambda'"),
        (f"{FIT}&lambda=", "'lambda'"),
        (f"{FIT}&degree=2.5", "'degree'"),
        (f"{FIT}&degree=99", "REGFIT_MAX_DEGREE"),
        (f"{FIT}&standardize=maybe", "'standardize'"),
        (f"{FIT}&dataset=other", "'dataset'"),
    ],
)
def test_a_bad_option_is_rejected_by_name(authenticated_stack, url, expected_text):
    assert_problem(
        authenticated_stack.http.post(url, content=CSV), 422, expected_text=expected_text
    )


@pytest.mark.parametrize(("query", "status"), [("", 400), ("?kind=linear&target=w", 422)])
def test_a_file_sent_to_the_route_for_json_is_pointed_here(authenticated_stack, query, status):
    assert_problem(
        authenticated_stack.http.post(f"/v1/jobs{query}", content=CSV),
        status,
        expected_text="/v1/jobs/file",
    )


def test_a_file_that_curl_d_has_flattened_is_rejected_with_a_hint(authenticated_stack):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = authenticated_stack.http.post(FIT, content=CSV.replace("\n", ""), headers=form)

    assert_problem(response, 422, "no_line_ends", "--data-binary")
