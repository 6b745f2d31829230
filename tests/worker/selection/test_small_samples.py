import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.fitting import fit_document, fit_model, get_warning_codes, score_rows


def make_thermistor_curve(row_count, beta, maximum):
    celsius = np.linspace(0, maximum, row_count)
    resistance = np.exp(beta * (1 / (celsius + 273.15) - 1 / 298.15))
    return np.round(4095 * resistance / (1 + resistance)), celsius


@pytest.mark.parametrize("degree", [3, "auto"])
@pytest.mark.parametrize("weights", [None, [1, 2, 1, 2, 1], [1000] * 5])
def test_auto_follows_a_five_point_calibration(degree, weights):
    x, y = [3156, 2048, 1081, 532, 267], [0, 25, 50, 75, 100]
    model = fit_model("linear", x, y, degree=degree, weights=weights)
    assert_allclose(score_rows(model, x).predictions, y, atol=3)
    assert "no_better_than_baseline" not in get_warning_codes(model.document)
    chosen = {"degree": model.document["degree"], "lambda_": model.document["lambda"]}
    again = fit_document("linear", x, y, weights=weights, standardize=True, **chosen)
    assert again["theta"] == model.document["theta"]


@pytest.mark.parametrize("degree", [3, 4, "auto"])
@pytest.mark.parametrize("row_count", [5, 6, 7, 10, 15])
def test_auto_follows_thermistor_curves(row_count, degree):
    for beta, maximum in [(3435, 80), (3950, 100), (3435, 120)]:
        x, y = make_thermistor_curve(row_count, beta, maximum)
        predictions = score_rows(fit_model("linear", x, y, degree=degree), x).predictions
        assert_allclose(predictions, y, atol=0.06 * maximum)


@pytest.mark.parametrize("row_count", [5, 8, 15])
def test_auto_flattens_pure_noise(row_count):
    samples = np.random.default_rng(0).normal(size=(60, 2, row_count))
    r2 = [fit_document("linear", x, y, degree=3)["metrics"]["train"]["r2"] for x, y in samples]
    assert np.median(r2) < 0.1
    assert np.mean(np.array(r2) > 0.8) < 0.25
