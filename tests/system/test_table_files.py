"""Real tables, uploaded, fitted and scored through the API."""

import numpy as np
import pytest

from tests.support.file_variants import FORMS, make_rows

TABLES = {
    "binary.csv": ("logistic", "admit", 400),
    "Auto.csv": ("linear", "mpg", 397),
    "Default.xlsx": ("logistic", "default", 10_000),
    "winequality-red.csv": ("logistic", "quality", 1_599),
    "breastcancer_data.csv": ("logistic", "diagnosis", 569),
    "GLB.Ts+dSST.csv": ("linear", "J-D", 137),
    "penguins.csv": ("logistic", "species", 344),
}
LEFT_OUT = {"Auto.csv": "name", "Default.xlsx": "x1", "breastcancer_data.csv": "id"}


def upload_file(stack, content):
    response = stack.http.post("/v1/datasets", content=content)
    assert response.status_code == 201, response.text
    return response.json()


def fit_dataset(stack, content, **fields):
    job = stack.fit(dataset=upload_file(stack, content)["id"], **fields)
    assert job["status"] == "succeeded", job["error"]
    return job["model"]


def predict_file(stack, model, **request):
    response = stack.http.post(f"/v1/models/{model['id']}/predict", **request)
    assert response.status_code == 200, response.text
    return response.json()


def get_warning_codes(document):
    return " ".join(warning["message"] for warning in document["warnings"])


@pytest.mark.parametrize("name", TABLES)
def test_a_published_table_fits_with_only_kind_and_target_and_scores_itself(stack, reference, name):
    kind, target, rows = TABLES[name]
    content = (reference / "tables" / name).read_bytes()
    model = fit_dataset(stack, content, kind=kind, target=target)
    assert (model["rows"], model["converged"]) == (rows, True)
    loss = "rmse" if kind == "linear" else "log_loss"
    assert model["metrics"]["cv"][loss] < model["metrics"]["baseline"][loss]
    if name in LEFT_OUT:
        assert f'"{LEFT_OUT[name]}" is left out' in get_warning_codes(model)
    predictions = predict_file(stack, model, content=content)["predictions"]
    assert len(predictions) == upload_file(stack, content)["rows"]


def test_the_air_quality_table_first_asks_about_its_code_for_missing(stack, reference):
    content = (reference / "tables" / "AirQualityUCI.csv").read_bytes()
    dataset = upload_file(stack, content)
    assert dataset["rows"] == 9_357
    request = {"kind": "linear", "target": "C6H6(GT)"}
    raised = stack.http.post("/v1/jobs", json=request | {"dataset": dataset["id"]})
    assert raised.status_code == 422
    assert '"missing_values": [-200]' in raised.json()["detail"]
    model = fit_dataset(stack, content, **request, missing_values=[-200])
    assert model["rows"] == 9_357 - 366
    for count in ("366 rows", "114 empty rows", "2 empty columns"):
        assert count in get_warning_codes(model)


@pytest.mark.parametrize(
    ("name", "fields", "published", "decimals"),
    [
        (
            "binary.csv",
            {"categorical": ["rank"]},
            {"1": -3.989979, "gre": 0.002264, "gpa": 0.804038}
            | {"rank=2": -0.675443, "rank=3": -1.340204, "rank=4": -1.551464},
            6,
        ),
        (
            "Auto.csv",
            {"features": ["horsepower"], "degree": 2, "missing": "drop"},
            {"1": 56.900099702, "horsepower": -0.466189630, "horsepower^2": 0.001230536},
            9,
        ),
        (
            "Default.xlsx",
            {},
            {"1": -10.869045, "balance": 0.005737, "income": 0.000003, "student=Yes": -0.646776},
            6,
        ),
    ],
)
def test_a_published_fit_is_reproduced(stack, reference, name, fields, published, decimals):
    kind, target, _ = TABLES[name]
    content = (reference / "tables" / name).read_bytes()
    model = fit_dataset(stack, content, kind=kind, target=target, **fields, **{"lambda": 0})
    theta = dict(zip(model["terms"], model["theta"], strict=True))
    assert theta == pytest.approx(published, abs=0.5 * 10.0**-decimals, rel=0)


def test_a_messy_file_gives_the_same_theta_and_scores_as_a_clean_one(stack):
    rows = make_rows(40)
    request = {"kind": "linear", "target": "y", "lambda": 1}
    clean = fit_dataset(stack, FORMS["clean"](rows), **request)
    scores = predict_file(stack, clean, content=FORMS["clean"](rows))["predictions"]
    messy = ("thousands points", "aligned", "title", "day first", "letter case", "UTF-16")
    for form in (*messy, "Windows", "gzip", "xlsx", "Parquet", "Arrow stream", "JSON records"):
        content = FORMS[form](rows)
        model = fit_dataset(stack, content, **request)
        assert (model["terms"], model["theta"]) == (clean["terms"], clean["theta"]), form
        assert predict_file(stack, model, content=content)["predictions"] == scores, form


def test_a_model_carries_its_preparation_to_the_next_file(stack):
    training = b"day;a;land;y\n" + b"".join(
        f"{day}/01/2024;{day * day},5;{'+-'[day % 2]};{day * day + day}\n".encode()
        for day in range(1, 21)
    )
    model = fit_dataset(
        stack, training, kind="linear", target="y", missing_values=[-1], **{"lambda": 0}
    )
    scored = predict_file(
        stack, model, content=b"land;a;day\n-;1.000;01/02/2024\n+;-1;01/02/2024\n"
    )
    mean_a = np.mean(np.arange(1, 21) ** 2)
    assert scored["predictions"] == pytest.approx([999.5 + 32, mean_a + 32])
    assert [w["code"] for w in scored["warnings"]].count("imputed") == 1
    assert "land" not in get_warning_codes(scored)
