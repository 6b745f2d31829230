"""The accelerator's responses equal the Flask views', on a server that lacks the package."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import regfit_service
from tests.service.http_helpers import API_KEY, SCORE_KEY, fit_model, import_model
from tests.support.stack import Stack, find_free_port

ROW = {"x": [[1, 2]]}
TENSOR = {"name": "x", "shape": [1, 2], "datatype": "FP64"}
INFER = {"inputs": [TENSOR | {"data": [1, 2]}]}
BINARY_HEAD = json.dumps(
    {
        "inputs": [TENSOR | {"parameters": {"binary_data_size": 16}}],
        "parameters": {"binary_data_output": True},
    }
).encode()
BINARY = BINARY_HEAD + np.array([0.5, 0.25]).tobytes()
JSON_LENGTH = "Inference-Header-Content-Length"
ARROW = "application/vnd.apache.arrow.stream"


def generate_rows(row_count):
    return {"x": np.random.default_rng(0).uniform(-0.9, 0.9, (row_count, 2)).tolist()}


def write_arrow(row_count, compression="uncompressed"):
    frame = pl.DataFrame(np.full((row_count, 2), 0.25), ["x1", "x2"])
    return frame.write_ipc_stream(None, compression=compression).getvalue()


ACCELERATED = {
    "row": ("/v1/models/linear/predict", ROW, {}),
    "version": ("/v1/models/linear@1/predict", ROW, {}),
    "score key": ("/v1/models/linear/predict", ROW, {"Authorization": f"Bearer {SCORE_KEY}"}),
    "batch": ("/v1/models/binary/predict", generate_rows(10_000), {}),
    "threshold": ("/v1/models/binary/predict?threshold=0.1", generate_rows(5), {}),
    "warnings": ("/v1/models/multiclass/predict", {"x": [[None, "pink"]]}, {}),
    "keep": ("/v1/models/linear/predict?keep=id", {"x": [{"a": 1, "b": 2, "id": "07"}]}, {}),
    "many terms": ("/v1/models/wide/predict", generate_rows(5), {}),
    "infer": ("/v2/models/binary/infer", INFER, {}),
    "infer version": ("/v2/models/linear/versions/1/infer", INFER | {"id": "r1"}, {}),
    "binary tensors": ("/v2/models/binary/infer", BINARY, {JSON_LENGTH: str(len(BINARY_HEAD))}),
    "CSV response": ("/v1/models/binary/predict", ROW, {"Accept": "text/csv"}),
    "Arrow": ("/v1/models/binary/predict", write_arrow(10_000), {"Content-Type": ARROW}),
    "Arrow response": ("/v1/models/binary/predict", ROW, {"Accept": ARROW}),
}
DELEGATED = {
    "large body": ("/v1/models/binary/predict", generate_rows(20_000), {}, 200),
    "rows times terms": ("/v1/models/wide/predict", generate_rows(10_000), {}, 200),
    "long text": ("/v1/models/multiclass/predict", {"x": [[1, "red"]] * 5_000}, {}, 200),
    "interval": ("/v1/models/linear/predict?interval=0.9", ROW, {}, 200),
    "CSV": ("/v1/models/linear/predict", b"a,b\n1,2\n", {}, 200),
    "gzip": ("/v1/models/linear/predict", gzip.compress(b"a,b\n1,2\n"), {}, 200),
    "truncated Arrow": (
        "/v1/models/binary/predict",
        write_arrow(9)[:-30],
        {"Content-Type": ARROW},
        422,
    ),
    "expanding Arrow": (
        "/v1/models/binary/predict",
        write_arrow(260_000, "zstd"),
        {"Content-Type": ARROW},
        200,
    ),
    "Content-Encoding": ("/v1/models/linear/predict", ROW, {"Content-Encoding": "gzip"}, 400),
    "invalid JSON": ("/v1/models/linear/predict", b'{"x": ', {}, 400),
    "invalid length": ("/v2/models/linear/infer", BINARY, {JSON_LENGTH: "x"}, 400),
    "wrong key": ("/v1/models/linear/predict", ROW, {"Authorization": "Bearer wrong"}, 401),
    "unknown model": ("/v1/models/absent/predict", ROW, {}, 404),
    "unknown version": ("/v2/models/linear/versions/9/infer", INFER, {}, 404),
    "unknown option": ("/v1/models/linear/predict?treshold=1", ROW, {}, 422),
    "reading option": ("/v1/models/linear/predict?header=true", ROW, {}, 422),
    "wrong width": ("/v1/models/linear/predict", {"x": [[1, 2, 3]]}, {}, 422),
    "scoring error": ("/v1/models/linear/predict?threshold=0.5", ROW, {}, 422),
    "encoding error": ("/v2/models/linear/infer", INFER | {"outputs": [{"name": "y"}]}, {}, 422),
}


@pytest.fixture(scope="module")
def compare_servers(tmp_path_factory, stack, linear_model, binary_model, multiclass_model):
    """A function that sends a request to both servers, and asserts that the responses are equal."""
    directory = tmp_path_factory.mktemp("accelerator")
    shutil.copytree(
        Path(regfit_service.__file__).parent,
        directory / "source" / "regfit_service",
        ignore=shutil.ignore_patterns("fastpath"),
    )
    env = {"REGFIT_API_KEY": API_KEY, "REGFIT_SCORE_KEY": SCORE_KEY, "REGFIT_LOG_LEVEL": "debug"}
    models = {"linear": linear_model, "binary": binary_model, "multiclass": multiclass_model}
    models["wide"] = fit_model(
        stack, kind="linear", **generate_rows(300), y=list(range(300)), degree=14, lambda_=1
    )
    with Stack(directory / "stack", env) as servers:
        servers.start_redis()
        port = find_free_port()
        plain = servers.start_api(
            {"REGFIT_PORT": str(port), "PYTHONPATH": str(directory / "source")}
        )
        full = servers.start_api()
        for name, model in models.items():
            import_model(servers, stack.http.get(f"/v1/models/{model['id']}/export").content, name)
            servers.http.get(f"/v1/models/{name}").raise_for_status()

        def compare(path, body, headers):
            """Returns the status, and whether the accelerator sent the response."""
            content = body if isinstance(body, bytes) else json.dumps(body)
            headers = headers | {"X-Request-Id": "same"}
            actual, expected = (
                servers.http.post(url + path, content=content, headers=headers)
                for url in (servers.url, f"http://127.0.0.1:{port}")
            )
            del actual.headers["Date"], expected.headers["Date"]
            assert actual.status_code == expected.status_code
            assert (actual.headers, actual.content) == (expected.headers, expected.content)
            assert "accelerated" not in servers.read_log(plain)
            return actual.status_code, "accelerated" in servers.read_log(full).splitlines()[-1]

        yield compare


@pytest.mark.parametrize("case", ACCELERATED)
def test_a_small_request_is_accelerated_and_gets_the_views_response(compare_servers, case):
    assert compare_servers(*ACCELERATED[case]) == (200, True)


@pytest.mark.parametrize("case", DELEGATED)
def test_a_slow_or_invalid_request_gets_the_views_response(compare_servers, case):
    *request, status = DELEGATED[case]

    assert compare_servers(*request) == (status, False)
