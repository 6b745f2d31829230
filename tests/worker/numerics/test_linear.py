import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from regfit_core.errors import FitFailed
from tests.support.fitting import fit_document, fit_model, get_warning_codes, score_rows
from tests.worker.numerics import exact


def generate_target(x, generator):
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return np.sin(z.reshape(len(z), -1).sum(axis=1)) + generator.normal(0, 0.1, len(z))


def assert_exact(x, y, degree, lambda_, theta_digits=6):
    model = fit_model("linear", x, y, degree=degree, lambda_=lambda_)
    theta, values, cost = exact.solve_ridge(x, y, degree, lambda_)
    assert_allclose(score_rows(model, x).predictions, values, rtol=0, atol=1e-9)
    assert_allclose(model.document["theta"], theta, rtol=10.0**-theta_digits)
    assert model.document["cost"] == pytest.approx(cost, rel=1e-9, abs=1e-20)


@pytest.mark.parametrize("lambda_", [0, 1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("start", "span", "degree"), [(2000, 20, 8), (1.7e9, 3e7, 6), (1.7e12, 1e8, 4), (0, 1e-6, 5)]
)
def test_years_and_timestamps_match_a_200_digit_solve(start, span, degree, lambda_):
    generator = np.random.default_rng(0)
    x = start + np.linspace(0, span, 60)
    assert_exact(x, generate_target(x, generator), degree, lambda_)


@pytest.mark.parametrize("seed", range(24))
def test_shifted_scaled_and_sorted_inputs_match_a_200_digit_solve(seed):
    generator = np.random.default_rng(seed)
    inputs, degree = [(1, 7), (2, 4), (3, 3), (6, 1)][seed % 4]
    scale = 10.0 ** generator.integers(-6, 7, inputs)
    shift = generator.choice([0, 1, 100, 1e4], inputs)
    x = (generator.normal(size=(50, inputs)) + shift) * scale
    x = x[x[:, 0].argsort()]
    assert_exact(x, generate_target(x, generator), degree, generator.choice([0, 1e-3, 1, 100]))


@pytest.mark.parametrize("lambda_", [0, 1e-9, 1])
def test_the_highest_degree_is_solved(lambda_):
    generator = np.random.default_rng(1)
    x = generator.uniform(-1, 1, 80)
    model = fit_model("linear", x, y := generate_target(x, generator), degree=20, lambda_=lambda_)
    assert_allclose(
        score_rows(model, x).predictions, exact.solve_ridge(x, y, 20, lambda_)[1], atol=1e-7
    )
    assert "rank_deficient" not in get_warning_codes(model.document)


@pytest.mark.parametrize("seed", range(12))
def test_redundant_terms_give_the_limit_as_lambda_goes_to_zero(seed):
    generator = np.random.default_rng(seed)
    rows, degree = [(30, 1), (30, 2), (5, 2)][seed % 3]
    a, b = generator.integers(-20, 20, (2, rows)) + generator.choice([0, 50], (2, 1))
    tiny = generator.integers(-20, 20, rows) * 2.0 ** generator.choice([0, -20, 20])
    x = np.column_stack([a, b, a if seed % 2 else 2 * a - b, tiny])
    y = generator.normal(size=rows)
    document = fit_document("linear", x, y, degree=degree, lambda_=0)
    theta = exact.solve_ridge(x, y, degree, 1e-70)[0]
    assert_allclose(document["theta"], theta, rtol=1e-6, atol=1e-9 * np.abs(theta).max())
    assert "rank_deficient" in get_warning_codes(document)
    assert "standard_errors" not in document


@pytest.mark.parametrize("scale", [1, 1e4, 1e7, 1e16])
def test_duplicated_columns_share_their_coefficient_under_a_penalty(scale):
    generator = np.random.default_rng(2)
    a, b = generator.normal(size=(2, 40))
    x = np.column_stack([a * scale, b, a * scale])
    assert_exact(x, a + b + generator.normal(size=40), 1, 1)


def test_more_terms_than_rows_under_a_penalty():
    generator = np.random.default_rng(3)
    x = generator.normal(size=(6, 2))
    assert_exact(x, generator.normal(size=6), 5, 0.1, theta_digits=9)


def test_an_outlier_does_not_reduce_the_precision_of_other_rows():
    generator = np.random.default_rng(4)
    x = np.append(generator.normal(size=50), 1e6)
    y = np.append(x[:50] ** 2 + generator.normal(size=50), 0.0)
    theta = exact.solve_ridge(x, y, 2, 1)[0]
    assert_allclose(fit_document("linear", x, y, degree=2, lambda_=1)["theta"], theta, rtol=1e-7)


@pytest.mark.parametrize(
    ("rows", "inputs", "degree"), [(200, 3, 3), (90_000, 2, 6), (30_000, 70, 1)]
)
def test_standardize_and_weights_equal_scikit_learns_pipeline(rows, inputs, degree):
    generator = np.random.default_rng(5)
    x = generator.uniform(3, 9, (rows, inputs))
    y, weights = generate_target(x, generator), generator.uniform(0.2, 3, rows)
    model = fit_model("linear", x, y, weights=weights, degree=degree, lambda_=7, standardize=True)
    reference = make_pipeline(
        StandardScaler(), PolynomialFeatures(degree, include_bias=False), Ridge(7)
    )
    reference.fit(x, y, standardscaler__sample_weight=weights, ridge__sample_weight=weights)
    assert_allclose(
        model.document["scaled"]["theta"][1:], reference[-1].coef_, rtol=1e-7, atol=1e-10
    )
    raw_terms = PolynomialFeatures(degree).fit_transform(x[:50])
    assert_allclose(raw_terms @ model.document["theta"], reference.predict(x[:50]), atol=1e-7)


def test_j_history_is_j_at_zero_then_at_the_solution():
    document = fit_document("linear", [1, 2, 3], [3, 5, 8], lambda_=1)
    assert document["j_history"] == pytest.approx(
        [98 / 6, exact.solve_ridge([1, 2, 3], [3, 5, 8], 1, 1)[2]]
    )
    assert (document["iterations"], document["converged"]) == (1, True)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_inputs_at_the_ends_of_the_float_range_fit(size):
    document = fit_document("linear", np.array([1, 2, 3, 4]) * size, [3, 5, 7, 9], lambda_=0)
    assert_allclose(document["theta"], [1, 2 / size], rtol=1e-12)


@pytest.mark.parametrize("lambda_", [0, 1, "auto", [0, 1]])
def test_a_cost_beyond_the_float_range_fails_with_its_cause(lambda_):
    with pytest.raises(FitFailed, match="range of a float"):
        fit_document("linear", [1, 2, 3], [1e200, -1e200, 3e200], lambda_=lambda_)


def test_a_fit_that_loses_rows_to_rounding_is_not_converged():
    generator = np.random.default_rng(6)
    z = generator.normal(size=30)
    document = fit_document(
        "linear", np.append(z, [1e6, 1e6 + 1]), np.append(z**3, [0, 5]), degree=5, lambda_=1
    )
    assert not document["converged"]
    assert "logarithm" in document["warnings"][-1]["message"]
