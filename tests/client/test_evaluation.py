"""Weighted evaluation, the promotion gate, and what the client declares about its data."""

import io
import json
import secrets

import pandas as pd
import pytest

from regfit import Model, RegfitWarning
from regfit.errors import InvalidInput, NotFound

WEIGHTED = {"x": [0, 0, 1, 1], "y": [0, 10, 1, 11], "w": [100, 1, 100, 1]}
WEIGHTED_CSV = pd.DataFrame(WEIGHTED).to_csv(index=False).encode()
LINEAR = {"kind": "linear", "lambda_": 0}
WEIGHTED_RMSE = 100 / 101

pytestmark = pytest.mark.filterwarnings("ignore::regfit.RegfitWarning")


@pytest.fixture
def name():
    return f"m{secrets.token_hex(4)}"


def test_evaluate_applies_the_models_weights_by_every_route(stack, client, tmp_path):
    model = client.fit(WEIGHTED, target="y", weights="w", **LINEAR)
    model.save(tmp_path / "model.json")
    path, x, y, w = f"/v1/models/{model.id}/evaluate", *WEIGHTED.values()
    results = [
        stack.http.post(path, content=WEIGHTED_CSV).json(),
        stack.http.post(path, json={"dataset": client.datasets.upload(WEIGHTED)["id"]}).json(),
        stack.http.post(path, json={"x": x, "y": y, "weights": w}).json(),
        stack.http.post(path, json={"x": {"x": x, "v": w}, "y": y, "weights": "v"}).json(),
    ]
    for item in (model, Model.load(tmp_path / "model.json")):
        results += [item.evaluate(WEIGHTED), item.evaluate(x, y, weights=w)]
        results.append(item.evaluate(io.BytesIO(WEIGHTED_CSV)))
    for result in results:
        assert result["metrics"]["rmse"] == pytest.approx(WEIGHTED_RMSE)
        assert result["baseline"] == pytest.approx(model.metrics["baseline"])


def test_evaluate_rejects_absent_or_negative_weights(client):
    model = client.fit(WEIGHTED, target="y", weights="w", **LINEAR)
    unweighted = b"x,y\n0,0\n0,10\n1,1\n1,11\n"
    for data in (io.BytesIO(unweighted), {"x": [0], "y": [0]}):
        with pytest.raises(InvalidInput, match=r'"w".*weights=none'):
            model.evaluate(data)
    result = model.evaluate(io.BytesIO(unweighted), weights="none")
    assert result["metrics"]["rmse"] == pytest.approx(7.0014, abs=1e-4)
    assert model.evaluate(WEIGHTED | {"w": [1, 0, 1, None]})["rows"] == 2
    with pytest.raises(InvalidInput, match="negative"):
        model.evaluate(WEIGHTED | {"w": [1, -1, 1, 1]})


@pytest.mark.parametrize("weighted_version", [1, 2])
def test_promotion_measures_both_versions_with_the_same_weights(client, name, weighted_version):
    for version in (1, 2):
        weights = "w" if version == weighted_version else None
        client.fit(WEIGHTED, target="y", features=["x"], weights=weights, name=name, **LINEAR)
    client.models.promote(f"{name}@1")
    promotion = client.models.promote(name, if_better_on=io.BytesIO(WEIGHTED_CSV))
    assert promotion.promoted == (weighted_version == 2)
    assert sorted([promotion.loss, promotion.previous_loss]) == pytest.approx([WEIGHTED_RMSE, 5])


@pytest.mark.parametrize(
    ("labels", "fields", "difference"),
    [
        ("aabbbb", {"positive": "a"}, 'positive ."a" and "b"'),
        ("aabbcc", {}, "classes"),
        ("aabbbb", {"features": ["x", "z"]}, 'only version 2 needs "z"'),
    ],
)
def test_promotion_rejects_an_incompatible_version(client, name, labels, fields, difference):
    table = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 1, 0, 1, 1], "y": list("aabbbb")}
    shared = {"kind": "logistic", "target": "y", "features": ["x"], "name": name}
    client.fit(table, lambda_=100, **shared)
    client.models.promote(name)
    client.fit(table | {"y": list(labels)}, lambda_=0.1, **shared | fields)
    with pytest.raises(InvalidInput, match=difference):
        client.models.promote(name, if_better_on=table)
    assert client.model(name).version == 1


def test_an_unconverged_export_is_not_published(client, name):
    x, y = [1, 2, 3, 4, 5], [1, 4, 9, 16, 26]
    model = client.fit(x, y, degree=3, solver="gradient_descent", max_iterations=1, **LINEAR)
    exported = client.models.export(model.id)
    with pytest.raises(InvalidInput, match="did not converge"):
        client.models.add(io.BytesIO(exported), name)
    with pytest.raises(NotFound):
        client.model(name)
    assert (
        client.models.add(io.BytesIO(exported))["theta"] == json.loads(exported)["model"]["theta"]
    )


def test_a_pandas_category_of_numbers_is_a_category(client):
    category, y = pd.Categorical([1, 2, 3] * 2), [1, 5, 3] * 2
    frame = pd.DataFrame({"a": category, "y": y})
    models = [
        client.fit(category, y, **LINEAR),
        client.fit(frame[["a"]], y, **LINEAR),
        client.fit(frame, target="y", **LINEAR),
        client.fit(dataset=client.datasets.upload(frame)["id"], target="y", **LINEAR),
    ]
    for model in models:
        assert model.predict([1, 2, 3]) == pytest.approx([1, 5, 3])


def test_the_warnings_of_a_file_with_a_separate_target_reach_the_caller(client):
    def open_file():
        return io.BytesIO(b"town,a\nx,1\ny,2\nx,3\ny,5\nTotal,11\n")

    with pytest.warns(RegfitWarning, match="Total"):
        model = client.fit(open_file(), [2, 4, 6, 10], **LINEAR)
    warnings = model.evaluate(open_file(), [2, 4, 6, 10])["warnings"]
    assert "total_skipped" in [warning["code"] for warning in warnings]


def test_a_charset_in_the_content_type_declares_the_encoding(stack):
    def post(path, text, encoding):
        headers = {"Content-Type": f"text/csv; charset={encoding}", "Prefer": "wait=30"}
        return stack.http.post(path, content=text.encode(encoding), headers=headers).json()

    text = "город,y\nОмск,1\nУфа,5\nОмск,1\nУфа,5\n"
    assert post("/v1/datasets", text, "koi8-r")["columns"][0]["values"] == ["Омск", "Уфа"]
    path = (
        "/v1/models/"
        + post("/v1/jobs/file?kind=linear&target=y&lambda=0", text, "cp1251")["model_id"]
    )
    assert post(f"{path}/predict", "город\nУфа\n", "koi8-r")["predictions"] == pytest.approx([5])
    assert post(f"{path}/evaluate", text, "koi8-r")["metrics"]["rmse"] == pytest.approx(0)


def test_literal_values_resolves_a_sentinel_value_in_a_file_job(stack):
    values = [*range(1, 11), -200, -200, 500, 500]
    content = pd.DataFrame({"a": values, "b": values[::-1], "y": range(14)}).to_csv(index=False)
    path = "/v1/jobs/file?kind=linear&target=y&missing_values=-200"
    assert stack.http.post(path, content=content).json()["code"] == "far_out_value"
    job = stack.http.post(f"{path}&literal_values=500", content=content).json()
    column = stack.wait_for_job(job["id"])["model"]["inputs"][0]
    assert (column["min"], column["max"]) == (1, 500)
