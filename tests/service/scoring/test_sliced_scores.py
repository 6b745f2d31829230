"""A streamed response has the content of the buffered one."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from regfit_core.limits import Limits
from regfit_core.model.serialization import import_model
from regfit_service.scoring.service import ScoringService
from regfit_service.scoring.sliced_scores import SlicedScores
from tests.service.http_helpers import fit_model

SERVICE = ScoringService(Limits())
# The first slice has no prediction, and the second has no missing or unusual value.
A = [None, None, None, 1, 2, 3, 1e308, 99, 2, 3]
X = {"a": A, "b": ["u", "v"] * 4 + ["new", "u"], "id": [1, 2, 3, 4, 5, 6, 7, 8.5, None, "=z"]}
TARGETS = {
    "linear": [1, 4, 9, 17, 25, 35] * 2,
    "text": ["p", "q"] * 3 + ["q", "q", "p"] * 2,
    "boolean": [True, False, False] * 4,
    "three classes": [7, 8, 9] * 4,
}


@pytest.fixture(scope="module", params=TARGETS)
def model(request, stack):
    options = {"kind": "logistic", "lambda_": 1}
    if request.param == "linear":
        options = {"kind": "linear", "lambda_": 0}
    x = {"a": [1, 2, 3, 4, 5, 6] * 2, "b": ["u"] * 6 + ["v"] * 6}
    fitted = fit_model(stack, x=x, y=TARGETS[request.param], degree=2, missing="drop", **options)
    return import_model(stack.http.get(f"/v1/models/{fitted['id']}/export").content, Limits())


def encode_both_ways(request):
    sliced = SlicedScores(request.model, request.table, None, request.interval, 3)
    headers, chunks = request.stream(sliced)
    expected_headers, expected = request.encode(SERVICE.score_request(request))
    assert headers == expected_headers
    return b"".join(chunks), expected


@pytest.mark.parametrize("accept", [None, "text/csv", "application/vnd.apache.arrow.stream"])
def test_predict(model, accept):
    options = {"keep": ("id",), "interval": None if model.classes else 0.9}
    request = SERVICE.decode_json(model, json.dumps({"x": X}).encode(), options, accept)

    actual, expected = encode_both_ways(request)

    if accept and "arrow" in accept:
        assert_frame_equal(pl.read_ipc_stream(actual), pl.read_ipc_stream(expected))
    else:
        assert actual == expected
    assert accept or b"overflow" in actual


@pytest.mark.parametrize("binary_outputs", [(), ("predictions",), ("predictions", "probabilities")])
def test_infer(model, binary_outputs):
    names = ["predictions", *(["probabilities"] if model.classes else [])]
    body = {
        "inputs": [
            {"name": name, "shape": np.shape(A), "datatype": datatype, "data": X[name]}
            for name, datatype in (("a", "FP64"), ("b", "BYTES"))
        ],
        "outputs": [{"name": n, "parameters": {"binary_data": n in binary_outputs}} for n in names],
    }

    actual, expected = encode_both_ways(
        SERVICE.decode_tensors(model, json.dumps(body).encode(), None)
    )

    assert actual == expected
