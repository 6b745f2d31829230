"""Results that others published, reproduced through HTTP."""

import json
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose

NIST_SETS = ["Norris", "Pontius", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def count_correct_digits(values, certified):
    pairs = [(Decimal(value), Decimal(text)) for value, text in zip(values, certified, strict=True)]
    errors = [abs(value / exact - 1) for value, exact in pairs if exact]
    return -float(max([*errors, Decimal("1e-15")]).log10())


def load_exercise(reference, kind):
    stem = reference / "ex5" / {"linear": "ex5Lin", "logistic": "ex5Log"}[kind]
    x, y = (np.loadtxt(f"{stem}{part}.dat", delimiter=",").tolist() for part in "xy")
    return {"kind": kind, "x": x, "y": y, "degree": 5 if kind == "linear" else 6}


@pytest.mark.parametrize("lambda_", [0, 1, 10])
@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_the_classic_exercise(stack, reference, kind, lambda_):
    expected = json.loads((reference / "ex5" / "expected.json").read_text())[kind][str(lambda_)]
    model = stack.fit(**load_exercise(reference, kind), lambda_=lambda_)["model"]
    tolerance = 1e-6 if (kind, lambda_) == ("logistic", 0) else 1e-9
    assert_allclose(model["theta"], expected["theta"], rtol=tolerance)
    assert model["norm_theta"] == pytest.approx(expected["norm_theta"], rel=tolerance)
    assert model["converged"]
    if kind == "logistic":
        # The published runs always take 15 steps; regfit stops when J converges.
        history = [f"{cost:.4f}" for cost in model["j_history"]]
        assert (history + history[-1:] * 15)[:15] == expected["published_j_history"]
        assert model["cost"] == pytest.approx(expected["cost"], rel=1e-12)
        assert model["metrics"]["train"]["accuracy"] == expected["rows_right"] / 117


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_cross_validation_shows_that_the_exercise_overfits_at_lambda_zero(stack, reference, kind):
    job = stack.fit(**load_exercise(reference, kind), lambda_=[0, 1, 10])
    unpenalized, moderate, heavy = (each["cv_loss"] for each in job["candidates"])
    assert unpenalized is None or unpenalized > max(moderate, heavy)
    assert all(each["model_id"] for each in job["candidates"])
    assert job["model"]["cv_loss"] == min(moderate, heavy)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_certified_values(stack, reference, name):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    table = (reference / "nist" / certified["file"]).read_bytes()
    dataset = stack.http.post("/v1/datasets", content=table).json()["id"]
    job = stack.fit(
        kind="linear", dataset=dataset, target="y", degree=certified["degree"], lambda_=0
    )
    coefficients = count_correct_digits(job["model"]["theta"], certified["coefficients"])
    errors = count_correct_digits(job["model"]["standard_errors"], certified["standard_errors"])
    print(f"{name}: {coefficients:.1f} digits in θ, {errors:.1f} in its standard errors")
    assert coefficients >= 12
    assert errors >= 8


def test_the_published_poisson_fit_of_insurance_claims(stack, reference):
    table = (reference / "tables" / "Insurance.csv").read_bytes()
    dataset = stack.http.post("/v1/datasets", content=table).json()["id"]
    options = {"target": "Claims", "exposure": "Holders", "categorical": ["District"]}
    model = stack.fit(kind="poisson", dataset=dataset, lambda_=0, **options)["model"]
    districts = [model["terms"].index(f"District={level}") for level in (2, 3, 4)]
    assert_allclose(np.take(model["theta"], districts), [0.025868, 0.038524, 0.234205], atol=5e-7)
    errors = np.take(model["standard_errors"], districts)
    assert_allclose(errors, [0.04302, 0.05051, 0.06167], atol=5e-6)
    assert model["metrics"]["train"]["deviance"] * 64 == pytest.approx(51.42003, abs=5e-6)
    assert model["rows"] - len(model["terms"]) == 54

    job = stack.fit(kind="poisson", dataset=dataset, l1_ratio=[0, 1], **options)
    assert [each["l1_ratio"] for each in job["candidates"]] == [0, 1]
    assert job["model"]["cv_loss"] == min(each["cv_loss"] for each in job["candidates"])
