import numpy as np
import pytest

from regfit_core.basis.axes import KnotLocator
from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.model.scoring import compute_linear_scores
from regfit_core.model.serialization import export_model, import_model
from regfit_core.preparation.scoring_input import read_scoring_json
from regfit_worker.numerics.splines import fitter
from tests.support.fitting import convert_to_json, fit_model, get_warning_codes, score_rows

COLORS = np.array(["red", "green", "blue"])


def generate_inputs(row_count, seed):
    random = np.random.default_rng(seed)
    x = {name: random.uniform(-2, 2, row_count) for name in "abc"}
    return x | {"color": random.choice(COLORS, row_count)}, random


def compute_truth(x):
    return np.sin(2 * x["a"]) + x["b"] * (x["color"] == "red") * 1.5 + (x["color"] == "blue")


def generate_target(kind, x, random):
    truth = compute_truth(x)
    if kind == "linear":
        return truth + random.normal(0, 0.3, len(truth))
    return (random.logistic(size=len(truth)) < 2 * truth) * 1


def compute_scores(model, x):
    return compute_linear_scores(model, read_scoring_json(convert_to_json(x), model.formats))[0]


@pytest.fixture(scope="module")
def model():
    x, random = generate_inputs(1_500, 0)
    return fit_model("linear", x, generate_target("linear", x, random), basis="spline")


def test_it_finds_the_curve_and_the_pair_and_ignores_noise(model):
    x, _ = generate_inputs(2_000, 1)
    assert np.std(compute_scores(model, x)[0] - compute_truth(x)) < 0.06
    assert model.interactions == [["b", "color"]]
    assert model.importance["c"] < 0.02 < 0.5 < model.importance["a"]
    assert model.metrics["cv"]["rmse"] == pytest.approx(0.3, rel=0.08)
    assert model.validation == {"method": "shuffled", "folds": 4, "column": None}


def test_theta_holds_the_values_at_the_knots(model):
    point = {"a": 0.3, "b": -1.2, "c": 0.9, "color": "red"}
    theta, expected = iter(model.theta[1:]), model.theta[0]
    for smooth in model.smooths:
        weights = np.ones(1)
        for axis in smooth["axes"]:
            value = point[axis["input"]]
            if knots := axis.get("knots"):
                hats = [np.interp(value, knots, unit) for unit in np.eye(len(knots))]
            else:
                hats = np.equal(model.inputs[3]["levels"], value)
            weights = np.outer(weights, hats).ravel()
        expected += sum(weight * next(theta) for weight in weights)
    assert next(theta, None) is None
    assert score_rows(model, [point]).predictions[0] == pytest.approx(expected, abs=1e-12)


def test_curves_stay_flat_beyond_the_training_range(model):
    x = {"a": [2.0, 1e300, 2.0], "b": [-2.0, -2.0, -1e9], "c": [0] * 3, "color": ["red"] * 3}
    scores = score_rows(model, x)
    assert len(set(scores.predictions)) == 1
    assert "stays at its end value" in scores.warnings[0]["message"]


def test_an_unseen_level_scores_as_the_average_level(model):
    levels, shares = model.inputs[3]["levels"], model.inputs[3]["shares"]
    x = {"a": [1] * 4, "b": [1] * 4, "c": [0] * 4, "color": [*levels, "pink"]}
    *known, unseen = score_rows(model, x).predictions
    assert unseen == pytest.approx(np.dot(known, shares), abs=1e-9)


def test_an_export_scores_the_same_alone_and_in_a_batch(model):
    x, _ = generate_inputs(3_000, 2)
    imported = import_model(export_model(model), Limits())
    expected = compute_scores(model, x)
    assert np.array_equal(compute_scores(imported, x), expected)
    few = compute_scores(imported, {name: values[:20] for name, values in x.items()})
    alone = compute_scores(imported, {name: values[7:8] for name, values in x.items()})
    assert few[0, 7] == alone[0, 0] == pytest.approx(expected[0, 7], abs=1e-12)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"knots":[', b'"knots":[9,'),
        (b'"input":"c"', b'"input":"z"'),
        (b'"input":"c"', b'"input":"color"'),
        (b'"spline"', b'"polynomial"'),
    ],
)
def test_an_inconsistent_export_is_rejected(model, old, new):
    with pytest.raises(InvalidInput, match="smooths"):
        import_model(export_model(model).replace(old, new, 1), Limits())


def test_one_lambda_penalizes_differences_between_knots():
    random = np.random.default_rng(3)
    x, weights = random.uniform(0, 1, 120), random.uniform(0.5, 2, 120)
    y = np.sin(6 * x) + random.normal(0, 0.2, 120)
    model = fit_model("linear", x, y, weights=weights, basis="spline", lambda_=3, tolerance=1e-14)
    knots = model.smooths[0]["axes"][0]["knots"]
    hats = np.array([np.interp(x, knots, unit) for unit in np.eye(len(knots))]).T
    differences = np.diff(np.eye(len(knots)), axis=0)
    gram = hats.T * weights @ hats
    values = np.linalg.solve(gram + 3 * differences.T @ differences, hats.T @ (weights * y))
    cost = weights @ (hats @ values - y) ** 2 + 3 * np.sum(np.diff(values) ** 2)
    np.testing.assert_allclose(np.add(model.theta[1:], model.theta[0]), values, atol=1e-6)
    assert model.cost == pytest.approx(cost / 2 / weights.sum(), rel=1e-9)
    assert model.j_history == sorted(model.j_history, reverse=True)
    freedom = np.trace(np.linalg.solve(gram + 3 * differences.T @ differences, gram))
    assert model.effective_degrees_of_freedom == pytest.approx(freedom, rel=1e-3)


def test_three_classes_with_weights():
    def compute_probabilities(x):
        odds = np.exp([2 * np.sin(2 * x["a"]), x["b"] * x["c"], 0 * x["a"]])
        return (odds / odds.sum(axis=0)).T

    x, random = generate_inputs(3_000, 4)
    y = (compute_probabilities(x).cumsum(axis=1) < random.uniform(size=(3_000, 1))).sum(axis=1)
    model = fit_model("logistic", x, y, weights=random.uniform(1, 3, 3_000), basis="auto")
    x, _ = generate_inputs(1_000, 5)
    assert np.abs(score_rows(model, x).probabilities - compute_probabilities(x)).mean() < 0.03
    assert (model.interactions[0], model.converged) == (["b", "c"], True)
    np.testing.assert_allclose(np.sum(model.theta, axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("basis", ["polynomial", "spline"])
def test_a_missing_cell_can_carry_information(basis):
    x, random = generate_inputs(600, 6)
    is_missing = random.uniform(size=(2, 600)) < 0.2
    y = x["a"] * ~is_missing[0] + 3 * is_missing[0] - 2 * is_missing[1] + random.normal(0, 0.1, 600)
    x = {
        "a": np.where(is_missing[0], None, x["a"]),
        "color": np.where(is_missing[1], None, x["color"]),
    }
    model = fit_model("linear", x, y, basis=basis, missing="indicator")
    scores = score_rows(model, {"a": [0, None, 0, 0], "color": ["red", "red", None, "pink"]})
    np.testing.assert_allclose(scores.predictions, [0, 3, -2, 0], atol=0.06)
    assert get_warning_codes(scores.document()) == ["unseen_level"]


def test_dates_contribute_season_weekday_and_hour():
    random = np.random.default_rng(7)

    def generate(first_day, last_day, count):
        times = np.datetime64("2021-01-01") + random.integers(
            first_day * 24, last_day * 24, count
        ).astype("m8[h]")
        days = times.astype("M8[D]")
        season = np.cos((days - days.astype("M8[Y]")).astype(float) / 365 * 2 * np.pi)
        truth = season + ~np.is_busday(days) + ((times - days).astype(float) >= 12)
        return {"when": times.astype("M8[s]").astype(str)}, truth

    x, truth = generate(0, 1_100, 3_000)
    model = fit_model("linear", x, truth + random.normal(0, 0.2, 3_000), basis="spline")
    later, expected = generate(1_100, 1_500, 500)
    assert np.abs(score_rows(model, later).predictions - expected).mean() < 0.08
    assert {"season(when)", "weekday(when)", "hour(when)"} < {s["name"] for s in model.smooths}


@pytest.mark.parametrize("kind", ["linear", "logistic"])
@pytest.mark.parametrize("basis", ["spline", "auto"])
def test_monotone_holds_for_the_whole_model(kind, basis):
    x, random = generate_inputs(700, 8)
    directions = {"a": "increasing", "b": "decreasing"}
    y = generate_target(kind, x | {"a": x["a"] + 0.5 * x["b"]}, random)
    pairs = [["a", "b"], ["color", "b"], ["a", "c"]]
    model = fit_model(kind, x, y, basis=basis, monotone=directions, interactions=pairs, folds=2)
    assert model.converged
    assert model.j_history == sorted(model.j_history, reverse=True)
    others, _ = generate_inputs(150, 9)
    others["color"] = np.where(np.arange(150) % 9, others["color"], "pink")
    for name, sign in (("a", 1), ("b", -1)):
        grid = {key: np.repeat(values, 300) for key, values in others.items()}
        grid[name] = np.tile(np.linspace(-3, 3, 300), 150)
        steps = sign * np.diff(compute_scores(model, grid).reshape(150, 300))
        assert steps.min() >= -1e-15
        assert steps.max() > 1e-4


def test_a_monotone_fit_is_the_constrained_optimum():
    from sklearn.isotonic import isotonic_regression

    x = np.repeat(np.arange(12.0), 4)
    y = np.sin(x) + x / 4 + np.random.default_rng(0).normal(0, 0.1, 48)
    model = fit_model(
        "linear", {"x": x}, y, basis="spline", lambda_=1e-9, monotone={"x": "increasing"}
    )
    expected = isotonic_regression(y.reshape(12, 4).mean(axis=1))
    np.testing.assert_allclose(np.add(model.theta[1:], model.theta[0]), expected, atol=1e-4)


def test_auto_keeps_the_line_where_it_is_as_good():
    x, random = generate_inputs(800, 10)
    noise = random.normal(0, 0.5, 800)
    assert fit_model("linear", x, x["a"] - x["b"] + noise, basis="auto").basis_name == "polynomial"
    assert fit_model("linear", x, x["a"] ** 2 + noise, basis="auto").basis_name == "spline"


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_not_validated_as_signal(seed):
    random = np.random.default_rng(seed)
    model = fit_model(
        "linear", random.normal(size=(500, 12)), random.normal(size=500), basis="spline"
    )
    assert model.metrics["cv"]["r2"] <= 0.01


def test_smoothing_on_a_sample_still_fits_all_rows(monkeypatch):
    monkeypatch.setattr(fitter, "_MAX_SAMPLE_ROWS", 1_000)
    x, random = generate_inputs(20_000, 11)
    model = fit_model("linear", x, generate_target("linear", x, random), basis="spline")
    assert model.converged
    assert np.std(compute_scores(model, x)[0] - compute_truth(x)) < 0.03


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize("y", [[1, 4, 9, 16, 25, 36, 49, 64], [3] * 8, [1, 2, 3, 4, 5, 6, 7, 8]])
def test_exact_data_in_any_unit(y, scale):
    x = np.arange(8.0) * scale
    model = fit_model("linear", {"x": x, "same": [1] * 8}, np.multiply(y, scale), basis="spline")
    assert model.converged
    np.testing.assert_allclose(
        compute_scores(model, {"x": x, "same": [1] * 8})[0] / scale, y, atol=1
    )


def test_the_knot_locator_agrees_with_interpolation():
    random = np.random.default_rng(12)
    knots = [np.sort(random.lognormal(0, 6, 50)), np.array([0.0, 1.0]), np.arange(-5.0, 5)]
    values = np.array(
        [np.append(random.choice(k, 200), random.normal(k.mean(), k.std() * 2, 200)) for k in knots]
    )
    values[0, :100] = random.lognormal(0, 6, 100)
    indexes, fractions = KnotLocator(knots).locate(values)
    for each, row, position in zip(knots, values, indexes + fractions, strict=True):
        np.testing.assert_allclose(position, np.interp(row, each, np.arange(len(each))), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "spline", "degree": 2}, "`degree` belongs to the polynomial"),
        ({"basis": "auto", "lambda_": [0, 1]}, "needs a penalty"),
        ({"interactions": "auto"}, "needs `basis`"),
        ({"interactions": [["a", "a"]]}, "two different inputs"),
        ({"interactions": [["a", "colour"]]}, "`interactions` names .colour"),
        ({"interactions": [["a", "b"]], "exclude": ["b"]}, "not an input"),
        ({"basis": "spline", "monotone": {"color": "increasing"}}, "is a category"),
        ({"time_column": "a", "group_column": "color"}, "cannot be combined"),
        ({"time_column": "color"}, "is a category"),
    ],
)
def test_options_that_make_no_sense_are_rejected(options, message):
    x, _ = generate_inputs(30, 0)
    with pytest.raises(InvalidInput, match=message):
        fit_model("linear", x, x["c"] + 1, **options)


def generate_edge_cases():
    random = np.random.default_rng(13)
    a, dates = random.normal(size=60), np.datetime64("2024-01-01") + np.arange(60).astype("m8[D]")
    return {
        "one row": ("linear", [[1]], [2]),
        "two rows": ("linear", [[1], [2]], [2, 5]),
        "constant inputs": ("linear", {"a": [1] * 60, "g": ["p"] * 60}, a),
        "categories only": ("gamma", {"g": random.choice(COLORS, 60)}, np.exp(a)),
        "separable": ("logistic", a, (a > 0) * 1),
        "a class of one row": ("logistic", a, [0] + [1] * 30 + [2] * 29),
        "one count": ("poisson", a, [1] + [0] * 59),
        "an outlier": ("linear", np.append(a[1:], 1e100), a),
        "a huge target": ("linear", a, 1e140 * np.sin(a)),
        "a tiny target": ("tweedie", a, 1e-100 * np.exp(a)),
        "one present cell": ("linear", {"a": [1] + [None] * 59, "b": a}, a**2),
        "late cells": ("linear", {"day": dates.astype(str), "a": [None] * 40 + a[40:].tolist()}, a),
        "more inputs than rows": ("linear", random.normal(size=(8, 40)), a[:8]),
    }


@pytest.mark.parametrize("basis", ["spline", "auto"])
@pytest.mark.parametrize("name", generate_edge_cases())
def test_an_edge_case_gives_a_model_that_survives_an_export(name, basis):
    kind, x, y = generate_edge_cases()[name]
    model = import_model(export_model(fit_model(kind, x, y, basis=basis)), Limits())
    assert model.converged
    assert np.isfinite(compute_scores(model, x)).all()
