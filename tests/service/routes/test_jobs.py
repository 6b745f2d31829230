import json

import pytest

from tests.service.http_helpers import assert_problem

LINE = {"kind": "linear", "x": [1, 2, 3, 4], "y": [3, 5, 7, 9], "lambda": 0}


def test_a_fit_is_accepted_with_a_location_that_gives_its_model(stack):
    response = stack.http.post("/v1/jobs", json=LINE)

    assert response.status_code == 202
    job = stack.http.get(response.headers["Location"], params={"wait": 30}).json()
    assert job["status"] == "succeeded"
    assert job["model"]["theta"] == pytest.approx([1, 2])
    assert stack.http.get(f"/v1/models/{job['model']['id']}").json() == job["model"]


def test_prefer_wait_returns_200_with_the_ended_job(stack):
    response = stack.http.post("/v1/jobs", json=LINE, headers={"Prefer": "respond-async, wait=999"})

    assert (response.status_code, response.json()["status"]) == (200, "succeeded")


def test_prefer_wait_returns_202_on_timeout(authenticated_stack):
    response = authenticated_stack.http.post("/v1/jobs", json=LINE, headers={"Prefer": "wait=0.1"})

    assert (response.status_code, response.json()["status"]) == (202, "queued")


@pytest.mark.parametrize("content_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_is_read_whatever_its_content_type(authenticated_stack, content_type):
    headers = {"Content-Type": content_type} if content_type else {}

    assert (
        authenticated_stack.http.post(
            "/v1/jobs", content=json.dumps(LINE), headers=headers
        ).status_code
        == 202
    )


def test_null_means_the_default(authenticated_stack):
    assert (
        authenticated_stack.http.post(
            "/v1/jobs", json=LINE | {"name": None, "folds": None}
        ).status_code
        == 202
    )


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ({"lamda": 1}, 'Did you mean "lambda"?'),
        ({"lamda": None}, 'Did you mean "lambda"?'),
        ({"lambda": -1}, "'lambda'"),
        ({"lambda": True}, "'lambda'"),
        ({"lambda": "1"}, "'lambda'"),
        ({"lambda": []}, "'lambda'"),
        ({"lambda": [1, None]}, "'lambda'"),
        ({"lambda": list(range(33)), "degree": [1, 2]}, "REGFIT_MAX_CANDIDATES"),
        ({"degree": True}, "'degree'"),
        ({"degree": 1.5}, "'degree'"),
        ({"degree": [1, 21]}, "REGFIT_MAX_DEGREE"),
        ({"standardize": 1}, "'standardize'"),
        ({"kind": "cubic"}, "linear, logistic"),
        ({"solver": "newton"}, "normal_equations"),
        ({"positive": 1}, "logistic"),
        ({"timeout_s": 0}, "'timeout_s'"),
        ({"exclude": [1]}, "'exclude.0'"),
        ({"features": ["a"] * 20_001}, "REGFIT_MAX_COLUMNS"),
        ({"missing_values": [True]}, "'missing_values.0'"),
        ({"name": "a/b"}, "'a/b'"),
        ({"y": None}, "'y'"),
        ({"dataset": "d"}, "either"),
        ({"y": [1, 2]}, "4 rows"),
        ({"x": [[1, 2], [3], [4, 5], [6, 7]]}, "row 2"),
        ({"kind": "logistic", "y": [1, 1, 1, 1]}, "class"),
        ({"x": [[1] * 30] * 4, "degree": 5}, "REGFIT_MAX_DENSE_COEFFICIENTS"),
    ],
)
def test_bad_input_is_rejected_by_name_before_anything_is_queued(
    authenticated_stack, change, expected_text
):
    before = authenticated_stack.http.get("/v1/jobs").json()

    response = authenticated_stack.http.post("/v1/jobs", json=LINE | change)

    assert_problem(response, 422, expected_text=expected_text)
    assert authenticated_stack.http.get("/v1/jobs").json() == before


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        (b'{"kind": ', "not valid JSON"),
        (b"", "empty"),
        (b'{"x": [1, NaN]}', "null"),
        (b'{"x": [-Infinity]}', "null"),
        (b'{"x": "\xff"}', "not valid JSON"),
        (b"[" * 50_000, "not valid JSON"),
    ],
    ids=["cut", "empty", "nan", "infinity", "bytes", "deep"],
)
def test_invalid_json_is_a_400(authenticated_stack, body, expected_text):
    assert_problem(
        authenticated_stack.http.post("/v1/jobs", content=body), 400, "invalid_json", expected_text
    )


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("wait=61", "REGFIT_MAX_WAIT_S"),
        ("wait=-1", "'wait'"),
        ("wait=nan", "'wait'"),
        ("wait=1&wait=2", "twice"),
        ("wiat=1", 'Did you mean "wait"?'),
    ],
)
def test_a_bad_option_is_rejected_by_name(stack, query, expected_text):
    assert_problem(stack.http.get(f"/v1/jobs/any?{query}"), 422, expected_text=expected_text)


def test_a_job_can_be_deleted_only_once_it_has_ended(authenticated_stack):
    url = authenticated_stack.http.post("/v1/jobs", json=LINE).headers["Location"]

    assert_problem(authenticated_stack.http.delete(url), 409, "job_not_ended")
    assert authenticated_stack.http.post(f"{url}/cancel").json()["status"] == "cancelled"
    deleted = authenticated_stack.http.delete(url)
    assert (deleted.status_code, deleted.headers.get("Content-Type")) == (204, None)
    assert_problem(authenticated_stack.http.get(url), 404, "job_not_found")


def test_jobs_are_listed_newest_first_in_pages(authenticated_stack):
    ids = [authenticated_stack.http.post("/v1/jobs", json=LINE).json()["id"] for _ in range(4)]

    first = authenticated_stack.http.get("/v1/jobs?limit=2").json()
    second = authenticated_stack.http.get(
        "/v1/jobs", params={"limit": 2, "cursor": first["next"]}
    ).json()

    assert [job["id"] for job in first["items"] + second["items"]] == ids[::-1]


def test_a_retry_finds_its_job_after_the_temporary_dataset_is_deleted(stack, name):
    dataset = stack.http.post("/v1/datasets?temporary=true", content="a,b\n1,3\n2,5\n3,8\n").json()
    fit = {"kind": "linear", "dataset": dataset["id"], "target": "b", "lambda": 0}
    headers = {"Idempotency-Key": name, "Prefer": "wait=30"}
    job = stack.http.post("/v1/jobs", json=fit, headers=headers).json()
    assert stack.http.get(f"/v1/datasets/{dataset['id']}").status_code == 404

    assert stack.http.post("/v1/jobs", json=fit, headers=headers).json()["id"] == job["id"]


def test_unknown_urls_and_methods_are_problems_too(stack):
    assert_problem(stack.http.get("/v1/nothing"), 404, "not_found")
    wrong_method = stack.http.get("/v1/models/any/predict")
    assert_problem(wrong_method, 405, "method_not_allowed", "POST")
    assert "POST" in wrong_method.headers["Allow"]
    assert stack.http.get("/v2/nothing").json().keys() == {"error"}
