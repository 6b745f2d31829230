import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import ttest_1samp
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.support.accuracy import compute_loss_ratios
from tests.support.fitting import fit_document, get_warning_codes, list_held_out_rows, run_fit


def generate_sample(kind, rows, seed, inputs=2):
    generator = np.random.default_rng(seed)
    z = generator.uniform(-1.7, 1.7, (rows, inputs))
    signal = z[:, 0] ** 3 - 2 * z[:, 0] + z[:, 0] * z[:, -1]
    noisy = signal + generator.normal(0, 0.7, rows)
    return z * 30 + 500, noisy if kind == "linear" else (
        generator.random(rows) < expit(2 * signal)
    ) * 1


def build_pipeline(degree, model):
    return make_pipeline(StandardScaler(), PolynomialFeatures(degree, include_bias=False), model)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_cv_loss_equals_scikit_learns_with_scaling_learned_in_each_fold(kind):
    x, y = generate_sample(kind, 120, 0)
    document = fit_document(kind, x, y, degree=3, seed=7)
    held_out = list_held_out_rows(y, 2 if kind == "logistic" else 0, 7)
    folds = [(np.setdiff1d(np.arange(120), rows), rows) for rows in held_out]
    for point in [*document["path"][::4], document]:
        if kind == "linear":
            predicted = cross_val_predict(build_pipeline(3, Ridge(point["lambda"])), x, y, cv=folds)
            expected = np.mean((predicted - y) ** 2)
        else:
            model = LogisticRegression(alpha=point["lambda"], solver="newton-cholesky", tol=1e-12)
            probabilities = cross_val_predict(
                build_pipeline(3, model), x, y, cv=folds, method="predict_proba"
            )
            expected = log_loss(y, probabilities)
        assert point["cv_loss"] == pytest.approx(expected, rel=1e-5)
    losses = {each["lambda"]: each["cv_loss"] for each in document["path"]}
    assert document["cv_loss"] == pytest.approx(losses[document["lambda"]])


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_auto_takes_the_lowest_cv_loss_on_many_rows(kind):
    document = fit_document(kind, *generate_sample(kind, 1_200, 0), degree=3)
    assert document["cv_loss"] == pytest.approx(min(each["cv_loss"] for each in document["path"]))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("kind", "seed_count"), [("linear", 40), ("logistic", 30)])
def test_auto_is_not_inferior_to_scikit_learns_search_on_new_rows(kind, seed_count):
    """The null hypothesis is a loss 5% higher, so more variance makes the test harder to pass."""
    ratios = np.array(list(compute_loss_ratios(kind, seed_count).values()))
    # The problems of one seed share rows, so each seed is one observation.
    by_seed = np.log(ratios).mean(axis=0)
    assert ttest_1samp(by_seed, np.log(1.05), alternative="less").pvalue < 0.05
    assert np.median(ratios) < 1.005


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_auto_finds_the_degree_and_sending_it_back_reproduces_the_model(kind):
    x, y = generate_sample(kind, 1_500, 1)
    searched = fit_document(kind, x, y, degree="auto")
    assert (searched["degree"], searched["standardize"]) == (3, True)
    again = fit_document(kind, x, y, degree=3, lambda_=searched["lambda"], standardize=True)
    assert again["theta"] == searched["theta"]
    at_best = next(
        p for p in searched["path"] if (p["degree"], p["lambda"]) == (3, again["lambda"])
    )
    assert at_best["norm_theta"] == pytest.approx(again["norm_theta"], rel=1e-4)


def test_auto_recovers_an_exact_law_at_its_own_degree():
    x = np.arange(12.0)
    document = fit_document("linear", x, 1 + x**2, degree="auto")
    assert document["degree"] == 2
    assert_allclose(document["theta"], [1, 0, 1], atol=1e-6)


def test_the_grid_follows_the_units_of_raw_inputs():
    x, noise = generate_sample("linear", 25, 2, inputs=6)
    y = noise + x.sum(axis=1) / 50
    unscaled, huge = (fit_document("linear", x * unit, y, standardize=False) for unit in (1, 1e9))
    assert huge["lambda"] == pytest.approx(unscaled["lambda"] * 1e18)
    assert huge["path"][0]["lambda"] < huge["lambda"] < huge["path"][-1]["lambda"]


def test_a_list_keeps_its_order_and_only_the_separable_candidate_fails():
    result = run_fit("logistic", [1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], lambda_=[10, 0, 1])
    assert [each.lambda_ for each in result.candidates] == [10, 0, 1]
    assert [each.error and each.error.code for each in result.candidates] == [
        None,
        "separable",
        None,
    ]
    assert result.best == 2


def test_a_fold_with_no_optimum_keeps_its_model_and_ranks_last():
    result = run_fit("logistic", [1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1], lambda_=[0, 1000])
    assert result.candidates[0].cv_loss is None
    assert "not_cross_validated" in get_warning_codes(result.candidates[0].model.document)
    assert result.best == 1


def test_one_given_lambda_is_cross_validated_only_when_folds_is_sent():
    x, y = generate_sample("linear", 40, 3)
    assert fit_document("linear", x, y, lambda_=1)["metrics"]["cv"] is None
    document = fit_document("linear", x, y, lambda_=1, folds=4)
    assert document["folds"] == 4
    assert document["metrics"]["cv"]["rmse"] > document["metrics"]["train"]["rmse"]


@pytest.mark.parametrize(
    ("kind", "x", "y"),
    [
        ("linear", [1, 2], [1, 2]),
        ("linear", [1, 1, 1], [1, 2, 3]),
        ("linear", [1, 2, 3], [5, 5, 5]),
        ("linear", {"c": list("aabbc")}, [1, 1, 2, 2, 3]),
        ("logistic", [1, 2], [0, 1]),
        ("logistic", [1, 2, 3, 4, 5], [0, 0, 0, 0, 1]),
        ("logistic", list(range(9)), list("aaaabbbbc")),
    ],
)
def test_auto_succeeds_on_minimal_and_constant_data(kind, x, y):
    assert fit_document(kind, x, y, degree="auto")["converged"]


def test_folds_are_stratified_shuffled_and_repeatable():
    y = np.repeat([0, 1, 2], [83, 10, 7])
    folds = list_held_out_rows(y, 3, 0)
    assert sorted(np.concatenate(folds)) == list(range(100))
    assert [len(rows) for rows in folds] == [20] * 5
    assert all(np.count_nonzero(y[rows] == 1) == 2 for rows in folds)
    assert np.array_equal(folds, list_held_out_rows(y, 3, 0))
    assert not np.array_equal(folds, list_held_out_rows(y, 3, 1))


def test_progress_only_rises_and_carries_j_so_far():
    reports = []
    x, y = generate_sample("logistic", 200, 4)
    result = run_fit(
        "logistic", x, y, lambda fraction, j, _: reports.append((fraction, list(j))), degree=3
    )
    fractions = [fraction for fraction, _ in reports]
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < 0.1 < 0.9 < fractions[-1] <= 1
    assert reports[-1][1] == result.candidates[0].model.document["j_history"]
