import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

from regfit_core.errors import FitFailed
from tests.support.fitting import fit_document, fit_model, get_warning_codes, score_rows
from tests.worker.numerics import exact


def generate_labels(z, generator, shift=0.0):
    return (generator.random(len(z)) < expit(shift + z[:, 0] - z[:, -1] ** 2 / 2)).astype(int)


def fit_reference(x, y, degree, lambda_, weights=None, **options):
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(x)
    model = LogisticRegression(alpha=lambda_, solver="newton-cholesky", tol=1e-13, **options)
    return model.fit(terms, y, weights), terms


def assert_optimal(x, y, degree, lambda_):
    document = fit_document("logistic", x, y, degree=degree, lambda_=lambda_)
    theta, cost = exact.solve_logistic(x, y, degree, lambda_)
    assert document["converged"]
    assert document["cost"] == pytest.approx(cost, rel=1e-9)
    assert_allclose(document["theta"], theta, rtol=1e-6)
    assert (np.diff(document["j_history"]) <= 0).all()


@pytest.mark.parametrize("seed", range(15))
def test_shifted_scaled_and_sorted_inputs_reach_the_200_digit_optimum(seed):
    generator = np.random.default_rng(seed)
    inputs, degree = [(1, 4), (2, 2), (4, 1)][seed % 3]
    z = generator.normal(size=(70, inputs))
    y = generate_labels(z, generator)
    x = (z + generator.choice([0, 100, 1e4], inputs)) * 10.0 ** generator.integers(-6, 7, inputs)
    assert_optimal(x[y.argsort()], np.sort(y), degree, generator.choice([0, 1e-3, 1]))


@pytest.mark.parametrize(
    ("outlier", "degree", "lambda_"), [(1e9, 1, 0), (1e12, 1, 1), (1e3, 3, 1), (1e6, 3, 1)]
)
def test_an_outlier_does_not_cause_false_convergence(outlier, degree, lambda_):
    generator = np.random.default_rng(0)
    x = generator.normal(size=40)
    y = generator.random(40) < expit(x + x**3)
    assert_optimal(np.append(x, outlier), np.append(y, 1), degree, lambda_)


def test_more_terms_than_rows_and_a_tiny_penalty():
    generator = np.random.default_rng(1)
    assert_optimal(generator.normal(size=(7, 2)), np.arange(7) % 2, 3, 1e-10)


def test_duplicated_columns_share_their_coefficient_at_lambda_zero():
    generator = np.random.default_rng(2)
    z = generator.normal(size=(80, 2))
    y = generate_labels(z, generator)
    single = exact.solve_logistic(z, y, 1, 0)[0]
    document = fit_document("logistic", z[:, [0, 1, 0]], y, lambda_=0)
    assert_allclose(document["theta"], single[[0, 1, 2, 1]] * [1, 0.5, 1, 0.5], rtol=1e-8)
    assert "rank_deficient" in get_warning_codes(document)


@pytest.mark.parametrize(
    ("rows", "inputs", "degree", "shift", "lambda_"),
    [
        (150_000, 2, 6, 0, 1),
        (150_000, 2, 2, -9, 1),
        (80_000, 2, 3, -4, 0),
        (40_000, 8, 2, 0, 10),
        (40_000, 60, 1, 0, 1),
    ],
)
def test_large_sorted_fits_end_within_1e_9_of_the_optimum(rows, inputs, degree, shift, lambda_):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(rows, inputs))
    y = generate_labels(x, generator, shift)
    x, y = x[y.argsort()], np.sort(y)
    document = fit_document("logistic", x, y, degree=degree, lambda_=lambda_)
    reference, terms = fit_reference(x, y, degree, lambda_)

    def cost(intercept, slopes):
        losses = np.logaddexp(0, (terms @ slopes + intercept) * (1 - 2 * y))
        return (losses.sum() + lambda_ / 2 * slopes @ slopes) / rows

    reached = cost(document["theta"][0], np.array(document["theta"][1:]))
    assert reached <= cost(reference.intercept_[0], reference.coef_[0]) * (1 + 1e-9)
    assert document["cost"] == pytest.approx(reached, rel=1e-11)
    assert document["converged"]


@pytest.mark.parametrize("lambda_", [0, 2])
@pytest.mark.parametrize(("classes", "class_weight"), [(2, "balanced"), (3, None), (5, "balanced")])
def test_classes_and_weights_equal_scikit_learn(classes, class_weight, lambda_):
    generator = np.random.default_rng(4)
    x = generator.normal(size=(600, 2))
    y = (x @ generator.normal(size=(2, classes)) + generator.gumbel(size=(600, classes))).argmax(1)
    weights = generator.uniform(0.5, 2, 600)
    model = fit_model(
        "logistic", x, y, weights=weights, degree=2, lambda_=lambda_, class_weight=class_weight
    )
    reference, terms = fit_reference(x, y, 2, lambda_, weights, class_weight=class_weight)
    theta = np.atleast_2d(model.document["theta"])
    assert_allclose(theta[:, 1:], reference.coef_, atol=1e-8)
    probabilities = reference.predict_proba(terms)
    assert_allclose(
        score_rows(model, x).probabilities,
        probabilities[:, 1] if classes == 2 else probabilities,
        atol=1e-8,
    )
    if classes > 2:
        assert_allclose(theta.sum(axis=0), 0, atol=1e-12)
        assert_allclose(
            softmax(terms @ theta[:, 1:].T + theta[:, 0], axis=1), probabilities, atol=1e-8
        )


def test_the_positive_class_flips_theta():
    x, y = [1, 2, 3, 4, 5, 6], ["no", "no", "yes", "no", "yes", "yes"]
    flipped = fit_model("logistic", x, y, lambda_=0, positive="no")
    assert flipped.document["theta"] == pytest.approx([4.24909655048, -1.21402758585])
    assert flipped.document["metrics"]["train"]["auc"] == pytest.approx(8 / 9)
    assert list(score_rows(flipped, [1, 6]).predictions) == ["no", "yes"]


def test_an_unconverged_fit_reports_the_reason():
    document = fit_document(
        "logistic", [1, 2, 3, 4, 100], [0, 1, 0, 1, 1], lambda_=1, max_iterations=2
    )
    assert (document["converged"], document["iterations"]) == (False, 2)
    assert "max_iterations (2)" in str(document["warnings"])


def generate_separable_data(case):
    generator = np.random.default_rng(5)
    rows = 30_000 if "many" in case else 200
    x = generator.normal(size=(rows, 2))
    y = generate_labels(x, generator)
    if "level" in case:
        level = np.where((np.arange(rows) < 8) & (y == 1), "rare", "usual")
        return {"a": x[:, 0], "b": x[:, 1], "c": level}, y, 1
    if "ring" in case:
        return x * 1e3 + 5e4, (x**2).sum(axis=1) > 1, 2
    if "ties" in case:
        x = np.round(x * 2) * 0.1 + 0.3
        side = np.round(x.sum(axis=1), 6)
        return x, np.where(side == 0.7, y, side > 0.7), 1
    return x, np.where(x[:, 0] > 1, 2, y), 1


@pytest.mark.parametrize(
    "case", ["level", "many level", "ring", "many ring", "ties", "many ties", "third class"]
)
def test_separation_in_all_rows_or_some_is_found(case):
    x, y, degree = generate_separable_data(case)
    with pytest.raises(FitFailed) as failure:
        fit_document("logistic", x, y, degree=degree, lambda_=0)
    assert failure.value.code == "separable"
    assert fit_document("logistic", x, y, degree=degree, lambda_=1e-3)["converged"]


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_a_small_class_overlap_has_a_finite_optimum(overlap):
    x = np.array([-3, -2, -1, overlap, 0, 1, 2, 3])
    document = fit_document("logistic", x, y := np.repeat([0, 1], 4), lambda_=0)
    assert document["converged"]
    assert document["cost"] == pytest.approx(exact.solve_logistic(x, y, 1, 0)[1], rel=1e-9)


@pytest.mark.parametrize("levels", [4, 60])
def test_categories_with_missing_cells_equal_scikit_learn_on_their_indicators(levels):
    generator = np.random.default_rng(6)
    z, codes = generator.normal(size=(20_000, 1)), generator.integers(-1, levels, (2, 20_000))
    y = generate_labels(z, generator, shift=np.sin(codes[0]) + codes[1] / levels)
    x, terms = {"z": z[:, 0]}, [z]
    for name, code in zip("cd", codes, strict=True):
        x[name] = [f"level {each:02}" if each >= 0 else None for each in code]
        frequencies = np.bincount(code[code >= 0]) / np.count_nonzero(code >= 0)
        terms.append(np.vstack([np.eye(levels), frequencies])[code])
    model = fit_model("logistic", x, y, lambda_=1)
    reference, terms = fit_reference(np.hstack(terms), y, 1, 1)
    assert_allclose(model.document["theta"][1:], reference.coef_[0], atol=1e-5)
    assert_allclose(
        score_rows(model, x).probabilities, reference.predict_proba(terms)[:, 1], atol=1e-5
    )
