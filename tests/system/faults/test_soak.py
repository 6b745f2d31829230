import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from tests.system.faults.fault_injector import FAULTS
from tests.system.faults.soak import Problem, run_soak


def test_under_each_kind_of_fault_no_job_dataset_or_callback_is_lost(tmp_path):
    run_soak(tmp_path, 10 * len(FAULTS), len(FAULTS), seed=1, longest_freeze_s=2.5)


@pytest.mark.parametrize("index", [1, 2], ids=["logistic", "linear"])
def test_the_soak_would_notice_a_wrong_theta(index):
    problem = Problem(seed=1, index=index)
    peer = Ridge(problem.lambda_)
    if problem.kind == "logistic":
        peer = LogisticRegression(alpha=problem.lambda_, solver="newton-cholesky", tol=1e-12)
    peer.fit(problem.terms[:, 1:], problem.y)
    theta = np.append(peer.intercept_, peer.coef_)

    assert problem.is_solved_by(theta)
    assert not problem.is_solved_by(theta + 1e-3)
