"""Minimizers of a quadratic model that need only its Hessian's products with vectors."""

from collections.abc import Callable

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.proximal.dense_loss import Evaluation
from regfit_worker.numerics.proximal.elastic_net import ElasticNet

type Operator = Callable[[Floats], Floats]


def iterate_conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    solution: Floats,
    residual: Floats,
    is_converged: Callable[[], bool],
    max_steps: int,
) -> bool:
    """Updates `solution` and `residual` in place. Returns whether it converged."""
    direction, previous_size = np.zeros(len(residual)), 1.0
    for _ in range(max_steps):
        preconditioned = precondition(residual)
        size = float(residual @ preconditioned)
        direction = preconditioned + size / previous_size * direction
        product = multiply(direction)
        curvature, previous_size = float(direction @ product), size
        if not (curvature > 0 and size > 0):
            break
        solution += size / curvature * direction
        residual -= size / curvature * product
        if is_converged():
            return True
    return False


def iterate_proximal_gradients(
    multiply: Operator,
    start: Evaluation,
    penalty: ElasticNet,
    curvature: Floats,
    max_residual: float,
    max_steps: int,
) -> Floats:
    """FISTA, scaled by `curvature`, with backtracking and adaptive restarts."""
    gamma, gradient = lookahead, lookahead_gradient = start.gamma, start.gradient
    lipschitz, run_length = 1.0, 0
    for _ in range(max_steps):
        moved = penalty.apply_proximal_step(lookahead, lookahead_gradient, lipschitz * curvature)
        step = moved - lookahead
        moved_gradient = start.gradient + multiply(moved - start.gamma)
        scaled = curvature * step
        if step @ (moved_gradient - lookahead_gradient) > lipschitz * (step @ scaled):
            lipschitz *= 2
            continue
        violations = penalty.compute_violations(moved, moved_gradient)
        if violations @ (violations / (curvature + penalty.ridge)) <= max_residual:
            return moved
        run_length = 0 if scaled @ (moved - gamma) < 0 else run_length + 1
        momentum = run_length / (run_length + 3)
        lookahead = moved + momentum * (moved - gamma)
        lookahead_gradient = moved_gradient + momentum * (moved_gradient - gradient)
        gamma, gradient, lipschitz = moved, moved_gradient, lipschitz * 0.97
    return gamma
