import numpy as np
import orjson
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from regfit_core.errors import FitFailed, InvalidInput
from regfit_core.limits import Limits
from regfit_core.model.evaluation import EvaluationColumns, evaluate_model
from regfit_core.model.serialization import export_model, import_model
from regfit_core.plots.catalog import build_plot
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.support.fitting import fit_model, list_held_out_rows, score_rows

REFERENCES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


def generate_policies(kind, row_count=500):
    random = np.random.default_rng(0)
    x = {"a": random.normal(size=row_count), "g": random.choice(["p", "q", "r"], row_count)}
    x |= {"years": random.uniform(0.1, 2, row_count), "prior": random.normal(0, 0.3, row_count)}
    means = x["years"] * np.exp(0.5 * x["a"] + 0.4 * (x["g"] == "q") + x["prior"])
    counts = random.poisson(means)
    y = {
        "poisson": counts,
        "gamma": random.gamma(2, 500 * means),
        "tweedie": random.gamma(counts, 900),
    }
    return x, y[kind]


def generate_counts(row_count, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(row_count, 2))
    return x + 10, generator.poisson(np.exp(1 + 0.6 * x[:, 0] - 0.3 * x[:, 1]))


def fit_reference(x, y, **options):
    return sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), **options).fit(tol=1e-13)


def compute_mean_deviance(y, means):
    return sm.families.Poisson().deviance(y, means) / len(y)


@pytest.mark.parametrize("row_count", [200, 40_000])
def test_coefficients_and_inference_equal_statsmodels(row_count):
    x, y = generate_counts(row_count)
    weights = np.linspace(0.5, 2, row_count)
    model = fit_model("poisson", x, y, weights=weights, lambda_=0)
    reference = fit_reference(x, y, var_weights=weights)
    assert model.converged
    assert_allclose(model.theta, reference.params, rtol=1e-8)
    assert_allclose(model.standard_errors, reference.bse, rtol=1e-5)
    assert_allclose(model.p_values, reference.pvalues, rtol=1e-2, atol=1e-300)
    assert model.metrics["train"]["deviance"] == pytest.approx(reference.deviance / weights.sum())


@pytest.mark.parametrize("solver", ["newton", "gradient_descent"])
def test_a_penalized_fit_equals_statsmodels(solver):
    x, y = generate_counts(200)
    model = fit_model("poisson", x - 10, y, lambda_=50, solver=solver)
    reference = sm.GLM(y, sm.add_constant(x - 10), sm.families.Poisson())
    expected = reference.fit_regularized(alpha=np.array([0, 50, 50]) / 200, L1_wt=0).params
    assert_allclose(model.theta, expected, atol=1e-4)


def test_the_validated_loss_is_the_held_out_deviance():
    x, y = generate_counts(200)
    means = np.empty(200)
    for rows in list_held_out_rows(y, 0):
        reference = fit_reference(np.delete(x, rows, 0), np.delete(y, rows))
        means[rows] = reference.predict(sm.add_constant(x[rows]))
    model = fit_model("poisson", x, y, lambda_=0, folds=5)
    assert model.cv_loss == pytest.approx(compute_mean_deviance(y, means), rel=1e-4)
    assert model.metrics["cv"]["deviance"] == pytest.approx(model.cv_loss)


def test_a_search_recovers_a_nonlinear_mean():
    x = np.random.default_rng(0).uniform(-2, 2, 400)
    y = np.random.default_rng(1).poisson(np.exp(3 - x**2 / 2))
    model = fit_model("poisson", x, y, degree="auto")
    curve = build_plot(model, None, "curve", [-1, 1], 3)
    assert_allclose(curve["y"], np.exp([2.5, 3, 2.5]), rtol=0.05)


def test_scores_and_evaluation_equal_statsmodels():
    x, y = generate_counts(200)
    new_x, new_y = generate_counts(100, seed=1)
    model = fit_model("poisson", x, y, lambda_=0)
    means = fit_reference(x, y).predict(sm.add_constant(new_x))
    assert_allclose(score_rows(model, new_x).predictions, means, rtol=1e-8)
    formats = EvaluationColumns.from_model(model).formats
    result = evaluate_model(model, read_scoring_json(new_x.tolist(), formats, y=new_y.tolist()))
    assert result["metrics"]["deviance"] == pytest.approx(compute_mean_deviance(new_y, means))
    baseline = compute_mean_deviance(new_y, np.full(100, y.mean()))
    assert result["baseline"]["deviance"] == pytest.approx(baseline)


@pytest.mark.parametrize("kind", REFERENCES)
def test_exposure_offset_and_weights_equal_statsmodels(kind):
    x, y = generate_policies(kind)
    weights = np.linspace(0.5, 2, len(y))
    model = fit_model(kind, x, y, weights=weights, exposure="years", offset="prior", lambda_=0)
    terms = np.column_stack([np.ones(len(y)), x["a"], x["g"] == "q", x["g"] == "r"])
    options = {"exposure": x["years"], "offset": x["prior"], "var_weights": weights}
    expected = sm.GLM(y, terms, REFERENCES[kind], **options).fit(tol=1e-14)
    assert_allclose(model.theta, expected.params, rtol=1e-6)
    assert_allclose(model.standard_errors, expected.bse, rtol=1e-6)
    assert model.dispersion == pytest.approx(expected.pearson_chi2 / expected.df_resid)
    assert model.relativities == pytest.approx(
        dict(zip(["g=p", "g=q", "g=r"], np.exp([0, *expected.params[2:]]), strict=True))
    )
    assert model.metrics["train"]["deviance"] == pytest.approx(expected.deviance / weights.sum())
    assert model.metrics["train"]["d2"] == pytest.approx(
        1 - expected.deviance / expected.null_deviance
    )
    assert model.metrics["baseline"]["d2"] == pytest.approx(0, abs=1e-12)
    imported = import_model(export_model(model), Limits())
    assert imported.document == orjson.loads(export_model(model))["model"]
    assert_allclose(score_rows(imported, x).predictions, expected.fittedvalues, rtol=1e-6)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_other_kinds_take_an_offset(kind):
    x, y = generate_policies("poisson")
    y, family = (
        (y, sm.families.Gaussian()) if kind == "linear" else (1 * (y > 0), sm.families.Binomial())
    )
    model = fit_model(kind, x, y, features=["a"], offset="prior", lambda_=0)
    expected = sm.GLM(y, sm.add_constant(x["a"]), family, offset=x["prior"]).fit(tol=1e-14)
    assert_allclose(model.theta, expected.params, rtol=1e-7)
    assert_allclose(model.standard_errors, expected.bse, rtol=1e-6)


@pytest.mark.parametrize("kind", REFERENCES)
def test_a_spline_model_finds_the_rate(kind):
    x, y = generate_policies(kind, 4_000)
    model = fit_model(
        kind, x | {"a": x["a"] ** 3}, y, exposure="years", offset="prior", basis="auto"
    )
    rows = {"a": [-1, 0, 1], "g": ["p"] * 3, "years": [2] * 3, "prior": [0] * 3}
    unit = {"poisson": 1, "gamma": 1_000, "tweedie": 900}[kind]
    assert (model.basis_name, model.converged) == ("spline", True)
    assert_allclose(
        score_rows(model, rows).predictions / unit, 2 * np.exp([-0.5, 0, 0.5]), rtol=0.15
    )


def test_gini_follows_the_lorenz_curve_by_exposure():
    x = {"g": ["low", "low", "high"], "years": [2, 1, 1]}
    model = fit_model("poisson", x, [1, 0, 3], exposure="years", lambda_=0)
    # Three quarters of the exposure hold one quarter of the claims.
    assert model.metrics["train"]["gini"] == pytest.approx(0.5)
    assert model.metrics["baseline"]["gini"] == pytest.approx(0)


def test_scoring_requires_a_valid_exposure_and_reports_overflow():
    model = fit_model("poisson", *generate_policies("poisson"), exposure="years", features=["a"])
    with pytest.raises(InvalidInput, match="years"):
        score_rows(model, {"a": [0]})
    with pytest.raises(InvalidInput, match="is 0 in row 2"):
        score_rows(model, {"a": [0, 0], "years": [1, 0]})
    scores = score_rows(model, {"a": [0, 0, 1e4], "years": [1, None, 1]})
    assert np.isnan(scores.predictions).tolist() == [False, True, True]
    assert {"incomplete_rows", "overflow"} <= {each["code"] for each in scores.warnings}


@pytest.mark.parametrize(
    ("kind", "y", "options", "message"),
    [
        ("poisson", [1, -1, 2], {}, "0 or more"),
        ("gamma", [1, 0, 2], {}, "above 0"),
        ("tweedie", [0, 0, 0], {}, "0 in every row"),
        ("poisson", [1, 0, 2], {"exposure": "e"}, "is -1 in row 2"),
        ("linear", [1, 0, 2], {"exposure": "e"}, "needs a log link"),
        ("poisson", [1, 0, 2], {"power": 1.2}, "`power` needs"),
        ("tweedie", [1, 0, 2], {"power": 2}, "between 1 and 2"),
    ],
)
def test_invalid_input_names_its_cause(kind, y, options, message):
    with pytest.raises(InvalidInput, match=message):
        fit_model(kind, {"a": [1, 2, 4], "e": [1, -1, 2]}, y, **options)


def test_a_level_with_only_zeros_has_no_unpenalized_optimum():
    x, y = {"g": ["p", "p", "q", "q", "r", "r"]}, [1, 2, 0, 0, 3, 0]
    with pytest.raises(FitFailed, match='where "g" is "q"'):
        fit_model("poisson", x, y, lambda_=0)
    assert fit_model("poisson", x, y, lambda_=1).converged
