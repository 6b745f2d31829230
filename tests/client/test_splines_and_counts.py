"""Spline models and log-link kinds, through the client and the command line."""

import io
import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from regfit import Model
from regfit.errors import InvalidInput

GENERATOR = np.random.default_rng(0)
AGE, BMI, YEARS = GENERATOR.uniform([[20], [18], [0.2]], [[70], [40], [2]], (3, 300)).round(2)
IS_SMOKER = GENERATOR.random(300) < 0.4
INPUTS = pd.DataFrame({"age": AGE, "bmi": BMI, "smoker": np.where(IS_SMOKER, "daily", "never")})
COSTS = INPUTS.assign(cost=5 * np.tanh(AGE - 45) + IS_SMOKER * BMI / 2 + GENERATOR.normal(size=300))
CLAIMS = INPUTS.assign(years=YEARS, claims=GENERATOR.poisson(YEARS * np.exp(AGE / 50 + IS_SMOKER)))


@pytest.fixture
def name():
    return f"model-{uuid.uuid4().hex[:8]}"


def assert_scorers_agree(model, rows, stack, tmp_path):
    """The server, an exported file and /v2."""
    expected = model.predict(rows)
    model.save(tmp_path / "model.json")
    assert_allclose(Model.load(tmp_path / "model.json").predict(rows), expected)
    tensors = [
        {
            "name": column,
            "shape": [len(rows)],
            "datatype": "BYTES" if column == "smoker" else "FP64",
            "data": rows[column].tolist(),
        }
        for column in rows
    ]
    response = stack.http.post(f"/v2/models/{model.name}/infer", json={"inputs": tensors})
    assert_allclose(response.raise_for_status().json()["outputs"][0]["data"], expected)


def test_a_spline_model_is_fitted_shown_plotted_and_scored(regfit, client, stack, tmp_path, name):
    COSTS.to_csv("costs.csv", index=False)
    options = "--basis auto --interactions bmi:smoker --monotone age:increasing --folds 2"
    regfit(*f"fit costs.csv --kind linear --target cost --name {name} {options}".split())

    shown = regfit("models", "show", name).stdout
    assert all(text in shown for text in ("spline", "2-fold cross-validation", "bmi*smoker"))
    assert "degree 1" not in shown
    assert "age[" not in shown
    regfit("models", "plot", name, "--input", "bmi", "--input", "smoker", "-o", "pair.svg")
    assert "Interaction of bmi × smoker" in (tmp_path / "pair.svg").read_text()

    model = client.model(name)
    assert (model.basis, model.interactions) == ("spline", [["bmi", "smoker"]])
    assert b"Effect of age" in model.plot(input="age", format="svg").content
    assert_scorers_agree(model, INPUTS[:5], stack, tmp_path)


def test_a_poisson_model_is_fitted_scored_and_promoted(regfit, client, stack, tmp_path, name):
    CLAIMS.to_csv("claims.csv", index=False)
    command = f"fit claims.csv --kind poisson --target claims --exposure years --name {name}"
    regfit(*command.split(), "--lambda", "1e9")
    regfit("models", "promote", name)
    shown = regfit(*command.split(), "--lambda", "1").stdout
    assert all(text in shown for text in ("D²", "Gini", "exposure: years", "dispersion", "relativ"))
    promoted = regfit("models", "promote", name, "--if-better-on", "claims.csv").stdout
    assert "is now version 2. Its deviance" in promoted

    model = client.model(name)
    assert model.exposure == "years"
    ratio = model.relativities["smoker=daily"] / model.relativities["smoker=never"]
    assert ratio == pytest.approx(np.e, rel=0.15)
    assert_scorers_agree(model, CLAIMS.drop(columns="claims")[:5], stack, tmp_path)


@pytest.mark.parametrize("change", [{"power": 1.2}, {"exposure": "years"}, {"offset": "years"}])
def test_promotion_rejects_another_power_exposure_or_offset(client, name, change):
    options = {"kind": "tweedie", "target": "claims", "features": ["age"], "lambda_": 1}
    client.fit(CLAIMS, name=name, **options)
    client.models.promote(name)
    client.fit(CLAIMS, name=name, **options, **change)
    with pytest.raises(InvalidInput, match=f"differ in {next(iter(change))}"):
        client.models.promote(name, if_better_on=io.BytesIO(CLAIMS.to_csv().encode()))
