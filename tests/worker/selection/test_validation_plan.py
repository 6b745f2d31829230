import numpy as np
import pytest

from regfit_worker.selection.splitters import GroupedSplitter, TimeSplitter
from tests.support.fitting import fit_model

RANDOM = np.random.default_rng(0)
DATES = (np.datetime64("2024-01-01") + np.arange(300).astype("m8[D]")).astype(str)
WALK = RANDOM.normal(size=300).cumsum()


def test_each_time_fold_is_tested_on_later_rows_only():
    times = RANDOM.integers(0, 40, 500).astype(float)
    times[:5] = np.nan
    parts, folds = TimeSplitter(None, 0, times).split(times)
    assert len(folds) == 5
    assert sorted(np.concatenate(parts)) == list(range(5, 500))
    for training, held_out in folds:
        assert max(times[parts[i]].max() for i in training) < times[parts[held_out]].min()


def test_a_fold_that_has_not_seen_a_class_is_skipped():
    target = np.where(np.arange(120) < 50, 0, np.arange(120) % 2)
    _, folds = TimeSplitter(None, 2, np.arange(120.0)).split(target)
    assert [fold.held_out for fold in folds] == [3, 4, 5]


def test_groups_stay_whole_in_balanced_folds():
    groups = np.repeat(np.arange(30), np.arange(1, 31))
    parts, _ = GroupedSplitter(None, 0, 0, groups).split(groups)
    assert sorted(np.concatenate([np.unique(groups[rows]) for rows in parts])) == list(range(30))
    assert np.ptp([len(rows) for rows in parts]) <= 5


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("options", [{"degree": 6}, {"basis": "spline"}])
def test_rows_sorted_by_a_date_are_validated_forward(order, options):
    x, y = {"day": DATES[::order]}, WALK[::order]
    forward, shuffled = (
        fit_model("linear", x, y, shuffle=each, **options) for each in (None, True)
    )
    assert forward.validation == {"method": "time", "folds": 5, "column": "day"}
    assert shuffled.validation["method"] == "shuffled"
    assert forward.cv_loss > 2 * shuffled.cv_loss


def test_a_time_column_need_not_be_sorted_or_an_input():
    order = RANDOM.permutation(300)
    x = {"step": order, "a": RANDOM.normal(size=300)}
    model = fit_model("linear", x, WALK[order], time_column="step", exclude=["step"], lambda_=1)
    assert model.validation == {"method": "time", "folds": 5, "column": "step"}
    assert [each["name"] for each in model.inputs] == ["a"]


@pytest.mark.parametrize("options", [{"degree": 4}, {"basis": "spline"}])
def test_a_group_column_exposes_a_model_that_memorizes_groups(options):
    groups = np.repeat(np.arange(25), 12)
    x = {name: RANDOM.normal(size=25)[groups] for name in "abc"} | {"patient": groups}
    y = RANDOM.normal(size=25)[groups] + RANDOM.normal(0, 0.1, 300)
    grouped = fit_model("linear", x, y, group_column="patient", **options)
    assert grouped.validation == {"method": "grouped", "folds": 5, "column": "patient"}
    assert "patient" not in grouped.importance
    leaking = fit_model("linear", x, y, exclude=["patient"], **options)
    assert grouped.metrics["cv"]["r2"] < 0.2 < 0.9 < leaking.metrics["cv"]["r2"]
