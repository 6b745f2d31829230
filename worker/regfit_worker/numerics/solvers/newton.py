"""Newton's method, for any family. Each fit on a path starts from the nearest one before it."""

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_worker.numerics.objective.objective import Objective, Point
from regfit_worker.numerics.solvers.base import (
    PATH_TOLERANCE,
    RegularizationPath,
    Solution,
    Solver,
    SolverOptions,
    build_solution,
)
from regfit_worker.numerics.solvers.newton_iteration import iterate_newton
from regfit_worker.numerics.solvers.warm_start import MAX_COLD_START_ROWS, compute_start

# Full precision is for fits whose passes are cheap, or that give standard errors.
_FULL_TOLERANCE = 1e-13
_LARGE_FIT_TOLERANCE = 5e-10


class Newton(Solver):
    def solve(self, objective: Objective, options: SolverOptions) -> Solution:
        is_small = objective.problem.design.row_count <= MAX_COLD_START_ROWS
        default = _FULL_TOLERANCE if is_small or objective.lambda_ == 0 else _LARGE_FIT_TOLERANCE
        gamma, _, history, inverse, reason = iterate_newton(
            objective, compute_start(objective), options.tolerance or default, options
        )
        return build_solution(objective, gamma, history, inverse, reason)

    def _extend_path(self, path: RegularizationPath, objective: Objective) -> Floats:
        start, is_penalized = _find_path_start(path, objective), objective.lambda_ > 0
        result = iterate_newton(
            objective, start, PATH_TOLERANCE, SolverOptions(), is_penalized, is_penalized
        )
        if result.nonconvergence_reason:
            raise FitFailed("not_converged", f"In a fold, {result.nonconvergence_reason}.")
        if is_penalized:
            path.last_point = objective.lambda_, result.last
        return result.gamma


def _find_path_start(path: RegularizationPath, objective: Objective) -> Point:
    if objective.lambda_ == 0 or path.last_point is None:
        return objective.evaluate(objective.compute_intercept_only_start(), with_hessian=True)
    solved = (lambda_ for lambda_ in path.gammas if lambda_ > 0)
    nearest = min(solved, key=lambda lambda_: abs(np.log(lambda_ / objective.lambda_)))
    if nearest == path.last_point[0]:
        return path.last_point[1]
    return objective.evaluate(path.gammas[nearest], with_hessian=True)
