"""Random combinations of edge-case columns and options give a valid model or a known error."""

import numpy as np
import pytest

from regfit_core.errors import RegfitError
from regfit_core.limits import Limits
from regfit_core.model.serialization import export_model, import_model
from regfit_core.plots.catalog import build_plot, list_available_plots
from tests.support.fitting import run_fit, score_rows


def generate_request(seed):
    generator = np.random.default_rng(seed)

    def choose_value(*choices):
        return choices[generator.integers(len(choices))]

    rows = choose_value(1, 2, 3, 5, 12, 40)
    z = generator.normal(size=rows)

    def generate_column():
        fresh = generator.normal(size=rows)
        return choose_value(
            fresh,
            z,
            fresh * 10.0 ** choose_value(-300, -100, -12, 12, 100, 300),
            (fresh + 1.7e9).round(),
            np.full(rows, choose_value(0, 0.1, 1e9)),
            (fresh > 0) * 1.0,
            np.exp(5 * fresh),
            np.where(fresh > 0.5, None, z),
            generator.choice(choose_value(["a"], ["a", "b", None], list("abcdefghijklmnop")), rows),
        )

    kind = choose_value("linear", "logistic")
    signal = z + generator.normal(0, choose_value(0, 1), rows)
    options = {
        "degree": choose_value(1, 1, 2, 4, [1, 2], "auto"),
        "lambda_": choose_value(0, 0, 1, 1e-300, 1e-12, 1e300, [0, 1], "auto"),
        "standardize": choose_value(None, True, False),
        "folds": choose_value(None, None, 2, 20),
        "missing": choose_value("impute", "drop"),
        "weights": choose_value(None, None, generator.integers(3, size=rows), np.exp(8 * z[::-1])),
    } | choose_value(
        {}, {}, {"solver": "gradient_descent", "max_iterations": 30}, {"tolerance": 0.5}
    )
    if kind == "linear":
        y = signal * choose_value(0, 1, 1, 1e-200, 1e140) + choose_value(0, 0, 1e9)
    else:
        y, options["class_weight"] = (
            np.digitize(signal, choose_value([0], [-1, 1])),
            choose_value(None, "balanced"),
        )
    return kind, {f"c{i}": generate_column() for i in range(choose_value(1, 2, 3))}, y, options


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_no_request_ends_in_an_unexpected_error_or_an_invalid_model(first_seed):
    models = 0
    for seed in range(first_seed, first_seed + 50):
        models += check_request(seed)
    assert models > 20


def check_request(seed):
    kind, x, y, options = generate_request(seed)
    try:
        result = run_fit(kind, x, y, **options)
    except RegfitError:
        return False
    best = result.candidates[result.best]
    # NaN would be exported as null, which the import refuses.
    model = import_model(export_model(best.model), Limits())
    assert (np.diff(model.document["j_history"]) <= 0).all(), seed
    assert len(score_rows(model, x).predictions) == len(y), seed
    build_plot(model, best.plot_data, list_available_plots(model, best.plot_data)[0], points=5)
    return True
