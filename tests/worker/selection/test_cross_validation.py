import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error

from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.solvers.registry import create_solver
from regfit_worker.selection.cross_validation import CrossValidation
from regfit_worker.selection.duplicates import group_duplicates
from regfit_worker.selection.splitters import Fold, Split
from tests.support.fitting import (
    fit_document,
    fit_model,
    get_warning_codes,
    list_held_out_rows,
    prepare_fit,
    score_rows,
)


def make_sample(kind, row_count, input_count, threshold=0.0):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(row_count, input_count))
    y = 2 * x[:, 0] + generator.normal(size=row_count)
    return x, y if kind == "linear" else (y > threshold) * 1


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("input_count", [1, 8])
def test_copies_do_not_change_the_validated_loss(kind, input_count):
    x, y = make_sample(kind, 400, input_count)
    expected = fit_document(kind, x, y, degree=2)["cv_loss"]
    rows = np.append(np.arange(400), np.random.default_rng(1).permutation(800) % 400)
    assert fit_document(kind, x[rows], y[rows], degree=2)["cv_loss"] == pytest.approx(
        expected, rel=0.01
    )


@pytest.mark.parametrize(("kind", "class_count"), [("linear", 0), ("logistic", 2)])
@pytest.mark.parametrize("row_count", [30, 40_000])
def test_copies_share_a_fold(kind, class_count, row_count):
    x, y = make_sample(kind, row_count, 2)
    columns = PreparedData(*prepare_fit(kind, np.tile(x, (2, 1)), np.tile(y, 2))).columns
    groups = group_duplicates(columns, class_count)
    for rows in list_held_out_rows(columns.target, class_count, 0, groups):
        assert np.array_equal(rows[rows < row_count] + row_count, rows[rows >= row_count])
        assert len(rows) == pytest.approx(2 * row_count / 5, rel=0.1)


@pytest.mark.parametrize(("input_count", "value_count"), [(1, 5), (1, 60), (3, 4), (8, 2)])
def test_rows_that_repeat_by_chance_keep_plain_folds(input_count, value_count):
    generator = np.random.default_rng(0)
    x = generator.integers(value_count, size=(1_000, input_count))
    y = x[:, 0] / value_count + generator.random(1_000) > 1
    assert group_duplicates(PreparedData(*prepare_fit("logistic", x, y)).columns, 2) is None


@pytest.mark.parametrize(
    ("kind", "row_count", "options"),
    [
        ("linear", 200, {"solver": "gradient_descent", "max_iterations": 1}),
        ("logistic", 200, {"solver": "gradient_descent", "max_iterations": 2}),
        ("logistic", 200, {"max_iterations": 1}),
        ("logistic", 200, {"tolerance": 0.1}),
        ("logistic", 15_000, {"max_iterations": 1}),
    ],
)
def test_held_out_loss_comes_from_the_same_solver_and_limit(kind, row_count, options):
    x, y = make_sample(kind, row_count, 2)
    x[:, 1] += x[:, 0]
    options = options | {"lambda_": 1}
    expected = 0.0
    for rows in list_held_out_rows(y, 0 if kind == "linear" else 2, 0):
        model = fit_model(kind, np.delete(x, rows, 0), np.delete(y, rows), **options)
        scores = score_rows(model, x[rows])
        if kind == "linear":
            expected += mean_squared_error(y[rows], scores.predictions) / 5
        else:
            expected += log_loss(y[rows], scores.probabilities) / 5
    # A gradient step depends on the centring of the inputs, which folds take from all rows.
    tolerance = 1e-2 if "solver" in options else 2e-3
    assert fit_document(kind, x, y, folds=5, **options)["cv_loss"] == pytest.approx(
        expected, tolerance
    )


def test_a_fit_that_stops_early_does_not_keep_the_path_of_converged_fits():
    x, y = make_sample("logistic", 200, 2)
    document = fit_document("logistic", x, y, max_iterations=1)
    assert (document["path"], "path_discarded" in get_warning_codes(document)) == ([], True)
    assert fit_document("logistic", x, y, max_iterations=50, tolerance=1e-6)["path"]


def test_balanced_classes_have_a_balanced_baseline():
    document = fit_document(
        "logistic", *make_sample("logistic", 2_000, 2, 4.0), class_weight="balanced"
    )
    assert (document["class_weight"], document["baseline"]) == ("balanced", [0.5, 0.5])
    assert document["metrics"]["baseline"]["log_loss"] == pytest.approx(np.log(2))
    assert get_warning_codes(document) == ["balanced_probabilities"]


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_a_split_can_train_on_earlier_rows_only(kind):
    x, y = make_sample(kind, 300, 2)
    split = Split(np.split(np.arange(300), 3), [Fold([0], 1), Fold([0, 1], 2)])
    expected = 0.0
    for end in (100, 200):
        training, held_out = (x[:end], y[:end]), slice(end, end + 100)
        if kind == "linear":
            predictions = Ridge(3).fit(*training).predict(x[held_out])
            expected += mean_squared_error(y[held_out], predictions) / 2
        else:
            reference = LogisticRegression(alpha=3, tol=1e-10).fit(*training)
            expected += log_loss(y[held_out], reference.predict_proba(x[held_out])) / 2
    prepared = PreparedData(*prepare_fit(kind, x, y, lambda_=3))
    solver = create_solver(prepared.family)
    validation = CrossValidation(prepared.build_problem(1), solver, split, lambda: None)
    assert validation.compute_losses([3.0]) == pytest.approx([expected], rel=1e-5)
    assert validation.validate(3.0, prepared.score_order).loss == pytest.approx(expected, rel=1e-5)
