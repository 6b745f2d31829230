"""The band of a polynomial model's `effect` plot."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regfit_core.plots.catalog import build_plot
from tests.core.plots.test_effects import AGE, REGION, TARGETS, X, fit_with_plot_data

FAMILIES = {"linear": sm.families.Gaussian(), "poisson": sm.families.Poisson()}


@pytest.mark.parametrize("kind", FAMILIES)
@pytest.mark.parametrize("degree", [1, 3])
def test_the_band_at_lambda_0_matches_statsmodels(kind, degree):
    x, y = {"age": AGE, "region": REGION}, TARGETS[kind]
    fit = fit_with_plot_data(kind, x, y, degree=degree, lambda_=0)
    age, region = (build_plot(*fit, "effect", inputs=[name]) for name in x)

    def expand_age(values):
        return ((np.array(values) - AGE.mean()) / 10)[:, None] ** np.arange(1, degree + 1)

    indicators = (REGION[:, None] == region["x"]).astype(float)
    reference = sm.GLM(y, np.hstack([expand_age(AGE), indicators]), FAMILIES[kind]).fit(tol=1e-12)
    for plot, contrasts, terms in (
        (age, expand_age(age["x"]), slice(degree)),
        (region, np.eye(3) - indicators.mean(axis=0), slice(degree, None)),
    ):
        errors = np.sqrt(np.diag(contrasts @ reference.cov_params()[terms, terms] @ contrasts.T))
        assert_allclose(plot["y"], contrasts @ reference.params[terms], atol=1e-6)
        assert_allclose(np.subtract(plot["upper"], plot["y"]), 1.959964 * errors, rtol=1e-3)


def test_three_classes_have_a_band_each():
    fit = fit_with_plot_data("logistic", X, TARGETS["logistic"], lambda_=1)
    plot = build_plot(*fit, "effect", inputs=["smoker"])
    assert np.shape(plot["lower"]) == (2, 3)
    assert (np.array(plot["lower"]) < plot["y"]).all()
