import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from regfit_core.errors import InvalidInput
from regfit_core.model.evaluation import evaluate_model
from regfit_core.preparation.scoring_input import read_scoring_json
from tests.support.fitting import fit_model, get_warning_codes, score_rows

HOUSES = {"area": [1, 2, 3, 4, 5, 6], "town": ["a", "b", "a", "b", "a", "a"]}
PRICES = [11, 22, 13, 24, 15, 16]


def score_to_document(model, x, **options):
    document = score_rows(model, x, **options).document()
    return orjson.loads(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))


def evaluate_rows(model, x, y):
    return evaluate_model(model, read_scoring_json(x, (*model.formats, model.target_format), y=y))


def test_the_first_level_has_no_term_only_at_lambda_zero():
    assert fit_model("linear", HOUSES, PRICES, lambda_=0).document["terms"] == [
        "1",
        "area",
        "town=b",
    ]
    assert fit_model("linear", HOUSES, PRICES, lambda_=1).document["terms"][2:] == [
        "town=a",
        "town=b",
    ]


def test_scores_of_many_blocks_match_theta():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(40_001, 2))
    model = fit_model("linear", x[:500], generator.normal(size=500), degree=6, lambda_=1)
    expected = PolynomialFeatures(6).fit_transform(x) @ model.document["theta"]
    assert_allclose(score_rows(model, x).predictions, expected, rtol=1e-9, atol=1e-12)


def test_imputed_cells_unseen_levels_and_extrapolation_are_each_reported():
    model = fit_model("linear", HOUSES, PRICES, lambda_=0)
    scores = score_to_document(
        model, {"area": [2, None, 2, 9, 2], "town": [" B", "a", "z", "a", None]}
    )
    assert scores["predictions"] == pytest.approx([22, 13.5, 12 + 10 / 3, 19, 12 + 10 / 3])
    messages = [(each["code"], each["message"]) for each in scores["warnings"]]
    for code, column, row in [
        ("imputed", "area", 2),
        ("unseen_level", "town", 3),
        ("out_of_range", "area", 4),
        ("imputed", "town", 5),
    ]:
        assert any(code == c and column in m and f"row {row}" in m for c, m in messages)
    assert score_to_document(model, {"area": [1, 6], "town": ["a", "b"]})["warnings"] == []


def test_a_model_keeps_its_rule_for_missing_cells():
    x, y = [1, 2, 3, 4], ["no", "yes", "no", "yes"]
    dropped = score_to_document(fit_model("logistic", x, y, lambda_=1, missing="drop"), [1, None])
    assert (dropped["predictions"], dropped["probabilities"][1]) == (["no", None], None)
    with pytest.raises(InvalidInput, match=r"x1.*row 2"):
        score_rows(fit_model("logistic", x, y, lambda_=1, missing="error"), [1, None])


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.5, 2.5], ["no", "yes"]])
def test_labels_keep_their_type_and_follow_the_threshold(labels):
    model = fit_model("logistic", [1, 2, 3, 4], [labels[i] for i in (0, 0, 1, 1)], lambda_=1)
    assert repr(score_to_document(model, [1, 2, 4])["predictions"]) == repr(
        [labels[i] for i in (0, 0, 1)]
    )
    assert score_to_document(model, [1, 2, 4], threshold=0.3)["predictions"] == [
        labels[i] for i in (0, 1, 1)
    ]


def test_a_threshold_needs_two_classes():
    model = fit_model("logistic", list(range(6)), list("aabbcc"), lambda_=1)
    with pytest.raises(InvalidInput, match="two classes"):
        score_rows(model, [1], threshold=0.2)


def test_evaluate_repeats_the_training_metrics_and_counts_what_it_leaves_out():
    x, y = [1, 2, 3, 4, 5, 6], ["no", "no", "yes", "no", "no", "yes"]
    model = fit_model("logistic", x, y, lambda_=1, positive="no")
    result = evaluate_rows(model, [*x, 3], [*y, None])
    assert result["metrics"] == model.document["metrics"]["train"]
    assert result["baseline"] == model.document["metrics"]["baseline"]
    assert result["baseline"]["confusion_matrix"] == [[4, 0], [2, 0]]
    assert (result["rows"], get_warning_codes(result)) == (6, ["missing_target"])
    with pytest.raises(InvalidInput, match=r"maybe.*row 2"):
        evaluate_rows(model, [1, 2], ["no", "maybe"])
