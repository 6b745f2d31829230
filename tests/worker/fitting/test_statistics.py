import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.preprocessing import PolynomialFeatures

from regfit_core.errors import InvalidInput
from tests.support.fitting import fit_document, fit_model, get_warning_codes, score_rows

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(3, 1, (150, 2)).round(1)
TERMS = PolynomialFeatures(2).fit_transform(X)
Y = X[:, 0] - X[:, 0] * X[:, 1] / 3 + GENERATOR.normal(size=150)
CLASSES = np.digitize(Y, [-0.7, 0.4])
WEIGHTS = GENERATOR.uniform(0.1, 3, 150)


def assert_same_inference(document, reference):
    assert_allclose(document["standard_errors"], reference.bse, rtol=1e-8)
    assert_allclose(document["p_values"], reference.pvalues, rtol=1e-7)


def test_linear_errors_p_values_and_intervals_equal_statsmodels():
    model, reference = fit_model("linear", X, Y, degree=2, lambda_=0), sm.OLS(Y, TERMS).fit()
    assert_same_inference(model.document, reference)
    scores = score_rows(model, X, interval=0.9)
    expected = reference.get_prediction(TERMS).conf_int(obs=True, alpha=0.1)
    assert_allclose(np.column_stack([scores.lower, scores.upper]), expected, rtol=1e-9)


def test_weights_are_precisions_unless_declared_as_frequencies():
    assert_same_inference(
        fit_document("linear", X, Y, weights=WEIGHTS, degree=2, lambda_=0),
        sm.WLS(Y, TERMS, WEIGHTS).fit(),
    )
    counts = np.ceil(WEIGHTS).astype(int)
    assert_same_inference(
        fit_document("linear", X, Y, weights=counts, weight_type="frequency", degree=2, lambda_=0),
        sm.OLS(Y.repeat(counts), TERMS.repeat(counts, axis=0)).fit(),
    )


def test_logistic_errors_and_p_values_equal_statsmodels():
    reference = sm.Logit(Y > 0, TERMS).fit(disp=False, tol=1e-12)
    assert_same_inference(fit_document("logistic", X, Y > 0, degree=2, lambda_=0), reference)


def test_softmax_errors_equal_statsmodels_centred_across_classes():
    covariance = sm.MNLogit(CLASSES, TERMS).fit(disp=False, tol=1e-12).cov_params()
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(6))
    expected = np.sqrt(np.diag(centring @ covariance @ centring.T)).reshape(3, 6)
    document = fit_document("logistic", X, CLASSES, degree=2, lambda_=0)
    assert_allclose(document["standard_errors"], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "x", "options"),
    [
        ("linear", X, {"lambda_": 1}),
        ("linear", X, {"lambda_": 0, "degree": "auto"}),
        ("linear", [None, *X[1:, 0].tolist()], {"lambda_": 0}),
        ("logistic", X, {"lambda_": 0, "class_weight": "balanced"}),
    ],
)
def test_there_is_no_inference_where_it_would_be_invalid(kind, x, options):
    model = fit_model(kind, x, Y if kind == "linear" else Y > 0, **options)
    assert not {"standard_errors", "p_values"} & model.document.keys()
    with pytest.raises(InvalidInput, match="no valid prediction intervals"):
        score_rows(model, x, interval=0.95)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_regression_metrics_equal_scikit_learns(weights):
    model = fit_model("linear", X, Y, weights=weights, lambda_=1)
    predictions = {
        "train": score_rows(model, X).predictions,
        "baseline": Y * 0 + np.average(Y, weights=weights),
    }
    for name, predicted in predictions.items():
        metric_functions = (
            metrics.root_mean_squared_error,
            metrics.mean_absolute_error,
            metrics.r2_score,
        )
        expected = [metric(Y, predicted, sample_weight=weights) for metric in metric_functions]
        assert list(model.document["metrics"][name].values()) == pytest.approx(expected)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("y", [Y > 0, CLASSES])
def test_classification_metrics_equal_scikit_learns_with_tied_scores(y, weights):
    model = fit_model("logistic", X.round(), y, weights=weights, lambda_=1)
    scores, train = score_rows(model, X.round()), dict(model.document["metrics"]["train"])
    weighted = {"sample_weight": weights}
    averaged = weighted | {"average": "macro" if y.max() > 1 else "binary"}
    assert_allclose(
        train.pop("confusion_matrix"), metrics.confusion_matrix(y, scores.predictions, **weighted)
    )
    assert train == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, scores.probabilities, **weighted),
            "accuracy": metrics.accuracy_score(y, scores.predictions, **weighted),
            "precision": metrics.precision_score(y, scores.predictions, **averaged),
            "recall": metrics.recall_score(y, scores.predictions, **averaged),
            "auc": metrics.roc_auc_score(
                y, scores.probabilities.round(12), multi_class="ovr", **weighted
            ),
        }
    )
    shares = np.bincount(y, weights) / np.bincount(y, weights).sum()
    assert model.document["metrics"]["baseline"]["log_loss"] == pytest.approx(
        -shares @ np.log(shares)
    )


def test_effective_degrees_of_freedom_is_the_trace_of_the_hat_matrix():
    gram = TERMS.T @ TERMS
    expected = np.trace(np.linalg.solve(gram + 30 * np.diag([0, 1, 1, 1, 1, 1]), gram))
    document = fit_document("linear", X, Y, degree=2, lambda_=30)
    assert document["effective_degrees_of_freedom"] == pytest.approx(expected)


@pytest.mark.parametrize("degree", [1, 2])
def test_importance_is_the_deviation_of_each_inputs_contribution(degree):
    level = np.array(list("pqr"))[CLASSES]
    shares = {"c": CLASSES**2 * 5.0, "a": 2 * X[:, 0] ** degree, "b": -X[:, 1] / 10}
    x = {"a": X[:, 0], "b": X[:, 1], "c": level}
    importance = fit_document("linear", x, sum(shares.values()), degree=degree, lambda_=0)[
        "importance"
    ]
    assert importance == pytest.approx({name: share.std() for name, share in shares.items()})
    assert list(importance.values()) == sorted(importance.values(), reverse=True)


def test_imputing_equals_filling_in_the_mean():
    missing = np.where(np.arange(150) % 7, X[:, 0], np.nan)
    with_missing = fit_document(
        "linear", [None if np.isnan(v) else v for v in missing.tolist()], Y, degree=3
    )
    filled = fit_document("linear", np.nan_to_num(missing, nan=np.nanmean(missing)), Y, degree=3)
    assert_allclose(with_missing["theta"], filled["theta"], rtol=1e-9)


def test_a_model_that_has_learned_noise_is_flagged():
    document = fit_document("linear", X[:20], Y[:20], degree=4, lambda_=0, folds=5)
    assert "no_better_than_baseline" in get_warning_codes(document)


def test_whole_number_weights_are_precisions_by_default():
    x, y, weights = np.arange(1, 6), [2.1, 3.9, 6.2, 7.8, 10.3], np.array([100, 25, 100, 400, 25])
    model = fit_model("linear", x, y, weights=weights, lambda_=0)
    assert model.document["standard_errors"][0] == pytest.approx(0.2725, abs=5e-5)
    prediction = (
        sm.WLS(y, sm.add_constant(x), weights)
        .fit()
        .get_prediction(sm.add_constant(x), weights=np.full(5, weights.mean()))
    )
    scores = score_rows(model, x, interval=0.95)
    assert_allclose(np.column_stack([scores.lower, scores.upper]), prediction.conf_int(obs=True))
    counted = fit_document("linear", x, y, weights=weights, weight_type="frequency", lambda_=0)
    assert counted["standard_errors"][0] == pytest.approx(0.0185, abs=5e-5)


@pytest.mark.parametrize(
    ("weight_type", "keyword"), [("precision", "var_weights"), ("frequency", "freq_weights")]
)
def test_weighted_logistic_errors_equal_statsmodels(weight_type, keyword):
    weights = np.ceil(WEIGHTS)
    reference = sm.GLM((Y > 0) * 1, TERMS, sm.families.Binomial(), **{keyword: weights}).fit(
        method="newton", tol=1e-12
    )
    options = {"weights": weights, "weight_type": weight_type, "degree": 2, "lambda_": 0}
    document = fit_document("logistic", X, Y > 0, **options)
    assert_allclose(document["standard_errors"], reference.bse, rtol=1e-6)
    assert_allclose(document["p_values"], reference.pvalues, rtol=1e-5)
