import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as formulas
from sklearn.linear_model import Ridge

from regfit_core.limits import Limits
from regfit_core.model.serialization import export_model, import_model
from tests.support.fitting import fit_model, score_rows

RANDOM = np.random.default_rng(0)
X = {
    "a": RANDOM.normal(50, 5, 300),
    "b": RANDOM.normal(-3, 2, 300),
    "g": RANDOM.choice(["p", "q", "r"], 300),
    "h": RANDOM.choice(["u", "v"], 300),
}
Y = X["a"] * X["b"] / 20 + X["a"] * (X["g"] == "q") / 5 + RANDOM.normal(size=300)
PAIRS = [["a", "b"], ["g", "a"], ["g", "h"]]


def expand_terms(terms, x):
    def expand_factor(text):
        name, _, level = text.partition("=")
        name, _, power = name.partition("^")
        return (
            np.ones(300)
            if text == "1"
            else x[name] == level
            if level
            else x[name] ** int(power or 1)
        )

    return np.array(
        [np.prod([expand_factor(f) for f in term.split("*")], axis=0) for term in terms]
    ).T


def test_an_unpenalized_fit_equals_statsmodels():
    model = fit_model("linear", X, Y, interactions=PAIRS, lambda_=0)
    expected = formulas.ols("y ~ a*b + g*a + g*h", pd.DataFrame(X | {"y": Y})).fit()
    np.testing.assert_allclose(sorted(model.theta), sorted(expected.params), rtol=1e-8)
    np.testing.assert_allclose(sorted(model.standard_errors), sorted(expected.bse), rtol=1e-8)
    np.testing.assert_allclose(
        expand_terms(model.terms, X) @ model.theta, expected.fittedvalues, atol=1e-8
    )
    imported = import_model(export_model(model), Limits())
    upper = expected.get_prediction().conf_int(obs=True)[:, 1]
    np.testing.assert_allclose(score_rows(imported, X, interval=0.95).upper, upper, atol=1e-8)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_penalty_covers_the_products(degree, standardize):
    model = fit_model(
        "linear", X, Y, interactions=PAIRS, lambda_=5, degree=degree, standardize=standardize
    )
    assert model.terms.count("a*b") == 1
    scaled = {name: (X[name] - X[name].mean()) / X[name].std() for name in "ab" if standardize}
    terms = expand_terms(model.terms, X | scaled)[:, 1:]
    expected = Ridge(5, solver="svd").fit(terms, Y).predict(terms)
    np.testing.assert_allclose(score_rows(model, X).predictions, expected, atol=1e-7)
    np.testing.assert_allclose(expand_terms(model.terms, X) @ model.theta, expected, atol=1e-7)


def test_a_logistic_search_uses_the_pair():
    y = (np.sign(X["b"] + 3) * (2 * (X["h"] == "u") - 1) + RANDOM.normal(0, 0.5, 300) > 0) * 1
    model = fit_model("logistic", X, y, interactions=[["b", "h"]])
    assert (
        model.metrics["cv"]["auc"] > 0.9 > 0.65 > fit_model("logistic", X, y).metrics["cv"]["auc"]
    )
    assert list(model.importance)[:2] in (["b", "h"], ["h", "b"])
