from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from regfit_core.families import get_family
from regfit_core.specs.kinds import KINDS
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.solvers.base import RegularizationPath, SolverOptions
from regfit_worker.numerics.solvers.newton import Newton
from regfit_worker.numerics.solvers.registry import SOLVERS, create_solver
from tests.support.fitting import fit_model, prepare_fit

X = np.random.default_rng(0).normal(size=(80, 2))
Y = (X[:, 0] + np.random.default_rng(1).normal(size=80) > 0) * 1


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, entry in KINDS.items() for name in entry.solvers]
)
def test_a_path_equals_separate_fits(kind, name):
    problem = PreparedData(*prepare_fit(kind, X, Y + (kind == "gamma"))).build_problem(2)
    solver, lambdas = create_solver(get_family(kind), name), [100.0, 10.0, 1.0]
    objectives = [Objective.from_lambda(problem, lambda_) for lambda_ in lambdas]
    expected = [solver.solve(objective, SolverOptions()).gamma for objective in objectives]
    assert_allclose(solver.solve_path(RegularizationPath(problem), lambdas), expected, atol=2e-3)


def test_a_solver_need_not_return_the_inverse_hessian(monkeypatch):
    class SolverWithoutInverse(Newton):
        def solve(self, objective, options):
            return replace(super().solve(objective, options), inverse=None)

    expected = fit_model("logistic", X, Y, lambda_=0).standard_errors
    monkeypatch.setitem(SOLVERS, "newton", lambda _: SolverWithoutInverse())
    assert_allclose(fit_model("logistic", X, Y, lambda_=0).standard_errors, expected, rtol=1e-6)
