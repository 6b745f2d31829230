import numpy as np
import pytest
from numpy.testing import assert_allclose

from regfit_core.plots.catalog import build_plot, list_available_plots
from tests.core.plots.test_effects import fit_with_plot_data
from tests.support.fitting import score_rows

GENERATOR = np.random.default_rng(0)
AGE, YEARS = GENERATOR.uniform([[-1], [0.1]], [[1], [3]], (2, 1_000))
CLAIMS = GENERATOR.poisson(YEARS * np.exp(AGE))


@pytest.mark.parametrize("positive", [True, False])
def test_calibration_has_the_means_of_each_decile(positive):
    labels = CLAIMS > 1
    model, plot_data = fit_with_plot_data("logistic", AGE, labels, lambda_=1, positive=positive)
    plot = build_plot(model, plot_data, "calibration")
    probabilities = score_rows(model, AGE).probabilities
    deciles = probabilities.argsort().reshape(10, -1)
    assert (plot["rows"], plot["row_count"]) == ("training", 1_000)
    assert_allclose(plot["x"], probabilities[deciles].mean(axis=1))
    assert_allclose(plot["y"], (labels == positive)[deciles].mean(axis=1))


def test_lift_by_exposure_encloses_the_held_out_gini():
    x = {"age": AGE, "years": YEARS, "day": np.arange(1_000)}
    model, plot_data = fit_with_plot_data(
        "poisson", x, CLAIMS, lambda_=1, exposure="years", time_column="day"
    )
    plot = build_plot(model, plot_data, "lift")
    assert plot["rows"] == "held_out"
    assert 0 < plot["total_row_count"] < 1_000
    gini = 2 * np.trapezoid(plot["y"], plot["x"]) - 1
    assert gini == pytest.approx(model.metrics["cv"]["gini"], abs=0.002)


def test_the_order_of_rows_with_equal_predictions_gives_no_lift():
    x = {"group": ["a"] * 50 + ["b"] * 50}
    fit = fit_with_plot_data("poisson", x, [0] * 25 + [6] * 25 + [0] * 25 + [2] * 25, lambda_=0)
    assert_allclose(build_plot(*fit, "calibration")["y"], [1] * 5 + [3] * 5)
    assert_allclose(build_plot(*fit, "lift")["lift"][1:26], 1.5)


def test_a_curve_and_its_points_are_per_unit_of_exposure():
    x = {"age": AGE, "years": YEARS}
    model, plot_data = fit_with_plot_data("poisson", x, CLAIMS, lambda_=1, exposure="years")
    plot = build_plot(model, plot_data, list_available_plots(model, plot_data)[0])
    expected = score_rows(model, {"age": plot["x"], "years": [1] * 200}).predictions
    assert (plot["plot"], plot["y_label"]) == ("curve", "y per years")
    assert_allclose(plot["y"], expected)
    assert_allclose(plot["points"], np.column_stack([AGE, CLAIMS / YEARS]))
