import numpy as np
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor, TweedieDistribution
from numpy.testing import assert_allclose
from scipy.sparse import csc_array
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from regfit_core.errors import FitFailed, InvalidInput
from regfit_core.limits import Limits
from regfit_core.model.serialization import export_model, import_model
from tests.support.fitting import fit_model, list_held_out_rows, run_fit

FAMILIES = {
    "linear": "normal",
    "logistic": "binomial",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": TweedieDistribution(1.5),
}


def generate_data(kind, seed, row_count=300, input_count=6):
    random = np.random.default_rng(seed)
    z = random.normal(size=(row_count, input_count)) + 0.5 * random.normal(size=(row_count, 1))
    scores = z[:, :3] @ [0.6, -0.5, 0.3]
    means = np.exp(scores)
    y = {
        "linear": scores + random.normal(size=row_count),
        "logistic": (random.random(row_count) < means / (1 + means)) * 1.0,
        "poisson": random.poisson(means) * 1.0,
        "gamma": random.gamma(2, means / 2),
        "tweedie": random.gamma(random.poisson(means), 1.0),
    }[kind]
    return z * random.uniform(0.5, 3, input_count) + random.normal(size=input_count), y


def name_columns(x):
    return {f"x{index}": column for index, column in enumerate(x.T)}


def fit_glum(kind, x, y, alpha, fit_options=None, **options):
    link = "auto" if kind in ("linear", "logistic") else "log"
    model = GeneralizedLinearRegressor(
        family=FAMILIES[kind], link=link, alpha=alpha, gradient_tol=1e-11, max_iter=50, **options
    ).fit(x, y, **fit_options or {})
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize(
    ("seed", "l1_ratio", "is_bounded"),
    [
        (0, 0, False),
        (1, 1, False),
        (2, 0.4, False),
        (3, 0, False),
        (4, 0, True),
        (5, 0.4, True),
        (6, 1, True),
        (7, 1, True),
    ],
)
@pytest.mark.parametrize("kind", FAMILIES)
def test_theta_equals_glum(kind, l1_ratio, is_bounded, seed):
    x, y = generate_data(kind, seed)
    random = np.random.default_rng(seed)
    weights, offsets = random.uniform(0.5, 2, 300), random.normal(0, 0.3, 300)
    lambda_, standardize, fit_intercept = random.uniform(5, 30), seed % 2 == 1, seed % 4 < 2
    model = fit_model(
        kind,
        name_columns(x) | {"o": offsets},
        y,
        weights=weights,
        offset="o",
        lambda_=lambda_,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        bounds={"x0": [None, 0.1], "x1": [0, None], "x4": [0.05, 1]} if is_bounded else None,
    )
    scale = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal()) if standardize else np.ones(6)
    options = {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    if is_bounded:
        options["lower_bounds"] = np.array([-np.inf, 0, -np.inf, -np.inf, 0.05, -np.inf]) * scale
        options["upper_bounds"] = np.array([0.1, np.inf, np.inf, np.inf, 1, np.inf]) * scale
    fit_options = {"sample_weight": weights, "offset": offsets}
    expected = fit_glum(kind, x / scale, y, lambda_ / weights.sum(), fit_options, **options)
    expected[1:] /= scale
    assert model.converged
    assert_allclose(model.theta, expected, atol=1e-6)
    assert_allclose(np.equal(model.theta, 0), expected == 0)


@pytest.mark.parametrize("bounds", [None, {"x0^2": [0.01, None], "1": [None, -0.5]}])
def test_a_quadratic_lasso_penalizes_and_bounds_the_raw_terms(bounds):
    x, y = generate_data("linear", 0, input_count=3)
    model = fit_model(
        "linear", name_columns(x[:, :2]), y, degree=2, lambda_=40, l1_ratio=1, bounds=bounds
    )
    terms = np.column_stack([np.ones(300), x[:, :2], x[:, :1] * x[:, :2], x[:, 1] ** 2])
    options = {"l1_ratio": 1, "fit_intercept": False, "P1": np.append(0.0, np.ones(5))}
    if bounds:
        options["lower_bounds"] = np.where(np.arange(6) == 3, 0.01, -np.inf)
        options["upper_bounds"] = np.where(np.arange(6) == 0, -0.5, np.inf)
    assert_allclose(model.theta, fit_glum("linear", terms, y, 40 / 300, **options)[1:], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_three_classes_equal_scikit_learn(l1_ratio):
    x, scores = generate_data("linear", 0)
    y = np.digitize(scores, [-0.5, 0.5])
    model = fit_model("logistic", name_columns(x), y, lambda_=8, l1_ratio=l1_ratio)
    peer = LogisticRegression(alpha=8, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=99_999)
    expected = peer.fit(x, y).coef_
    assert_allclose(np.array(model.theta)[:, 1:], expected, atol=1e-6)
    assert np.count_nonzero(np.equal(model.theta, 0)) == np.count_nonzero(expected == 0) > 0


@pytest.mark.parametrize("kind", ["linear", "poisson"])
def test_a_search_chooses_the_lowest_held_out_loss(kind):
    x, y = generate_data(kind, 1, 500, 12)
    (candidate,) = run_fit(kind, name_columns(x), y, l1_ratio=1).candidates
    model, total = candidate.model, 0.0
    for held_out in list_held_out_rows(y, 0):
        training = np.delete(np.arange(500), held_out)
        z = x / x[training].std(axis=0)
        theta = fit_glum(kind, z[training], y[training], model.lambda_ / 400, l1_ratio=1)
        scores = z[held_out] @ theta[1:] + theta[0]
        total += 2 * model.family.compute_losses(scores[None], y[held_out]).sum()
    assert model.cv_loss == pytest.approx(total / 500, rel=1e-4)
    path = candidate.plot_data["coefficient_path"]
    assert not any(path["theta"][0])
    row = path["theta"][path["lambdas"].index(model.lambda_)]
    assert row[path["terms"].index("x0")] == pytest.approx(model.scaled["theta"][1], abs=1e-4)
    assert model.converged
    assert all(model.theta[1:3])
    assert 0 in model.theta
    assert model.lambda_ == min(model.path, key=lambda point: point["cv_loss"])["lambda"]
    assert model.effective_degrees_of_freedom == pytest.approx(np.count_nonzero(model.theta))
    assert import_model(export_model(model), Limits()).document["l1_ratio"] == 1


def test_through_the_origin_the_first_category_keeps_every_level():
    levels, y = np.array(list("aabbcc")), np.array([1.0, 3, 4, 6, 10, 20])
    model = fit_model("linear", {"g": levels}, y, lambda_=0, fit_intercept=False)
    assert model.terms == ["1", "g=a", "g=b", "g=c"]
    assert_allclose(model.theta, [0, 2, 5, 15])
    assert_allclose(import_model(export_model(model), Limits()).coefficients, [[0, 2, 5, 15]])


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        ("linear", sm.families.Gaussian()),
        ("logistic", sm.families.Binomial()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_standard_errors_through_the_origin_equal_statsmodels(kind, family):
    x, y = generate_data(kind, 0)
    model = fit_model(kind, name_columns(x), y, lambda_=0, fit_intercept=False)
    expected = sm.GLM(y, x, family).fit(tol=1e-13)
    assert_allclose(model.standard_errors, [0, *expected.bse], rtol=1e-5)
    if kind == "linear":
        terms = model.basis.expand_rows(list(x.T), [], slice(5))
        errors = np.linalg.norm(model.covariance_root @ terms, axis=0)
        assert_allclose(errors, expected.get_prediction(x[:5]).se_mean)


def test_monotone_at_degree_one_is_a_bound():
    x, y = generate_data("linear", 0)
    directions = {"x0": "increasing", "x1": "increasing"}
    model = fit_model("linear", name_columns(x), y, monotone=directions)
    assert model.theta[1] > 0
    assert model.theta[2] == 0


@pytest.mark.parametrize("options", [{}, {"bounds": {"x": [-1, None]}}])
@pytest.mark.parametrize("kind", ["logistic", "poisson", "tweedie"])
def test_separation_at_lambda_zero_is_an_error(kind, options):
    x, y = np.array([-3.0, -2, -1, 0, 0, 0, 0]), np.array([0, 0, 0, 1, 0, 1, 1])
    with pytest.raises(FitFailed) as error:
        fit_model(kind, {"x": x}, y, lambda_=0, **options)
    assert error.value.code == "separable"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"x00": [0, 1]}}, 'Did you mean "x0"'),
        ({"bounds": {"x0^2": [0, 1]}, "degree": [1, 2]}, "not a term at degree 1"),
        ({"bounds": {"x0": [1, 2]}, "monotone": {"x0": "decreasing"}}, "leave no value"),
        ({"bounds": {"1": [0, 1]}, "fit_intercept": False}, "names the intercept"),
        ({"l1_ratio": 1, "lambda_": 0}, "no effect"),
        ({"l1_ratio": 1, "solver": "gradient_descent"}, "Remove `solver`"),
    ],
)
def test_conflicting_options_are_refused(options, message):
    x, y = generate_data("linear", 0)
    with pytest.raises(InvalidInput, match=message):
        fit_model("linear", name_columns(x), y, **options)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("kind", ["linear", "logistic", "poisson"])
def test_more_terms_than_rows_satisfy_the_optimality_conditions(kind, l1_ratio):
    x, y = generate_data(kind, 0, 60, 1_100)
    model = fit_model(kind, name_columns(x), y, lambda_=3, l1_ratio=l1_ratio)
    theta = np.array(model.theta[1:])
    errors = model.family.compute_means((x @ theta + model.theta[0])[None])[0] - y
    gradient = x.T @ errors
    expected = np.where(theta == 0, np.clip(gradient, -3, 3), -3 * np.sign(theta))
    assert_allclose(gradient, expected if l1_ratio else -3 * theta, atol=1e-6)
    assert abs(errors.sum()) < 1e-6
    assert model.converged
    assert model.effective_degrees_of_freedom is None


@pytest.mark.parametrize("l1_ratio", [0, 0.7])
def test_a_category_above_the_dense_limit_equals_scikit_learn(l1_ratio):
    random = np.random.default_rng(0)
    codes = random.permutation(np.arange(18_000) % 6_000)
    y = random.normal(size=6_000)[codes] + random.normal(size=18_000)
    labels = np.array([f"p{code:04}" for code in codes])
    model = fit_model("linear", {"g": labels}, y, lambda_=2, l1_ratio=l1_ratio)
    indicators = csc_array(
        (np.ones(18_000), (np.arange(18_000, dtype=np.int32), codes.astype(np.int32)))
    )
    peer = ElasticNet(2 / 18_000, l1_ratio=l1_ratio or 1e-12, tol=1e-13, max_iter=500).fit(
        indicators, y
    )
    assert_allclose(model.theta, np.append(peer.intercept_, peer.coef_), atol=1e-5)
    with pytest.raises(InvalidInput, match="REGFIT_MAX_DENSE_COEFFICIENTS"):
        fit_model("linear", {"g": labels}, y, lambda_=0, features=["g"])


def test_many_classes_equal_scikit_learn():
    x, scores = generate_data("linear", 0, 400)
    y = scores.argsort().argsort() // 16
    model = fit_model("logistic", name_columns(x), y, lambda_=2)
    peer = LogisticRegression(alpha=2, solver="newton-cg", tol=1e-12).fit(x, y)
    assert model.solver == "hessian_free"
    assert_allclose(np.array(model.theta)[:, 1:], peer.coef_, atol=1e-6)


def test_a_search_with_more_terms_than_rows_has_the_held_out_losses_of_scikit_learn():
    x, y = generate_data("linear", 0, 40, 1_100)
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    model = fit_model("linear", name_columns(x), y, weights=weights, standardize=False)
    for point in model.path[::10]:
        errors = np.zeros(40)
        for held_out in list_held_out_rows(y, 0):
            rows = np.delete(np.arange(40), held_out)
            peer = Ridge(point["lambda"]).fit(x[rows], y[rows], weights[rows])
            errors[held_out] = peer.predict(x[held_out]) - y[held_out]
        assert point["cv_loss"] == pytest.approx(np.average(errors**2, weights=weights))


def test_too_many_folds_for_a_large_hessian_are_refused():
    labels = np.array([f"p{code % 2_000}" for code in range(4_000)])
    with pytest.raises(InvalidInput, match="`folds` can be at most 31"):
        fit_model("linear", {"g": labels}, np.arange(4_000), features=["g"], lambda_=0, folds=100)


def test_more_terms_than_rows_through_the_origin_equal_scikit_learn():
    x, y = generate_data("linear", 0, 40, 1_100)
    model = fit_model("linear", name_columns(x), y, lambda_=0.5, fit_intercept=False)
    assert model.converged
    assert_allclose(model.theta, [0, *Ridge(0.5, fit_intercept=False).fit(x, y).coef_], atol=1e-8)


def test_a_nearly_saturated_wide_lasso_meets_the_optimality_conditions():
    random = np.random.default_rng(0)
    x = random.normal(size=(150, 1_500))
    y = x[:, :5].sum(axis=1) + random.normal(size=150)
    model = fit_model("linear", x, y, l1_ratio=1, lambda_=0.5)
    theta = np.array(model.theta)
    gradient = x.T @ (y - theta[0] - x @ theta[1:])
    is_active = theta[1:] != 0
    assert model.converged
    assert 130 < is_active.sum() < 150
    assert np.abs(gradient).max() <= 0.5 + 1e-7
    assert gradient[is_active] == pytest.approx(0.5 * np.sign(theta[1:][is_active]), abs=1e-7)
