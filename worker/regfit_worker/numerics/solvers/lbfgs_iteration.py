"""Preconditioned L-BFGS. A step costs one pass over the rows, and forms no Hessian."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.objective import Point
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.solvers.line_search import Differentiable, search_line
from regfit_worker.numerics.solvers.newton_iteration import DEFAULT_ITERATIONS, estimate_progress

_MEMORY = 20

# An approximate inverse Hessian of m · J, applied to the last two axes.
type InverseOperator = Callable[[Floats], Floats]
# From γ, the unconstrained step and the inverse Hessian, to a feasible step.
type Projection = Callable[[Floats, Floats, InverseOperator], Floats]


class LbfgsResult(NamedTuple):
    last: Point
    j_history: list[float]
    nonconvergence_reason: str | None


def iterate_lbfgs(
    objective: Differentiable,
    point: Point,
    precondition: InverseOperator,
    get_max_gap: Callable[[float], float],
    options: SolverOptions,
    project: Projection | None = None,
) -> LbfgsResult:
    """Stops when the predicted decrease of J is at most `get_max_gap(J)`."""
    history = [cost := objective.compute_cost(point)]
    gradient = objective.compute_gradient(point)
    max_steps = options.max_iterations or DEFAULT_ITERATIONS
    # Each is a step and the change of the gradient, over the root of their product.
    pairs: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)

    def solve(vectors: Floats) -> Floats:
        vectors, factors = vectors.copy(), []
        for step, change in reversed(pairs):
            factors.append(_multiply(vectors, step))
            vectors -= factors[-1] * change
        vectors = precondition(vectors)
        for step, change in pairs:
            vectors += (factors.pop() - _multiply(vectors, change)) * step
        return vectors

    while True:
        step = -solve(gradient)
        step = project(point.gamma, step, solve) if project else step
        slope = float(np.vdot(gradient, step)) / objective.total_weight
        gap, max_gap, scale = -slope / 2, get_max_gap(history[-1]), max(history[-1], 1e-300)
        options.on_step(estimate_progress(gap / scale, max(max_gap / scale, 1e-300)), history)
        if gap <= max_gap:
            return LbfgsResult(point, history, None)
        is_capped = len(history) > max_steps
        result = None if is_capped else search_line(objective, point, cost, step, slope, False)
        if result is None:
            cause = f"max_iterations ({max_steps}) ran out" if is_capped else "rounding stopped it"
            return LbfgsResult(point, history, f"{cause} with J about {gap:.1g} above its optimum")
        step, (point, cost) = result[0].gamma - point.gamma, result
        change = -gradient + (gradient := objective.compute_gradient(point))
        if (curvature := float(np.vdot(step, change))) > 0:
            pairs.append((step / curvature**0.5, change / curvature**0.5))
        history.append(min(history[-1], cost))


def _multiply(vectors: Floats, vector: Floats) -> Floats:
    """Inner products over the last two axes, which are kept."""
    products: Floats = vectors.reshape(*vectors.shape[:-2], 1, -1) @ vector.reshape(-1, 1)
    return products
