from functools import cache

import numpy as np
import orjson
import pytest

from regfit_core.errors import InvalidInput, RegfitError
from regfit_core.limits import Limits
from regfit_core.model.evaluation import evaluate_model
from regfit_core.model.serialization import export_model, import_model
from regfit_core.plots.catalog import build_plot, list_available_plots
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.support.fitting import fit_model, score_rows

GENERATOR = np.random.default_rng(0)
X = {"year": GENERATOR.uniform(2000, 2020, 60).tolist(), "town": ["a", "b", "c"] * 20}
TARGETS = {
    "linear": GENERATOR.normal(size=60).tolist(),
    "two classes": (GENERATOR.random(60) < 0.5).tolist(),
    "three classes": GENERATOR.choice(["p", "q", "r"], 60).tolist(),
}


@cache
def fit_example_model(target, lambda_=0):
    kind = "linear" if target == "linear" else "logistic"
    return fit_model(kind, X, TARGETS[target], degree=2, lambda_=lambda_)


@pytest.mark.parametrize("lambda_", [0, "auto"])
@pytest.mark.parametrize("target", TARGETS)
def test_an_export_round_trips_exactly(target, lambda_):
    model = fit_example_model(target, lambda_)
    imported = import_model(export_model(model), Limits())
    assert imported.document == model.document
    interval = 0.9 if (target, lambda_) == ("linear", 0) else None
    actual, expected = (
        score_rows(each, X, interval=interval).columns() for each in (model, imported)
    )
    assert all(np.array_equal(actual[name], expected[name]) for name in actual)


def test_a_newer_format_version_is_rejected():
    exported = orjson.loads(export_model(fit_example_model("linear"))) | {"format_version": 3}
    with pytest.raises(InvalidInput, match=r"format version 3.*Upgrade"):
        import_model(orjson.dumps(exported), Limits())


def generate_corruptions(value):
    """Every copy of a JSON value that has one part removed or replaced."""
    yield from (None, "text", -1, 0, 10**9, 1e308, [], {}, [[1]])
    if isinstance(value, dict):
        for key, inner in value.items():
            yield {name: each for name, each in value.items() if name != key}
            yield from (value | {key: changed} for changed in generate_corruptions(inner))
    elif isinstance(value, list) and value:
        yield value[1:]
        yield from ([changed, *value[1:]] for changed in generate_corruptions(value[0]))
        yield from (
            [*value[:-1], changed]
            for changed in generate_corruptions(value[-1])
            if isinstance(value[-1], dict)
        )


@pytest.mark.parametrize("target", ["linear", "two classes"])
def test_a_corrupt_file_is_rejected_or_usable(target):
    rejected = 0
    for exported in generate_corruptions(orjson.loads(export_model(fit_example_model(target)))):
        try:
            model = import_model(orjson.dumps(exported), Limits())
            x = dict(zip((each.name for each in model.formats), X.values(), strict=False))
            score_rows(model, x, interval=None if model.covariance_root is None else 0.9).document()
            formats = (*model.formats, model.target_format)
            evaluate_model(model, read_scoring_json(x, formats, y=TARGETS[target]))
            for name in list_available_plots(model, None):
                build_plot(model, None, name)
        except RegfitError:
            rejected += 1
    assert rejected > 500
