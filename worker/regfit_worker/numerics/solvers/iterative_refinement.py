"""Refines a least-squares solution to the full precision of its float64 data.

Rounding z, its powers and the residuals costs up to seven digits once θ is written in the inputs'
own units. So the gradient and that change of basis are computed in double-double.
"""

from dataclasses import replace

import numpy as np

from regfit_core.basis.double_double import DoubleDouble
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.solvers.base import Solution

_MAX_STEPS = 6


def refine_exactly(objective: Objective, solution: Solution, inverse: Inverse) -> Solution:
    """For λ = 0 and a design of full rank."""
    design, coordinates = objective.problem.design, objective.coordinates
    polynomial, numbers = design.basis.polynomial, design.columns.numbers
    blocks = [
        (polynomial.expand_exactly(block.expand_all_terms(), numbers, block.rows), block)
        for block in design.iterate_blocks(design.partitions)
    ]
    beta = DoubleDouble.from_floats(solution.beta[0])
    for _ in range(_MAX_STEPS):
        gradient = DoubleDouble.from_floats(np.zeros(design.basis.width))
        squares = 0.0
        for terms, block in blocks:
            weights = block.weights
            errors = (terms * beta[:, None]).sum(axis=0) + -block.target
            errors = errors if block.offsets is None else errors + block.offsets
            slopes = errors if weights is None else errors * DoubleDouble.from_floats(weights)
            squares += float(slopes.high @ errors.high)
            part = (terms * slopes).sum(axis=1)
            gradient = gradient + part.high + part.low
        slope = coordinates.transform_gradient(gradient.to_floats())
        step = inverse.solve(slope)
        beta = beta + -coordinates.compute_beta(step)
        squares = max(0.0, squares - float(slope @ step))
        # The next step would be smaller by about the condition times the rounding unit.
        contraction = min(1e-2, inverse.condition * 1e-15)
        if np.abs(step).max() * contraction <= 1e-22 * np.abs(beta.high).max():
            break

    theta = polynomial.unscale_exactly(beta)
    if not np.isfinite(theta).all():
        return solution
    history = [solution.j_history[0], min(solution.j_history[0], squares / 2 / design.total_weight)]
    return replace(solution, beta=beta.to_floats()[None], theta=theta[None], j_history=history)
