import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score, roc_curve

from regfit_core.errors import InvalidInput, NotFound
from regfit_core.plots.catalog import build_plot, list_available_plots
from tests.support.fitting import run_fit, score_rows

GENERATOR = np.random.default_rng(0)
X = GENERATOR.uniform([0, -2], [10, 2], (3_000, 2))


def fit_with_plot_data(kind, x, y, **options):
    candidate = run_fit(kind, x, y, **options).candidates[0]
    return candidate.model, candidate.plot_data


def test_the_boundary_matches_an_asymmetric_ellipse():
    inside = ((X[:, 0] - 6) / 3) ** 2 + ((X[:, 1] + 0.5) / 0.8) ** 2 < 1
    model, sample = fit_with_plot_data("logistic", X, inside, degree=2, lambda_=1e-3)
    data = build_plot(model, sample, "boundary")
    (line,) = map(np.array, data["lines"])
    assert_allclose([line.min(axis=0), line.max(axis=0)], [[3, -1.3], [9, 0.3]], atol=0.1)
    assert_allclose(score_rows(model, line).probabilities, 0.5, atol=0.02)
    assert len(data["points"]) == 2_000


def test_a_surface_has_a_row_for_each_y_and_follows_range_and_points():
    model, sample = fit_with_plot_data("linear", X, X[:, 0] + 100 * X[:, 1], lambda_=0)
    data = build_plot(model, sample, "surface", [0, 2, -1, 1], 3)
    assert (data["x"], data["y"]) == ([0, 1, 2], [-1, 0, 1])
    assert_allclose(data["z"], [[-100, -99, -98], [0, 1, 2], [100, 101, 102]], atol=1e-9)


def test_a_multiclass_boundary_is_where_the_top_two_scores_tie():
    model, sample = fit_with_plot_data("logistic", X, np.digitize(X @ [1, 1], [3, 7]), lambda_=1)
    points = np.vstack(build_plot(model, sample, "boundary")["lines"])
    second, first = np.sort(score_rows(model, points).probabilities).T[-2:]
    assert_allclose(first, second, atol=1e-6)
    assert {round(each) for each in points @ [1, 1]} == {3, 7}


@pytest.mark.parametrize("name", ["boundary", "surface"])
def test_a_grid_of_100_classes_is_scored_in_bounded_memory(name):
    labels = np.arange(300) % 100
    x = np.column_stack(np.divmod(labels, 10)) + GENERATOR.normal(0, 0.1, (300, 2))
    model, sample = fit_with_plot_data("logistic", x, [f"c{i:02}" for i in labels], lambda_=1)
    tracemalloc.start()
    try:
        data = build_plot(model, sample, name, points=600)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # One copy of all scores would take 288 MB.
    assert peak_bytes < 70e6
    scores = score_rows(model, np.column_stack([data["x"], data["y"]]))
    if name == "surface":
        assert_allclose(np.diagonal(data["z"]), scores.probabilities.max(axis=1))
    else:
        assert np.diagonal(data["regions"]).tolist() == scores.probabilities.argmax(axis=1).tolist()


def test_a_curve_passes_through_an_exact_fit():
    data = build_plot(
        *fit_with_plot_data("linear", [1, 2, 3, 4], [1, 4, 9, 16], degree=2, lambda_=0), "curve"
    )
    assert data["points"] == [[1, 1], [2, 4], [3, 9], [4, 16]]
    assert_allclose(data["y"], np.square(data["x"]))


def test_the_roc_curve_encloses_the_auc():
    data = build_plot(
        *fit_with_plot_data("logistic", X[:200], X[:200, 0] + GENERATOR.normal(0, 3, 200) > 5),
        "roc",
    )
    (curve,) = data["curves"]
    area = np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"])
    assert area == pytest.approx(data["auc"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "no ties"])
def test_the_roc_curve_keeps_every_corner(decimals, weighted):
    generator = np.random.default_rng(1)
    x = X[:1_000, 0].round(decimals)
    y = x + generator.normal(0, 1, len(x)) > 5
    weights = generator.uniform(0.5, 2, len(x)) if weighted else None
    (curve,) = build_plot(*fit_with_plot_data("logistic", x, y, lambda_=1, weights=weights), "roc")[
        "curves"
    ]
    actual = np.column_stack([curve["false_positive_rate"], curve["true_positive_rate"]])
    every_point = np.column_stack(roc_curve(y, x, sample_weight=weights)[:2])
    assert np.abs(actual[:, None] - every_point).max(axis=2).min(axis=1).max() < 1e-12
    area = np.trapezoid(actual[:, 1], actual[:, 0])
    assert area == pytest.approx(roc_auc_score(y, x, sample_weight=weights), abs=1e-12)


@pytest.mark.parametrize("rows", [4_000, 40_001])
@pytest.mark.parametrize("noisy_from", [0.1, 0.3, 0.6, 0.85])
def test_a_roc_curve_with_too_many_corners_keeps_its_shape(rows, noisy_from):
    x = np.linspace(0, 1, rows)
    y = np.where((noisy_from <= x) & (x < noisy_from + 0.15), np.arange(rows) % 2, x >= 0.5)
    (curve,) = build_plot(*fit_with_plot_data("logistic", x, y, lambda_=1), "roc")["curves"]
    across, up = curve["false_positive_rate"], curve["true_positive_rate"]
    assert len(across) <= 300
    assert (across[0], up[0], across[-1], up[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(up, across) == pytest.approx(roc_auc_score(y, x), abs=1e-3)


def test_a_rare_class_is_in_the_sample():
    x = np.arange(60_000.0)
    data = build_plot(*fit_with_plot_data("logistic", x, x % 20_000 == 7, lambda_=1), "curve")
    assert sum(label for _, label in data["points"]) == 3


def test_a_model_offers_only_the_plots_it_can_draw():
    model, sample = fit_with_plot_data("linear", X, X[:, 0])
    assert list_available_plots(model, sample) == [
        "residuals",
        "surface",
        "effect",
        "calibration",
        "path",
        "cost",
    ]
    with pytest.raises(NotFound, match="residuals, surface"):
        build_plot(model, sample, "boundary")
    with pytest.raises(InvalidInput, match="needs 4 numbers"):
        build_plot(model, sample, "surface", [0, 1])
