"""Regularized least squares: (ΦᵀΦ + λL) θ = Φᵀy, solved in well-conditioned coordinates."""

from collections.abc import Sequence

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Family
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.linalg.shifted_systems import solve_shifted
from regfit_worker.numerics.objective.objective import Objective, Point
from regfit_worker.numerics.solvers.base import (
    RegularizationPath,
    Solution,
    Solver,
    SolverOptions,
    build_solution,
)
from regfit_worker.numerics.solvers.iterative_refinement import refine_exactly

# Up to this condition number, one solve is accurate to ten digits.
_MAX_UNREFINED_CONDITION = 1e5
_MAX_REFINEMENTS = 8
# A double-double pass costs about thirty float64 ones.
_MAX_EXACT_CELLS = 30_000
_MAX_ILL_CONDITIONED_EXACT_CELLS = 4_000_000


class NormalEquations(Solver):
    has_batched_path = True

    def supports(self, family: Family) -> bool:
        return family.is_quadratic

    def solve(self, objective: Objective, options: SolverOptions) -> Solution:
        problem, start = objective.problem, _build_start(objective)
        inverse, gradient = objective.invert_hessian(start), objective.compute_gradient(start)
        step = inverse.solve(gradient)
        gamma, start_cost = start.gamma - step, objective.compute_cost(start)
        cost = start_cost - float(np.vdot(gradient, step)) / 2 / objective.total_weight
        # Near an exact fit, the subtraction above has cancelled the digits of J.
        is_ill_conditioned = inverse.condition > _MAX_UNREFINED_CONDITION
        if is_ill_conditioned or cost < 1e-4 * start_cost:
            gamma, cost = _refine(objective, gamma, inverse)

        # J is quadratic, so its value at θ = 0 follows from the sums at the mean.
        mean = start.gamma[0, 0]
        at_zero = start_cost + mean * (mean / 2 - start.gradient[0, 0] / objective.total_weight)
        history = [float(at_zero), float(min(cost, at_zero))]
        solution = build_solution(objective, gamma, history, inverse)
        basis = problem.design.basis
        if objective.lambda_ > 0 or problem.parts or problem.rank_deficiency or basis.products:
            return solution
        is_sensitive = is_ill_conditioned or cost < 1e-4 * start_cost
        max_cells = _MAX_ILL_CONDITIONED_EXACT_CELLS if is_sensitive else _MAX_EXACT_CELLS
        is_small = problem.design.row_count * gamma.size <= max_cells
        return refine_exactly(objective, solution, inverse) if is_small else solution

    def solve_path(self, path: RegularizationPath, lambdas: Sequence[float]) -> Floats:
        """One decomposition serves every λ > 0, with enough precision to compare them.

        It is relative to the system at a middle λ, which keeps it accurate even when the terms
        differ by many orders of magnitude.
        """
        if min(lambdas) > 0:
            middle = float(np.sqrt(min(lambdas)) * np.sqrt(max(lambdas)))
            objective = Objective.from_lambda(path.problem, middle)
            start, ridge = _build_start(objective), np.diag(objective.penalty.diagonal)
            assert start.hessian is not None
            shifts = np.array(lambdas) / middle - 1
            steps = solve_shifted(start.hessian + ridge, ridge, shifts, start.gradient[0])
            if steps is not None:
                return (start.gamma - steps)[:, None]
        return super().solve_path(path, lambdas)


def _build_start(objective: Objective) -> Point:
    gamma = objective.compute_intercept_only_start()
    return objective.build_point(gamma, objective.problem.moments)


def _refine(objective: Objective, gamma: Floats, inverse: Inverse) -> tuple[Floats, float]:
    """Iterative refinement in float64. Returns γ and J."""
    previous_size = np.inf
    for _ in range(_MAX_REFINEMENTS):
        point = objective.evaluate(gamma, with_hessian=False)
        step = inverse.solve(objective.compute_gradient(point))
        size = float(np.abs(step).max())
        if not size < previous_size / 2:
            break
        gamma, previous_size = gamma - step, size
        if size <= 1e-9 * np.abs(gamma).max():
            break
    return gamma, objective.compute_cost(point)
