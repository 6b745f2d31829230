"""Scoring and evaluation in slices agree with one pass, for each family."""

import json

import numpy as np
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.model import sliced_evaluation
from regfit_core.model.evaluation import EvaluationColumns, evaluate_model
from regfit_core.model.serialization import import_model
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.service.http_helpers import fit_model
from tests.service.scoring.test_sliced_scores import SERVICE, encode_both_ways

A = [index % 20 for index in range(60)]
X = {"a": A, "years": [1, 2, 3] * 20, "shift": [0, 0.5] * 30}
COUNTS = [value // 3 + index % 2 for index, value in enumerate(A)]


def load_model(stack, **body):
    model_id = fit_model(stack, lambda_=1, **body)["id"]
    return import_model(stack.http.get(f"/v1/models/{model_id}/export").content, Limits())


def decode_rows(model, x):
    return SERVICE.decode_json(model, json.dumps({"x": x}).encode(), {"keep": ("a",)}, None)


def test_a_log_link_with_exposure_and_offset(stack):
    model = load_model(stack, kind="poisson", x=X, y=COUNTS, exposure="years", offset="shift")
    x = {"a": [1] * 6, "years": [1] * 6, "shift": [0, 0, 0, 0, 800, 0]}

    actual, expected = encode_both_ways(decode_rows(model, x))

    assert actual == expected
    assert b"too large to score in row 5" in actual
    assert len(set(encode_both_ways(decode_rows(model, x | {"years": [1] * 5 + [None]})))) == 1
    with pytest.raises(InvalidInput, match="row 6"):
        encode_both_ways(decode_rows(model, x | {"years": [1] * 5 + [0]}))


def test_a_spline_model(stack):
    model = load_model(stack, kind="linear", x={"a": A}, y=COUNTS, basis="spline")

    actual, expected = encode_both_ways(decode_rows(model, {"a": [1, 2, 3, None, 1e308, -5, 7]}))

    assert actual == expected


@pytest.mark.parametrize("weights", [None, [0, 1, 2.5] * 20])
def test_evaluation_of_many_classes(stack, monkeypatch, weights):
    y = [f"c{count % 4}" for count in COUNTS]
    model = load_model(stack, kind="logistic", x={"a": A}, y=y, missing="drop")
    formats = EvaluationColumns.from_model(model).apply_options(None, weights).formats
    x = {"a": [None] * 8 + A[8:]}
    table = read_scoring_json(x, formats, y=[*y[:-1], None], weights=weights)
    expected = evaluate_model(model, table)
    monkeypatch.setattr(sliced_evaluation, "MAX_SLICE_SCORES", 28)

    actual = evaluate_model(model, table)

    for name, value in expected.pop("metrics").items():
        np.testing.assert_allclose(actual["metrics"][name], value, 1e-12, err_msg=name)
    assert actual == expected | {"metrics": actual["metrics"]}
