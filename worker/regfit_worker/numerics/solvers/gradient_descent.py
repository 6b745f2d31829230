"""Gradient descent with a line search.

Each coordinate is scaled by its curvature, and each first trial step is Barzilai and Borwein's.
A gradient does not bound the distance to the optimum, so it stops at the `reference` solver's J.
"""

import math

import numpy as np

from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.solvers.base import Solution, Solver, SolverOptions, build_solution
from regfit_worker.numerics.solvers.line_search import ROUNDING_ERROR, search_line

DEFAULT_ITERATIONS = 20_000
DEFAULT_TOLERANCE = 1e-10


class GradientDescent(Solver):
    def __init__(self, reference: Solver) -> None:
        self._reference = reference

    def solve(self, objective: Objective, options: SolverOptions) -> Solution:
        point = objective.evaluate(np.zeros(objective.shape), with_hessian=True)
        assert point.hessian is not None
        curvature = point.hessian.diagonal().reshape(point.gamma.shape) + objective.penalty.diagonal
        curvature[curvature == 0] = 1.0
        history = [cost := objective.compute_cost(point)]
        options.on_step(0.0, history)
        optimum = self._reference.solve(objective, SolverOptions())
        minimum = optimum.j_history[-1]
        # An exact fit has J = 0, which no relative tolerance can reach.
        max_gap = (
            options.tolerance or DEFAULT_TOLERANCE
        ) * minimum + ROUNDING_ERROR**1.5 * history[0]
        max_steps = options.max_iterations or DEFAULT_ITERATIONS

        length, cause = 1.0, None
        while (gap := history[-1] - minimum) > max_gap:
            initial_gap = history[0] - minimum
            progress = math.log(initial_gap / gap) / math.log(initial_gap / max_gap)
            options.on_step(max(progress, (len(history) - 1) / max_steps), history)
            if len(history) > max_steps:
                cause = f"max_iterations ({max_steps}) ran out"
                break
            gradient = objective.compute_gradient(point)
            step = -length * gradient / curvature
            slope = float(np.vdot(gradient, step)) / objective.total_weight
            if not (result := search_line(objective, point, cost, step, slope, with_hessian=False)):
                cause = "rounding stopped it"
                break
            stepped, cost = result
            displacement, gradient_change = (
                stepped.gamma - point.gamma,
                objective.compute_gradient(stepped) - gradient,
            )
            secant_curvature = float(np.vdot(displacement, gradient_change))
            # Alternating long and short steps avoids the oscillation of steepest descent.
            if secant_curvature <= 0:
                length *= 2
            elif len(history) % 2:
                length = float(np.vdot(displacement * curvature, displacement)) / secant_curvature
            else:
                length = secant_curvature / float(
                    np.vdot(gradient_change / curvature, gradient_change)
                )
            point = stepped
            history.append(min(history[-1], cost))

        reason = cause and f"{cause} with J {gap:.1g} above its optimum"
        reason = reason or optimum.nonconvergence_reason
        return build_solution(objective, point.gamma, history, optimum.inverse, reason)
