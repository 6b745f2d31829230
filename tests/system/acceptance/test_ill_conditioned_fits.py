"""Small inputs on which other regression libraries and model servers go wrong, through HTTP."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.fitting import get_warning_codes
from tests.worker.numerics import exact


@pytest.fixture
def fit(stack):
    def model(kind, x, y, lambda_, **options):
        job = stack.fit(kind=kind, x=x, y=y, lambda_=lambda_, **options)
        assert job["status"] == "succeeded", job["error"]
        return job["model"]

    return model


@pytest.fixture
def predict(stack):
    return lambda model, x: stack.http.post(f"/v1/models/{model['id']}/predict", json={"x": x})


def test_timestamps_as_input(fit):
    model = fit("logistic", [1700000000 + 86400 * i for i in range(8)], [0, 0, 1, 0, 1, 0, 1, 1], 1)
    assert_allclose(model["theta"], [-11691.23916, 6.87597639102e-6], rtol=1e-9)
    assert model["cost"] == pytest.approx(0.528098817183, rel=1e-11)


@pytest.mark.parametrize("x", [[1, 2, 3, 4], [1, 2, 2, 3]])
def test_separable_classes_fail_with_advice_and_alone_in_a_list(stack, x):
    job = stack.fit(kind="logistic", x=x, y=[0, 0, 1, 1], lambda_=0)
    assert (job["status"], job["error"]["code"]) == ("failed", "separable")
    assert "λ > 0" in job["error"]["message"]
    failed, kept = stack.fit(kind="logistic", x=x, y=[0, 0, 1, 1], lambda_=[0, 1])["candidates"]
    assert (failed["error"]["code"], failed["model_id"], kept["error"]) == ("separable", None, None)


def test_a_saturated_row_leaves_j_finite(fit):
    model = fit("logistic", [1, 2, 3, 4, 100], [0, 1, 0, 1, 1], 1)
    assert_allclose(model["theta"], [-1.13218815972, 0.452875263887], rtol=1e-10)
    assert model["cost"] == pytest.approx(0.509653374331, rel=1e-11)


def test_rows_on_which_full_newton_steps_diverge(fit):
    model = fit("logistic", [[2, 5], [100, -100], [-5, 5], [1, -100], [-20, 0]], [1, 1, 0, 0, 0], 1)
    assert_allclose(model["theta"], [0.553512894047, 0.650193913673, 0.0834108438187], rtol=1e-10)


def test_a_cubic_in_years_extrapolates_exactly(fit, predict):
    years = list(range(2000, 2011))
    model = fit("linear", years, [(year - 2005) ** 3 for year in years], 0, degree=3)
    assert predict(model, [2011]).json()["predictions"] == pytest.approx([216], rel=1e-12)


@pytest.mark.parametrize(
    ("x", "y", "theta"),
    [
        ([[1, 1], [2, 2], [3, 3]], [3, 5, 7], [1, 1, 1]),
        ([[1, 1, 1], [2, 4, 8]], [1, 60], [-10, 1, 3, 7]),
    ],
)
def test_singular_problems_give_the_limit_as_lambda_goes_to_zero(fit, x, y, theta):
    model = fit("linear", x, y, 0)
    assert_allclose(model["theta"], theta, rtol=1e-12)
    assert "rank_deficient" in get_warning_codes(model)


def test_a_constant_column_is_named_and_a_tiny_one_is_not_constant(fit):
    model = fit("linear", {"a": [1, 2, 3], "c": [0.1, 0.1, 0.1]}, [3, 5, 7], 1)
    assert_allclose(model["theta"], [7 / 3, 4 / 3, 0], rtol=1e-12)
    assert get_warning_codes(model) == ["constant_column"]
    assert '"c"' in model["warnings"][0]["message"]
    tiny = fit("linear", [1e-12, 2e-12, 3e-12], [3, 5, 7], 0)
    assert (tiny["theta"], tiny["warnings"]) == (pytest.approx([1, 2e12]), [])


def test_text_labels_come_back_as_text(fit, predict):
    model = fit("logistic", [1, 2, 3, 4, 5, 6], ["no", "no", "yes", "no", "yes", "yes"], 0)
    assert_allclose(model["theta"], [-4.24909655048, 1.21402758585], rtol=1e-10)
    assert predict(model, [6, 1]).json()["predictions"] == ["yes", "no"]


def test_columns_match_by_name_and_a_wrong_shape_is_named(fit, predict):
    model = fit("linear", {"a": [0, 1, 0], "b": [0, 0, 1]}, [0, 1, 10], 0)
    assert predict(model, {"b": 2, "a": 1}).json()["predictions"] == pytest.approx([21])
    for x, named in [({"a": [1]}, '"b"'), ([[1, 2, 3]], "3")]:
        error_response = predict(model, x)
        assert (error_response.status_code, named in error_response.json()["detail"]) == (422, True)


def test_an_unseen_level_gets_the_weighted_mean_and_a_warning(fit, predict):
    model = fit("linear", {"c": ["a", "a", "a", "b"]}, [1, 1, 1, 5], 0)
    response = predict(model, {"c": ["b", "z"]}).json()
    assert response["predictions"] == pytest.approx([5, 2])
    assert all(part in response["warnings"][0]["message"] for part in ('"c"', '"z"', "row 2"))


def test_what_cannot_be_computed_is_null_with_a_reason(fit, predict):
    response = predict(fit("linear", [1, 2, 3, 4], [1, 4, 9, 17], 1, degree=2), [1e200, 2]).json()
    assert [each is None for each in response["predictions"]] == [True, False]
    assert "overflow" in get_warning_codes(response)
    flat = fit("linear", [1, 2, 3], [5, 5, 5], 1)
    assert flat["metrics"]["train"]["r2"] is None
    assert "undefined_metric" in get_warning_codes(flat)


def test_auto_on_six_sorted_rows(fit, predict):
    model = fit("logistic", [1, 2, 3, 11, 12, 13], [0, 0, 0, 1, 1, 1], "auto")
    assert predict(model, [2, 12]).json()["predictions"] == [0, 1]


def test_years_at_degree_eight_under_a_raw_penalty(fit, predict):
    x = np.linspace(2000, 2020, 60)
    y = np.sin((x - 2000) / 4) + np.random.default_rng(0).normal(0, 0.1, 60)
    model = fit("linear", x.tolist(), y.tolist(), 1, degree=8)
    theta, values, _ = exact.solve_ridge(x, y, 8, 1)
    assert_allclose(model["theta"], theta, rtol=1e-6)
    assert_allclose(predict(model, x.tolist()).json()["predictions"], values, rtol=0, atol=1e-9)
