"""Newton's iteration, with step halving and a check of convergence.

A small Newton decrement alone proves nothing: one outlying row can dominate the Hessian and make
the decrement small. So the step must also change no margin (without classes, no score) by 1. For
the log loss, the linearized residuals are then a feasible point of the dual problem, which bounds
the distance to the optimum and, at λ = 0, shows that there is one.
"""

import math
from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.block import Block
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.objective.objective import Objective, Point
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.solvers.line_search import ROUNDING_ERROR, search_line
from regfit_worker.numerics.solvers.separation import create_separation_check

DEFAULT_ITERATIONS = 500
_MAX_CONVERGED_CHANGE = 0.5
# Below this relative gap, margins that still change suggest separation.
_SEPARATION_CHECK_GAP = 1e-6
# A last step this small needs no pass: the quadratic model gives its J to rounding.
_PREDICTABLE_GAP = 1e-9
# In rows × coefficients², the size from which a Hessian is reused, and up to what drift.
_MIN_REUSED_HESSIAN_COST = 5e6
_MAX_DRIFT = 1.0
_MAX_APPROXIMATE_DRIFT = 4.0
_MIN_REUSE_COEFFICIENTS = 50
_MIN_REUSE_GAP_RATIO = 4


class NewtonResult(NamedTuple):
    """`last` is the last point evaluated; `gamma` may be one small step beyond it."""

    gamma: Floats
    last: Point
    j_history: list[float]
    inverse: Inverse
    nonconvergence_reason: str | None


def iterate_newton(
    objective: Objective,
    point: Point,
    tolerance: float,
    options: SolverOptions,
    approximate: bool = False,
    reuse_hessian: bool = False,
) -> NewtonResult:
    """Stops with J within `tolerance` (relative) of its optimum; FitFailed if there is none.

    With `approximate`, only the decrement is tested, and the last step is not evaluated. With
    `reuse_hessian`, a costly Hessian is kept at any drift while the gap shrinks fast enough.
    """
    history = [cost := objective.compute_cost(point)]
    max_steps = options.max_iterations or DEFAULT_ITERATIONS
    separation = None if approximate else create_separation_check(objective)
    max_drift = _get_max_drift(objective, approximate)
    may_reuse = reuse_hessian and max_drift > 0 and point.gamma.size >= _MIN_REUSE_COEFFICIENTS
    inverse = objective.invert_hessian(point)
    gap = math.inf
    while True:
        gradient = objective.compute_gradient(point)
        step = -inverse.solve(gradient)
        previous_gap, gap = gap, -float(np.vdot(gradient, step)) / 2 / objective.total_weight
        relative_gap = gap / max(history[-1], 1e-300)
        options.on_step(estimate_progress(relative_gap, tolerance), history)
        if approximate and relative_gap <= tolerance:
            return NewtonResult(point.gamma + step, point, history, inverse, None)

        if separation:
            separation.check_loss(point)
        is_near = relative_gap <= tolerance * math.exp(-point.drift) and point.drift < math.inf
        if is_near or (separation and relative_gap <= _SEPARATION_CHECK_GAP):
            is_stable = _are_margins_stable(objective, point, step)
            if separation and not (is_stable and separation.has_full_rank(inverse)):
                separation.check_directions(point)
            separation = None
            if is_near and is_stable:
                if relative_gap > _PREDICTABLE_GAP or len(history) > max_steps:
                    return NewtonResult(point.gamma, point, history, inverse, None)
                history += [history[-1] - gap] if relative_gap > ROUNDING_ERROR else []
                return NewtonResult(point.gamma + step, point, history, inverse, None)

        limit = math.inf if may_reuse and gap < previous_gap / _MIN_REUSE_GAP_RATIO else max_drift
        # The Hessian is reused if no score has changed much since it was computed.
        drift = point.drift + 2 * bound_margin_change(objective, step) if limit else math.inf
        is_capped = len(history) > max_steps
        slope, refresh = -2 * gap, drift > limit
        result = None if is_capped else search_line(objective, point, cost, step, slope, refresh)
        if result is None:
            if separation:
                separation.check_directions(point)
            cause = f"max_iterations ({max_steps}) ran out" if is_capped else "rounding stopped it"
            reason = f"{cause} with J about {gap:.1g} above its optimum"
            return NewtonResult(point.gamma, point, history, inverse, reason)
        stepped, cost = result
        point = stepped if refresh else stepped._replace(hessian=point.hessian, drift=drift)
        inverse = inverse if point.drift else objective.invert_hessian(point)
        history.append(min(history[-1], cost))


def _get_max_drift(objective: Objective, approximate: bool) -> float:
    """Small fits take exact Newton steps, and standard errors need the Hessian at the optimum."""
    hessian_cost = objective.problem.design.row_count * math.prod(objective.shape) ** 2
    if objective.lambda_ == 0 or hessian_cost < _MIN_REUSED_HESSIAN_COST:
        return 0.0
    return _MAX_APPROXIMATE_DRIFT if approximate else _MAX_DRIFT


def estimate_progress(relative_gap: float, tolerance: float) -> float:
    digits = -math.log10(min(1.0, max(relative_gap, 1e-300)))
    return min(1.0, digits / max(1.0, -math.log10(tolerance)))


def bound_margin_change(objective: Objective, step: Floats) -> float:
    """No margin changes by more than this. It needs no pass over the rows."""
    problem = objective.problem
    changes = np.abs(problem.family.directions @ objective.coordinates.compute_beta(step))
    bounds = changes[:, : len(problem.term_extent)] @ problem.term_extent
    for levels, _ in problem.design.basis.categories:
        bounds += changes[:, levels].max(axis=1)
    return float(bounds.max())


def _are_margins_stable(objective: Objective, point: Point, step: Floats) -> bool:
    limit = _MAX_CONVERGED_CHANGE * math.exp(-point.drift)
    if bound_margin_change(objective, step) < limit:
        return True
    family = objective.problem.family
    beta, change = map(objective.coordinates.compute_beta, (point.gamma, step))

    def map_block(block: Block) -> float:
        return family.compute_max_change(
            block.add_offsets(block.compute_scores(beta)),
            block.compute_scores(change),
            block.target,
        )

    return objective.problem.design.sweep(map_block, max) < limit
