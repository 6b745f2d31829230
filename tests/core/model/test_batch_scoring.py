"""Requests that are scored in one call get exactly what each would get alone."""

import numpy as np
import orjson
import pytest

from regfit_core.model.scoring import MAX_BATCH_ROWS, score_table, score_tables
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.support.fitting import fit_model

RANDOM = np.random.default_rng(0)
X = {
    "a": RANDOM.normal(size=400).tolist(),
    "b": RANDOM.uniform(size=400).tolist(),
    "town": RANDOM.choice(["Ely", "Ayr", "Rye"], 400).tolist(),
}
TARGETS = {
    "linear": ("linear", RANDOM.normal(size=400).tolist(), None),
    "two classes": ("logistic", RANDOM.choice(["no", "yes"], 400).tolist(), None),
    "a threshold": ("logistic", RANDOM.integers(2, size=400).tolist(), 0.45),
    "twelve classes": ("logistic", RANDOM.integers(12, size=400).tolist(), None),
}


def build_tables(model, sizes, **last_row):
    parts = []
    for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        parts.append({name: cells[start : start + size] for name, cells in X.items()})
    for name, cell in last_row.items():
        parts[-1][name][-1] = cell
    return [read_scoring_json(part, model.formats) for part in parts]


def serialize_scores(scores):
    return orjson.dumps(scores.document(), option=orjson.OPT_SERIALIZE_NUMPY)


@pytest.mark.parametrize(("kind", "y", "threshold"), TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("sizes", [[1, 1], [1, 5, 2, 1, 8], [1] * MAX_BATCH_ROWS])
def test_batched_scores_are_bitwise_equal_to_separate_ones(kind, y, threshold, sizes):
    model = fit_model(kind, X, y, degree=6, lambda_=1)
    each = build_tables(model, sizes, town=" ayr")

    batched = score_tables(model, each, threshold)

    assert list(map(serialize_scores, batched)) == [
        serialize_scores(score_table(model, t, threshold)) for t in each
    ]


@pytest.mark.parametrize("missing", ["impute", "error"])
@pytest.mark.parametrize("cell", [{"a": 99}, {"a": None}, {"town": "Bath"}, {"town": None}])
def test_a_table_with_a_warning_or_an_error_prevents_batching(cell, missing):
    model = fit_model("linear", X, TARGETS["linear"][1], lambda_=1, missing=missing)

    assert score_tables(model, build_tables(model, [2, 3], **cell), None) is None
