"""Where Newton's method starts: at θ = 0, or for many rows at the optimum of a subsample."""

import math

import numpy as np
from numpy.typing import NDArray

from regfit_worker.numerics.design.gram import Gram
from regfit_worker.numerics.objective.objective import Objective, Point
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.solvers.newton_iteration import iterate_newton

MAX_COLD_START_ROWS = 10_000
_THINNING = 8
# Rows are drawn in short runs, since one row costs as much memory traffic as a cache line of them.
_RUN_LENGTH = 8
_MIN_ROWS_PER_COEFFICIENT = 20
_MIN_ROWS_PER_CLASS = 10


def compute_start(objective: Objective) -> Point:
    if objective.problem.design.row_count > MAX_COLD_START_ROWS:
        return _fit_subsample(objective, _THINNING)
    # Under a log link, θ = 0 can be many orders of magnitude from the target.
    start = objective.compute_intercept_only_start() * objective.problem.family.has_log_link
    return objective.evaluate(start + 0.0, with_hessian=True)


def _fit_subsample(objective: Objective, thinning: int) -> Point:
    sample = _draw_subsample(objective, thinning)
    if sample is not None:
        start = _fit_subsample(sample, thinning * _THINNING)
        # The step after this tolerance is well within the subsample's own sampling error.
        options = SolverOptions(max_iterations=25)
        result = iterate_newton(sample, start, 1e-3, options, approximate=True)
        gram = Gram(objective.problem.design.basis, 1)
        reuse_hessian = objective.lambda_ > 0 and not gram.by_moments
        point = objective.evaluate(result.gamma, with_hessian=not reuse_hessian)
        # A row outside the subsample can have a large loss, so J is compared with a constant's.
        max_cost = objective.problem.family.loss_at_zero or objective.compute_cost(
            objective.evaluate(objective.compute_intercept_only_start(), with_hessian=False)
        )
        if objective.compute_cost(point) < max_cost and not result.nonconvergence_reason:
            if not reuse_hessian or result.last.hessian is None:
                return point
            hessian = result.last.hessian * (objective.total_weight / sample.total_weight)
            return point._replace(hessian=hessian, drift=np.inf)
    return objective.evaluate(objective.compute_intercept_only_start(), with_hessian=True)


def _draw_subsample(objective: Objective, thinning: int) -> Objective | None:
    problem = objective.problem
    target = problem.design.columns.target
    row_count = sum(part.design.row_count for part in problem.parts) or len(target)
    if row_count // thinning < max(1_000, _MIN_ROWS_PER_COEFFICIENT * math.prod(objective.shape)):
        return None
    rows = _sample_rows(row_count, thinning)
    if problem.parts:
        partitions = [each for part in problem.parts for each in part.design.partitions]
        rows = np.concatenate([np.asarray(each.rows, np.intp) for each in partitions])[rows]
    if problem.family.has_classes:
        class_sizes = np.bincount(target[rows], minlength=len(problem.baseline_prediction))
        if class_sizes.min() < _MIN_ROWS_PER_CLASS:
            return None
    elif problem.family.has_log_link and np.count_nonzero(target[rows]) < _MIN_ROWS_PER_CLASS:
        return None
    return objective.restrict_to(problem.design.select_rows(rows))


def _sample_rows(count: int, thinning: int) -> NDArray[np.intp]:
    """One run at a random offset in each stratum, so that the order of the rows cannot bias it."""
    stratum = _RUN_LENGTH * thinning
    starts = np.arange(0, count - stratum + 1, stratum)
    starts += _RUN_LENGTH * np.random.default_rng(0).integers(thinning, size=len(starts))
    return np.add.outer(starts, np.arange(_RUN_LENGTH)).ravel()
