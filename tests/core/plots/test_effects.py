import numpy as np
import pytest
from numpy.testing import assert_allclose

from regfit_core.errors import InvalidInput
from regfit_core.model.scoring import compute_linear_scores
from regfit_core.plots.catalog import build_plot
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.support.fitting import run_fit

GENERATOR = np.random.default_rng(0)
AGE, BMI, NOISE = GENERATOR.normal([[40], [30], [0]], [[10], [5], [1]], (3, 600))
SMOKER = GENERATOR.choice(["no", "yes"], 600, p=[0.7, 0.3])
REGION = GENERATOR.choice(["east", "north", "west"], 600, p=[0.5, 0.2, 0.3])
X = {"age": AGE, "bmi": BMI, "smoker": SMOKER, "region": REGION}
SIGNAL = np.sin(AGE / 8) + (SMOKER == "yes") * (BMI - 25) / 5 + (REGION == "west")
TARGETS = {
    "linear": SIGNAL + NOISE,
    "logistic": np.digitize(SIGNAL + NOISE, [0, 1]),
    "poisson": GENERATOR.poisson(np.exp(SIGNAL / 2)),
}
PAIRS = [["bmi", "smoker"], ["smoker", "region"], ["age", "bmi"]]


def fit_with_plot_data(kind, x, y, **options):
    candidate = run_fit(kind, x, y, **options).candidates[0]
    return candidate.model, candidate.plot_data


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("options", [{"degree": 1}, {"degree": 3}, {"basis": "spline"}], ids=str)
def test_the_effects_of_all_inputs_and_pairs_sum_to_the_score(kind, options):
    model, _ = fit_with_plot_data(kind, X, TARGETS[kind], lambda_=1, interactions=PAIRS, **options)
    rows = {
        "age": [25, 25, 55, 55, 25],
        "bmi": [22, 36, 36, 22, 22],
        "smoker": ["no", "yes", "no", "yes", "yes"],
        "region": ["east", "west", "north", "north", "east"],
    }
    total = 0
    for names in [[name] for name in X] + [pair[::-1] for pair in PAIRS]:
        numeric = [rows[name] for name in names if name in ("age", "bmi")]
        bounds = [bound for values in numeric for bound in (min(values), max(values))]
        plot = build_plot(model, None, "effect", bounds, 3, names)
        assert not {"lower", "histogram"} & set(plot)
        columns = [plot["x"].index(value) for value in rows[names[0]]]
        if len(names) == 1:
            total += np.array(plot["y"])[columns].T
        else:
            indexes = [plot["y"].index(value) for value in rows[names[1]]]
            surfaces = np.squeeze([each["z"] for each in [plot, *plot["parts"]]])
            total += surfaces[..., indexes, columns]
    scores, _ = compute_linear_scores(model, read_scoring_json(rows, model.formats))
    assert np.ptp(scores - total, axis=1).max() < 1e-9 < np.ptp(scores, axis=1).min()


def test_a_spline_has_a_band_a_histogram_and_panels_for_cycles_and_missing_cells():
    hours = np.random.default_rng(1).integers(0, 24 * 200, 600)
    is_missing, is_sunday = BMI > 35, (hours // 24 + 3) % 7 == 6
    x = {
        "age": np.where(is_missing, None, AGE),
        "time": [f"{each}:00:00" for each in hours.astype("datetime64[h]")],
    }
    y = 4 * np.sin(AGE / 8) * ~is_missing + 3 * is_missing + 2 * is_sunday + NOISE / 5
    fit = fit_with_plot_data("linear", x, y, basis="spline", interactions=[], folds=2)

    age = build_plot(*fit, "effect")
    (missing,) = age["parts"]
    assert age["inputs"] == ["age"]
    assert (np.array(age["lower"]) < age["y"]).all()
    expected_counts, _ = np.histogram(AGE[~is_missing], age["histogram"]["edges"])
    assert_allclose(age["histogram"]["shares"], expected_counts / expected_counts.sum())
    assert missing["x"] == ["present", "missing"]
    assert missing["x_shares"][1] == pytest.approx(is_missing.mean())

    parts = {each["x_part"]: each for each in build_plot(*fit, "effect", inputs=["time"])["parts"]}
    weekday = parts["weekday"]
    assert weekday["x"][6] == "Sun"
    assert weekday["y"][6] - weekday["y"][0] == pytest.approx(2, abs=0.3)
    assert weekday["x_shares"][6] == pytest.approx(is_sunday.mean())


def test_points_limits_a_category_to_its_most_frequent_levels():
    fit = fit_with_plot_data("linear", X, TARGETS["linear"], lambda_=1)
    plot = build_plot(*fit, "effect", points=2, inputs=["region"])
    assert (plot["x"], plot["x_level_count"]) == (["east", "west"], 3)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("effect", ["weight"], "no input.*weight.*age"),
        ("effect", ["age", "bmi"], "no term in both.*bmi:smoker"),
        ("effect", ["age", "age"], "no term in both"),
        ("residuals", ["age"], "applies to the plot effect"),
    ],
)
def test_an_invalid_input_is_rejected_by_name(name, inputs, message):
    fit = fit_with_plot_data("linear", X, TARGETS["linear"], lambda_=1, interactions=PAIRS[:1])
    with pytest.raises(InvalidInput, match=message):
        build_plot(*fit, name, inputs=inputs)
