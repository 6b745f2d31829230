import json

import pytest

from tests.service.http_helpers import assert_problem, read_status, start_request
from tests.support.waiting import wait_until

CSV = b"size,price\n1,3\n2,5\n3,\n4,9\n"
LARGE_CSV = b"a,b\n" + b"1.25,2.125\n3.5,4.0625\n" * 110_000


@pytest.mark.parametrize(
    "payload",
    [
        {"content": CSV},
        {"content": CSV, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": CSV, "headers": {"Content-Type": "application/json"}},
        {"files": {"file": ("prices.csv", CSV)}},
    ],
    ids=["raw", "curl", "mislabelled", "multipart"],
)
def test_a_file_is_taken_raw_or_as_multipart(authenticated_stack, payload):
    response = authenticated_stack.http.post("/v1/datasets", **payload)

    assert response.status_code == 201
    dataset = response.json()
    assert dataset["rows"] == 4
    assert [(c["name"], c["missing"]) for c in dataset["columns"]] == [("size", 0), ("price", 1)]
    assert dataset["name"] == ("prices.csv" if "files" in payload else None)
    assert authenticated_stack.http.get(response.headers["Location"]).json() == dataset


@pytest.mark.parametrize("payload", [{"content": LARGE_CSV}, {"files": {"f": LARGE_CSV}}])
def test_a_file_too_large_for_one_chunk_arrives_whole(authenticated_stack, payload):
    assert authenticated_stack.http.post("/v1/datasets", **payload).json()["rows"] == 220_000


def test_options_determine_how_a_file_is_read(authenticated_stack):
    query = "header=false&missing_values=7&missing_values=gone"
    dataset = authenticated_stack.http.post(
        f"/v1/datasets?{query}", content="1,7\n2,gone\n3,4\n"
    ).json()

    assert [(c["name"], c["missing"]) for c in dataset["columns"]] == [("x1", 0), ("x2", 2)]
    assert_problem(
        authenticated_stack.http.post("/v1/datasets?seperator=;"), 422, expected_text='"separator"'
    )


def test_a_dataset_is_listed_until_it_is_deleted(authenticated_stack):
    kept = authenticated_stack.http.post("/v1/datasets", content=CSV).json()["id"]
    authenticated_stack.http.post("/v1/datasets?temporary=true", content=CSV)

    assert authenticated_stack.http.get("/v1/datasets").json()["items"][0]["id"] == kept
    assert authenticated_stack.http.delete(f"/v1/datasets/{kept}").status_code == 204
    assert kept not in authenticated_stack.http.get("/v1/datasets").text


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (["Content-Length: 500"], CSV),
        (["Transfer-Encoding: chunked"], b"%x\r\n%b\r\n" % (len(CSV), CSV)),
        (
            ["Transfer-Encoding: chunked", "Content-Type: multipart/form-data; boundary=b"],
            b'50\r\n--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
            + CSV[:17],
        ),
    ],
    ids=["raw", "chunked", "multipart"],
)
def test_an_upload_that_is_truncated_stores_nothing(authenticated_stack, name, headers, body):
    before = authenticated_stack.http.get("/v1/datasets").json()

    with start_request(
        authenticated_stack, "POST /v1/datasets", f"X-Request-Id: {name}", *headers, body=body
    ):
        authenticated_stack.http.get("/healthz")

    lines = wait_until(
        lambda: [
            x
            for x in authenticated_stack.read_log(authenticated_stack.api).splitlines()
            if name in x
        ],
        10,
    )
    assert json.loads(lines[0])["status"] == 400
    assert authenticated_stack.http.get("/v1/datasets").json() == before


def test_a_fit_may_name_columns_in_another_letter_case_unless_that_is_ambiguous(stack):
    csv = b"Size,kind,KIND,Price\n1,1,2,3\n2,0,1,5\n4,1,7,9\n"
    dataset = stack.http.post("/v1/datasets", content=csv).json()["id"]
    request = {"kind": "linear", "dataset": dataset, "target": "price"}

    model = stack.fit(**request, features=["size"])["model"]

    assert (model["target"], model["terms"]) == ("Price", ["1", "Size"])
    ambiguous = stack.http.post("/v1/jobs", json=request | {"features": ["Kind"]})
    assert_problem(ambiguous, 422, "unknown_column", expected_text='"Kind"')


def test_a_query_may_be_unescaped_as_curl_sends_it(authenticated_stack):
    payload = ("POST /v1/datasets?name=销售%20ß", f"Content-Length: {len(CSV)}")

    assert read_status(start_request(authenticated_stack, *payload, body=CSV)) == 201
    assert authenticated_stack.http.get("/v1/datasets").json()["items"][0]["name"] == "销售 ß"


def test_an_upload_may_come_in_chunks(authenticated_stack):
    response = authenticated_stack.http.post("/v1/datasets", content=iter([CSV[:7], CSV[7:]]))

    assert response.request.headers["Transfer-Encoding"] == "chunked"
    assert (
        response.json()["columns"]
        == authenticated_stack.http.post("/v1/datasets", content=CSV).json()["columns"]
    )


def test_a_file_that_curl_d_has_flattened_is_rejected_with_a_hint(authenticated_stack):
    form = {"Content-Type": "application/x-www-form-urlencoded"}

    response = authenticated_stack.http.post(
        "/v1/datasets", content=CSV.replace(b"\n", b""), headers=form
    )

    assert_problem(response, 422, expected_text="--data-binary")
    assert authenticated_stack.http.post(
        "/v1/datasets", content='[{"a": 1}, {"a": 2}]', headers=form
    ).is_success


def test_multipart_must_be_one_file(authenticated_stack):
    for payload in (
        {"files": {"a": CSV, "b": CSV}},
        {"files": {"a": CSV}, "data": {"decimal": ","}},
    ):
        assert_problem(
            authenticated_stack.http.post("/v1/datasets", **payload), 422, "invalid_multipart"
        )


@pytest.mark.parametrize(
    ("path", "length"),
    [("/v1/datasets", 3_000_001), ("/v1/jobs", 100_001), ("/v1/models", 100_001)],
)
def test_a_body_over_its_limit_is_rejected_before_it_is_sent(authenticated_stack, path, length):
    assert (
        read_status(start_request(authenticated_stack, f"POST {path}", f"Content-Length: {length}"))
        == 413
    )


def test_a_chunked_body_is_held_to_the_same_limits(authenticated_stack):
    padded = iter([b'{"kind": "linear"', b" " * 100_000, b"}"])
    assert_problem(
        authenticated_stack.http.post("/v1/jobs", content=padded),
        413,
        expected_text="REGFIT_MAX_JSON_BYTES",
    )

    head = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    response = authenticated_stack.http.post(
        "/v1/datasets",
        content=iter([head, b"1\n" * 1_500_000, b"\r\n--b--\r\n"]),
        headers={"Content-Type": "multipart/form-data; boundary=b"},
    )
    assert_problem(response, 413, expected_text="REGFIT_MAX_UPLOAD_BYTES")


def test_an_upload_larger_than_the_free_disk_is_refused_before_it_is_spooled(new_stack):
    stack = new_stack({"REGFIT_MAX_UPLOAD_BYTES": str(2**60)})
    stack.start_redis()
    stack.start_api()

    upload = start_request(
        stack, "POST /v1/datasets", f"Content-Length: {2**59}", body=b"1\n" * 2**20
    )

    assert read_status(upload) == 507


@pytest.mark.parametrize("url", ["/v1/datasets", "/v1/models"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_an_idempotency_key_must_be_ascii(stack, model_export, url, encoding):
    content = model_export if url == "/v1/models" else b"x,y\n1,2\n"
    headers = {b"Idempotency-Key": "größe-1".encode(encoding)}

    assert_problem(stack.http.post(url, content=content, headers=headers), 400)
