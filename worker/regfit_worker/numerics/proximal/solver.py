"""The proximal Newton method: each step minimizes the penalty plus the loss's quadratic model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.objective.problem import Problem
from regfit_worker.numerics.proximal.dense_loss import DenseLoss, Evaluation, Loss
from regfit_worker.numerics.proximal.elastic_net import ElasticNet
from regfit_worker.numerics.proximal.wide_loss import WideLoss, WideMatrix
from regfit_worker.numerics.solvers.base import (
    PATH_TOLERANCE,
    RegularizationPath,
    Solution,
    Solver,
    SolverOptions,
    build_solution,
)
from regfit_worker.numerics.solvers.line_search import ROUNDING_ERROR
from regfit_worker.numerics.solvers.newton_iteration import bound_margin_change, estimate_progress
from regfit_worker.numerics.solvers.registry import create_solver
from regfit_worker.numerics.solvers.warm_start import MAX_COLD_START_ROWS

_DEFAULT_ITERATIONS = 200
# These bound the residual, Σ violation² / curvature, relative to m · J.
_FULL_TOLERANCE = 1e-20
_LARGE_WIDE_TOLERANCE = 1e-13
_WIDE_PATH_TOLERANCE = 1e-8
_CONTINUATION_FACTOR, _MIN_CONTINUATION_FRACTION = 0.85, 1e-4
_MAX_HALVINGS = 60
_MAX_STALLED_STEPS = 5
# A Hessian is reused while each step multiplies the residual by less than this.
_MAX_REUSE_CONTRACTION = 3e-3
# At λ = 0, a step that changes a score by this much but not J shows that there is no optimum.
_MIN_DIVERGENT_CHANGE = 0.5
_DIVERGENT_GAP = 1e-9
_DIVERGENT_STEPS = 3


class _Result(NamedTuple):
    """`gamma` may be one small step beyond `last`."""

    gamma: Floats
    last: Evaluation
    j_history: list[float]
    nonconvergence_reason: str | None = None


class ProximalNewton(Solver):
    """For `problem` and its folds. Every fit starts from the nearest one on its path."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._matrix = WideMatrix(problem) if problem.is_wide else None
        self.name = "hessian_free" if problem.is_wide else "active_set"
        if self._matrix and problem.family.is_quadratic and not problem.is_constrained:
            self.has_batched_path = self._matrix.has_small_kernel
        self._cached: tuple[Problem, Loss, Evaluation] | None = None

    def solve(self, objective: Objective, options: SolverOptions) -> Solution:
        problem = objective.problem
        is_large = problem.is_wide and problem.design.row_count > MAX_COLD_START_ROWS
        tolerance = options.tolerance or (_LARGE_WIDE_TOLERANCE if is_large else _FULL_TOLERANCE)
        loss = self._create_loss(objective)
        start = loss.evaluate(self._compute_warm_start(objective), True)
        result = _iterate(objective, loss, start, tolerance, options, False)
        gamma = result.gamma.reshape(objective.shape)
        if len(gamma) == len(problem.baseline_prediction) > 1 and problem.bounds is None:
            # With a θ for each class, a constant can be added to all the intercepts.
            gamma[:, 0] -= gamma[:, 0].mean()
        return build_solution(
            objective, gamma, result.j_history, None, result.nonconvergence_reason
        )

    def solve_path(self, path: RegularizationPath, lambdas: Sequence[float]) -> Floats:
        if self._matrix and self.has_batched_path and len(lambdas) > 1:
            return WideLoss(self._matrix, path.problem).solve_ridge_path(lambdas)[:, None]
        return super().solve_path(path, lambdas)

    def evaluate_start(self) -> tuple[Floats, Floats]:
        """Each penalized coefficient's absolute gradient and curvature in the constant model."""
        objective = Objective.from_lambda(self._problem, 1.0)
        loss = self._create_loss(objective)
        point = loss.evaluate(_compute_start(objective), True)
        scale = np.tile(objective.coordinates.penalty_scale, objective.shape[0])
        scale[scale == 0] = np.inf
        return np.abs(point.gradient) / scale, loss.curvature / scale**2

    def _compute_warm_start(self, objective: Objective) -> Floats:
        """From zero, a lasso with more terms than rows would free more terms than it has rank."""
        problem, lambda_ = objective.problem, objective.lambda_
        start, path = _compute_start(objective), RegularizationPath(problem)
        if problem.is_wide and problem.l1_ratio and problem.design.row_count < objective.shape[1]:
            current = float(self.evaluate_start()[0].max()) / problem.l1_ratio
            lowest = max(lambda_, _MIN_CONTINUATION_FRACTION * current)
            with suppress(FitFailed):
                while (current := current * _CONTINUATION_FACTOR) > lowest:
                    start = self.solve_path_point(path, current).ravel()
        return start

    def _create_loss(self, objective: Objective) -> Loss:
        return WideLoss(self._matrix, objective.problem) if self._matrix else DenseLoss(objective)

    def _extend_path(self, path: RegularizationPath, objective: Objective) -> Floats:
        lambda_, problem = objective.lambda_, objective.problem
        solved = [each for each in path.gammas if each > 0 and lambda_ > 0]
        nearest = solved[np.abs(np.log(solved) - math.log(lambda_)).argmin()] if solved else None
        start = _compute_start(objective) if nearest is None else path.gammas[nearest].ravel()
        # Only one fold's Hessian is kept, so that memory does not grow with the folds.
        if self._cached and self._cached[0] is problem and solved and nearest == solved[-1]:
            _, loss, point = self._cached
            if problem.family.is_quadratic or problem.is_wide:
                point = loss.evaluate(start, False)
        else:
            loss = self._create_loss(objective)
            point = loss.evaluate(start, True)
        tolerance = _WIDE_PATH_TOLERANCE if problem.is_wide else _FULL_TOLERANCE
        is_approximate = lambda_ > 0 and not problem.is_wide
        if is_approximate and problem.family.is_quadratic:
            penalty = ElasticNet.from_objective(objective)
            result = _Result(loss.minimize_model(point, penalty, math.inf), point, [])
        else:
            result = _iterate(objective, loss, point, tolerance, SolverOptions(), is_approximate)
        if result.nonconvergence_reason:
            raise FitFailed("not_converged", f"In a fold, {result.nonconvergence_reason}.")
        # Coordinates differ at λ = 0, and a wide loss's preconditioner depends on λ.
        is_reusable = lambda_ > 0 and (problem.l1_ratio > 0 or not problem.is_wide)
        self._cached = (problem, loss, result.last) if is_reusable else None
        return result.gamma.reshape(objective.shape)


def select_solver(problem: Problem) -> Solver:
    """The default solver for `problem` and its folds."""
    return create_solver(problem.family) if problem.is_smooth_and_dense else ProximalNewton(problem)


def _compute_start(objective: Objective) -> Floats:
    bounds = objective.problem.compute_gamma_bounds(objective.coordinates)
    return np.asarray(np.clip(objective.compute_intercept_only_start(), *bounds)).ravel()


def _iterate(
    objective: Objective,
    loss: Loss,
    point: Evaluation,
    tolerance: float,
    options: SolverOptions,
    is_approximate: bool,
) -> _Result:
    """With `is_approximate`, a step that gains under PATH_TOLERANCE is the last, unevaluated."""
    penalty, problem = ElasticNet.from_objective(objective), objective.problem
    is_quadratic, weight = problem.family.is_quadratic, objective.total_weight
    may_diverge = objective.lambda_ == 0 and not is_quadratic
    cost = point.loss + penalty.evaluate(point.gamma)
    history, max_steps = [cost / weight], options.max_iterations or _DEFAULT_ITERATIONS
    residual, change, divergent_count, initial_cost = math.inf, 0.0, 0, cost
    stalled_count, lowest_residual = 0, math.inf
    while True:
        gamma, curvature = point.gamma, loss.curvature + penalty.ridge
        violations = penalty.compute_violations(gamma, point.gradient)
        previous_residual, residual = residual, float(violations @ (violations / curvature))
        rounding = len(gamma) * (4e-15 * float(np.sqrt(curvature) @ np.abs(gamma))) ** 2
        if problem.is_wide:
            rounding /= len(gamma)
        max_residual = tolerance * cost + rounding
        if residual <= max_residual and change <= _MIN_DIVERGENT_CHANGE:
            return _Result(gamma, point, history)
        relative = residual / max(cost, 1e-300)
        options.on_step(estimate_progress(relative, tolerance), history)
        if len(history) > max_steps:
            return _Result(gamma, point, history, _explain(f"max_iterations ({max_steps}) ran out"))

        is_linear_system = is_quadratic and problem.is_wide and penalty.is_smooth
        forcing = 0.0 if is_linear_system else min(1e-2, math.sqrt(relative))
        target = loss.minimize_model(point, penalty, max(forcing * residual, max_residual / 4))
        step = target - gamma
        slope = float(point.gradient @ step) + penalty.evaluate(target) - penalty.evaluate(gamma)
        gain = -slope - float((penalty.ridge * step) @ step) / 2
        if is_approximate and gain <= 2 * PATH_TOLERANCE * cost:
            return _Result(target, point, history)
        if may_diverge:
            change = bound_margin_change(objective, step.reshape(objective.shape))
            is_divergent = change > _MIN_DIVERGENT_CHANGE and gain < _DIVERGENT_GAP * initial_cost
            divergent_count = divergent_count + 1 if is_divergent else 0
            if divergent_count >= _DIVERGENT_STEPS:
                raise FitFailed(
                    "separable",
                    "The terms separate the target's classes or zeros, so at λ = 0 the "
                    'coefficients grow without end and no optimum exists. Use λ > 0, or "auto".',
                )

        refresh = may_diverge or residual > _MAX_REUSE_CONTRACTION * previous_residual
        refresh |= not is_approximate and len(history) == 1
        for halvings in range(_MAX_HALVINGS):
            trial = loss.evaluate(gamma + step / 2**halvings if halvings else target, refresh)
            trial_cost = trial.loss + penalty.evaluate(trial.gamma)
            noise = 100 * ROUNDING_ERROR * cost + math.sqrt(rounding * abs(cost))
            if trial_cost - cost <= 1e-4 * slope / 2**halvings + noise:
                break
        else:
            return _Result(gamma, point, history, _explain("rounding stopped it"))
        is_stalled = trial_cost >= cost * (1 - ROUNDING_ERROR) and residual > lowest_residual / 2
        stalled_count, lowest_residual = (
            is_stalled * (stalled_count + 1),
            min(lowest_residual, residual),
        )
        if stalled_count >= _MAX_STALLED_STEPS:
            return _Result(gamma, point, history, _explain("rounding stopped it"))
        point, cost = trial, trial_cost
        history.append(min(history[-1], cost / weight))


def _explain(cause: str) -> str:
    return f"{cause} before the optimality conditions held"
