import io
import json

import numpy as np
import polars as pl
import pytest

from tests.service.http_helpers import (
    assert_problem,
    fit_model,
    import_model,
    read_status,
    start_request,
)

ARROW = "application/vnd.apache.arrow.stream"


def predict(stack, model, query="", **payload):
    return stack.http.post(f"/v1/models/{model['id']}/predict?{query}", **payload)


def encode_arrow(**columns):
    return pl.DataFrame(columns).write_ipc_stream(None).getvalue()


@pytest.mark.parametrize(
    "payload",
    [
        {"json": {"x": [[1, 2], [2, 1]]}},
        {"json": {"x": {"b": [2, 1], "a": [1, 2], "other": [0, 0]}}},
        {"json": {"x": [{"b": 2, "a": 1}, {"a": 2, "b": 1}]}},
        {"content": b'\xef\xbb\xbf {"x": [[1, 2], [2, 1]]}'},
        {"content": "b;a\n2;1\n1;2\n"},
        {"content": encode_arrow(a=[1, 2], b=[2.0, 1.0])},
        {"json": [{"a": 1, "b": 2}, {"a": 2, "b": 1}]},
        {"files": {"file": b"a,b\n1,2\n2,1\n"}},
    ],
    ids=["rows", "columns", "records", "unlabelled", "csv", "arrow", "record-file", "multipart"],
)
def test_every_form_of_input_gives_the_same_predictions(stack, linear_model, payload):
    response = predict(stack, linear_model, **payload)

    assert response.json() == {
        "model_id": linear_model["id"],
        "predictions": pytest.approx([21, 12], abs=0.01),
        "warnings": [],
    }
    assert response.headers["Regfit-Model-Id"] == linear_model["id"]


def test_a_large_chunked_batch_keeps_its_order_and_count(stack, linear_model):
    x = np.random.default_rng(0).uniform(1, 2, (60_000, 2))
    body = json.dumps({"x": x.tolist()}).encode()

    predictions = predict(stack, linear_model, content=iter([body[:9], body[9:]])).json()[
        "predictions"
    ]

    np.testing.assert_allclose(
        predictions, x @ linear_model["theta"][1:] + linear_model["theta"][0]
    )


def test_a_logistic_response_says_which_class_its_probabilities_are_for(stack, binary_model):
    response = predict(stack, binary_model, json={"x": [[0.6, 0], [0, 0.6]]}).json()

    assert response["predictions"] == ["inside", "outside"]
    assert (response["classes"], response["positive"]) == (["inside", "outside"], "outside")
    assert response["probabilities"][0] < 0.5 < response["probabilities"][1]


def test_threshold_changes_the_predicted_class(stack, binary_model):
    response = predict(stack, binary_model, "threshold=0", json={"x": [[0.6, 0]]})

    assert response.json()["predictions"] == ["outside"]


def test_interval_brackets_the_prediction(stack, linear_model):
    response = predict(stack, linear_model, "interval=0.95", json={"x": [[1, 2]]}).json()

    assert response["lower"][0] < response["predictions"][0] < response["upper"][0]


def test_kept_columns_come_back_as_they_were_sent(stack, linear_model):
    x = {"a": [1, 2], "b": [1, 2], "id": ["007", None], "tag": [1, 2]}

    response = predict(stack, linear_model, "keep=id,tag", json={"x": x}).json()

    assert response["keep"] == {"id": ["007", None], "tag": [1, 2]}


@pytest.mark.parametrize(
    ("accept", "read"), [("text/csv", pl.read_csv), (ARROW, pl.read_ipc_stream)]
)
def test_csv_and_arrow_responses_carry_their_model_and_warnings(stack, binary_model, accept, read):
    payload = {"content": "id,x1,x2\nfar,50,0\nnear,0,0\n", "headers": {"Accept": accept}}

    response = predict(stack, binary_model, "keep=id", **payload)

    assert response.headers["Content-Type"].startswith(accept)
    frame = read(io.BytesIO(response.content))
    assert frame.columns == ["id", "prediction", "probability"]
    assert frame["prediction"].to_list() == ["outside", "inside"]
    assert response.headers["Regfit-Model-Id"] == binary_model["id"]
    assert response.headers["Regfit-Positive"] == '"outside"'
    as_json = predict(stack, binary_model, content=payload["content"]).json()
    assert json.loads(response.headers["Regfit-Warnings"]) == as_json["warnings"] != []


def test_warnings_of_any_text_and_number_fit_in_a_header(stack):
    names = [f"größe\r\nSet-Cookie: {i}" for i in range(60)]
    x = dict(zip(names, np.random.default_rng(0).random((60, 9)).tolist(), strict=True))
    model = fit_model(stack, kind="linear", x=x, y=list(range(9)), lambda_=1)

    response = predict(stack, model, json={"x": [[5] * 60]}, headers={"Accept": "text/csv"})

    header = response.headers["Regfit-Warnings"]
    assert "größe" in json.loads(header)[0]["message"]
    assert len(header) < 3500
    assert "Set-Cookie" not in response.headers


def test_an_input_too_large_to_score_gives_null_and_a_reason(stack, binary_model):
    response = predict(stack, binary_model, json={"x": [[1e200, 0], [0, 0]]}).json()

    assert response["predictions"] == [None, "inside"]
    assert response["probabilities"][0] is None
    assert "overflow" in [warning["code"] for warning in response["warnings"]]


@pytest.mark.parametrize(
    ("query", "body", "expected_text"),
    [
        ("", {"x": {"a": [1]}}, "b"),
        ("", {"x": [[1, 2, 3]]}, "needs 2"),
        ("", {"x": [[True, 2]]}, "true"),
        ("", {"a": 1, "b": 2}, "'x'"),
        ("", {"x": [[1, 2]], "interval": 0.9}, "?interval="),
        ("", {"x": [[1, 2]], "y": [1]}, "'y'"),
        ("intervall=0.9", {"x": [[1, 2]]}, 'Did you mean "interval"?'),
        ("interval=1", {"x": [[1, 2]]}, "'interval'"),
        ("threshold=0.5", {"x": [[1, 2]]}, "logistic"),
        ("keep=id", {"x": [[1, 2]]}, "id"),
        ("missing_values=1", {"x": [[1, 2]]}, "table files"),
    ],
)
def test_what_cannot_be_scored_is_rejected_by_name(stack, linear_model, query, body, expected_text):
    assert_problem(predict(stack, linear_model, query, json=body), 422, expected_text=expected_text)


def test_an_error_keeps_the_connection_open(stack):
    body = b"1\n" * 500_000

    responses = [stack.http.post("/v1/models/none/predict", content=body) for _ in range(3)]

    assert [response.status_code for response in responses] == [404] * 3
    assert len({id(response.extensions["network_stream"]) for response in responses}) == 1


def test_evaluate_takes_inline_rows_a_dataset_or_a_file(stack, linear_model):
    url, csv = f"/v1/models/{linear_model['id']}/evaluate", "b,truth,a\n1,14,1\n2,18,1\n"
    dataset = stack.http.post("/v1/datasets", content=csv).json()["id"]

    responses = [
        stack.http.post(url, json={"x": [[1, 1], [1, 2]], "y": [14, 18]}).json(),
        stack.http.post(url, json={"dataset": dataset, "target": "truth"}).json(),
        stack.http.post(url, params={"target": "truth"}, content=csv).json(),
    ]

    assert responses[0]["metrics"]["rmse"] == pytest.approx(3, abs=0.01)
    assert responses[0] == responses[1] == responses[2]
    assert_problem(stack.http.post(url, json={"x": [[1, 1]], "dataset": dataset}), 422)
    assert_problem(stack.http.post(url, json={"x": [[1, 1], [1, 2]]}), 422, expected_text="'y'")


def test_evaluate_reads_its_training_file_as_the_fit_did(stack):
    lines = ["shop,a,y", "north,1,2000", "south,2,5000", "shop,a,y", ",,", "north,4,7000"]
    csv = "\n".join([*lines, "south,3,9000", "Total,10,23000"])
    fit = "/v1/jobs/file?kind=linear&target=y&lambda=1"
    model = stack.http.post(fit, content=csv, headers={"Prefer": "wait=30"}).json()["model"]
    url = f"/v1/models/{model['id']}/evaluate"

    response = stack.http.post(url, content=csv).json()

    assert response["metrics"] == pytest.approx(model["metrics"]["train"])
    skipped = [warning["code"] for warning in response["warnings"]]
    assert skipped == ["empty_rows", "repeated_header", "total_skipped"]
    assert_problem(
        stack.http.post(url, content="shop;a;y\nnorth;1;2.000\n"), 422, expected_text="2.000"
    )


@pytest.mark.parametrize("header", ["X-Request-Id: grüß", "Cookie: a=é", "Accept: 漢"])
def test_a_header_outside_ascii_is_accepted(stack, linear_model, header):
    body = b'{"x": [[1, 2]]}'
    payload = (
        f"POST /v1/models/{linear_model['id']}/predict",
        f"Content-Length: {len(body)}",
        header,
    )

    assert read_status(start_request(stack, *payload, body=body)) == 200
    assert read_status(start_request(stack, "GET /", header)) == 200


def test_an_unknown_name_outside_ascii_is_quoted_as_it_was_sent(stack):
    assert_problem(
        stack.http.post("/v1/models/é漢/predict", json={"x": [1]}), 404, expected_text="'é漢'"
    )


RECORDS = '{"a": 1, "b": 2, "y": 21}\n{"a": 2, "b": 1, "y": 12}\n'


@pytest.mark.parametrize(
    "body",
    [
        RECORDS,
        RECORDS.replace("\n", "\r\n\r\n"),
        f"// exported\n{RECORDS}",
        f"```json\n{RECORDS}```\n",
        "```csv\na,b,y\n1,2,21\n2,1,12\n```\n",
    ],
)
def test_json_lines_and_code_blocks_are_read_without_a_content_type(stack, linear_model, body):
    url = f"/v1/models/{linear_model['id']}"

    predictions = stack.http.post(f"{url}/predict", content=body).json()["predictions"]

    assert predictions == pytest.approx([21, 12], abs=0.01)
    assert stack.http.post(f"{url}/evaluate", content=body).json()["rows"] == 2
    assert stack.http.post("/v1/datasets", content=body).json()["rows"] == 2


def test_a_nul_character_is_located(stack, linear_model):
    response = stack.http.post(f"/v1/models/{linear_model['id']}/predict", content="a,b\n1,2\0\n")

    assert_problem(response, 422, "unreadable_file", "line 2 has a NUL")


def test_only_the_needed_parquet_columns_count_against_the_limits(new_stack, model_export):
    stack = new_stack({"REGFIT_MAX_CELLS": "100"})
    stack.start_redis()
    stack.start_api()
    url = f"/v1/models/{import_model(stack, model_export)['id']}/predict?keep=id"
    frame = pl.DataFrame({name: [1] * 30 for name in ("c", "B", "d", "a", "id", "e")})
    frame.write_parquet(out := io.BytesIO())

    response = stack.http.post(url, content=out.getvalue()).json()

    assert response["predictions"] == pytest.approx([11] * 30, abs=0.01)
    assert response["keep"] == {"id": [1] * 30}
