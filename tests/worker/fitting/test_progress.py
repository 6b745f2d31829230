import math

import numpy as np
import pytest

from regfit_core.limits import Limits
from regfit_worker.fitting.fit import fit_models
from tests.support.fitting import prepare_fit, run_fit

X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
Y = (np.sin(4 * X[:, 0]) + X[:, 1] ** 2 > np.random.default_rng(1).normal(0.3, 0.3, 400)) * 1


def fit_until(monkeypatch, last_index, **options):
    """The clock jumps past the deadline when candidate `last_index` + 1 starts."""
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def report(_fraction, _history, candidate):
        if candidate["index"] > last_index:
            now[0] = 100.0

    return fit_models(*prepare_fit("logistic", X, Y, **options), Limits(), report, deadline=60.0)


@pytest.mark.parametrize("options", [{"degree": 3}, {"degree": "auto", "lambda_": 0.1}])
def test_a_search_that_times_out_keeps_its_best_finished_candidate(monkeypatch, options):
    result = fit_until(monkeypatch, 3, **options)
    model = result.candidates[result.best].model
    assert result.is_timed_out
    assert len(model.path) == 3
    assert model.cv_loss == pytest.approx(min(point["cv_loss"] for point in model.path))


def test_the_unfinished_candidates_of_a_list_say_so(monkeypatch):
    result = fit_until(monkeypatch, 2, degree=3, lambda_=[100, 1, 0.1, 0.01])
    errors = [each.error and each.error.code for each in result.candidates]
    assert (errors, result.best) == ([None, None, "timeout", "timeout"], 1)


def test_a_fit_with_no_finished_candidate_is_not_interrupted(monkeypatch):
    result = fit_until(monkeypatch, 0, degree=3, lambda_=1)
    assert not result.is_timed_out
    assert result.candidates[0].model.converged


def test_a_search_reports_each_candidate_and_advances_with_it():
    reports = []
    result = run_fit("logistic", X, Y, lambda done, _, each: reports.append((done, each)), degree=3)
    first_reports = {each["lambda"]: done for done, each in reversed(reports)}
    path = result.candidates[0].model.path
    assert sorted(first_reports) == [point["lambda"] for point in path]
    assert len(set(first_reports.values())) == len(path)
    assert not result.is_timed_out
    assert math.isclose(reports[-1][0], 0.99)
