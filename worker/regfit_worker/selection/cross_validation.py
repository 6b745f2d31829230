"""Cross-validation: the loss on held-out rows, along a path of λ or for one model."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regfit_core.basis.partitions import sum_partitions
from regfit_core.basis.terms import Floats, Rows
from regfit_core.errors import FitFailed
from regfit_core.families.base import Family, Labels, Target
from regfit_core.families.metrics import Metrics, compute_weighted_sum
from regfit_worker.numerics.design.block import Block
from regfit_worker.numerics.design.matrix import Columns
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.objective.problem import Problem
from regfit_worker.numerics.solvers.base import RegularizationPath, Solution, Solver
from regfit_worker.selection.splitters import Split


class CrossValidationResult(NamedTuple):
    """`scores` has a column for every row of the data, and is NaN for a row not held out."""

    loss: float
    metrics: Metrics
    scores: Floats


class CrossValidation:
    """`folds` pairs each training set's path with its held-out rows. Losses are `cv_loss`."""

    def __init__(
        self, problem: Problem, solver: Solver, split: Split | None, on_fold: Callable[[], None]
    ) -> None:
        self.problem = problem
        self.solver = solver
        self.path = RegularizationPath(problem)
        part_rows, folds = split or ((), ())
        parts = [problem.restrict_to(problem.design.select_rows(rows, True)) for rows in part_rows]
        self.folds = [
            (RegularizationPath(problem.concatenate([parts[i] for i in training])), parts[held_out])
            for training, held_out in folds
        ]
        is_covered = sum(part.design.row_count for part in parts) == problem.design.row_count
        if is_covered and problem.l1_ratio and problem.family.is_quadratic and not problem.is_wide:
            problem.reuse_moments(parts)
        self._on_fold = on_fold
        self._held_out_weight = sum(held_out.design.total_weight for _, held_out in self.folds)

    def compute_losses(self, lambdas: Sequence[float]) -> list[float]:
        """Infinite where a fold has no optimum. λ = 0 must be passed alone."""
        total = np.zeros(len(lambdas))
        try:
            for path, held_out in self.folds:
                gammas = self.solver.solve_path(path, lambdas)
                betas = path.problem.get_coordinates(lambdas[0]).compute_beta(gammas)
                total += _sum_losses(held_out, betas)
                self._on_fold()
        except FitFailed:
            total[:] = np.inf
        losses: list[float] = np.where(total < np.inf, total, np.inf).tolist()
        return [loss / self._held_out_weight for loss in losses]

    def validate(
        self,
        lambda_: float,
        score_order: list[int],
        solve: Callable[[Objective], Solution] | None = None,
    ) -> CrossValidationResult | None:
        """The metrics of the held-out predictions, or None if a fold has no optimum.

        `solve` fits each fold, converged or not. By default, folds are solved to their optima.
        """
        columns, family = self.problem.design.columns, self.problem.family
        scores = np.full((len(family.to_scores), len(columns.target)), np.nan)
        try:
            for path, held_out in self.folds:
                if solve:
                    beta = solve(Objective.from_lambda(path.problem, lambda_)).beta
                else:
                    gamma = self.solver.solve_path_point(path, lambda_)
                    beta = path.problem.get_coordinates(lambda_).compute_beta(gamma)
                held_out.design.write_scores(family.to_scores @ beta, scores)
                self._on_fold()
        except FitFailed:
            return None
        rows = [each.rows for _, held_out in self.folds for each in held_out.design.partitions]
        return summarize_held_out(scores, rows, columns, family, score_order)


def summarize_held_out(
    scores: Floats, parts: Sequence[Rows], columns: Columns, family: Family, score_order: list[int]
) -> CrossValidationResult | None:
    """`parts` are the rows that were held out. None if the loss is not finite."""
    is_held_out = np.zeros(len(columns.target), bool)
    for part in parts:
        is_held_out[part] = True
    rows = slice(None) if is_held_out.all() else is_held_out
    labels = Labels(columns.target, columns.weights, score_order, columns.offsets).select(rows)
    held_out, target, weights = scores[:, rows], labels.target, labels.weights

    def sum_losses(scores: Floats, target: Target, weights: Floats | None) -> float:
        outputs = family.to_scores.T @ scores if len(scores) > 1 else scores
        return compute_weighted_sum(family.compute_losses(outputs, target), weights)

    total_weight = len(target) if weights is None else weights.sum()
    loss = float(sum_partitions(sum_losses, held_out, target, weights) / total_weight)
    if not loss * family.cv_loss_factor < np.inf:
        return None
    metrics = family.compute_metrics(held_out, labels)
    return CrossValidationResult(loss * family.cv_loss_factor, metrics, scores)


def _sum_losses(held_out: Problem, betas: Floats) -> Floats:
    design, family = held_out.design, held_out.family

    def map_block(block: Block) -> Floats:
        scores = block.add_offsets(block.compute_scores(betas.reshape(-1, betas.shape[-1])))
        by_lambda = scores.reshape(len(betas), family.output_count, -1)
        losses = (family.compute_losses(outputs, block.target) for outputs in by_lambda)
        return np.array([compute_weighted_sum(each, block.weights) for each in losses])

    if held_out.is_wide or not family.is_quadratic:
        totals: Floats = design.sweep(map_block, operator.add)
        return totals * family.cv_loss_factor
    # Squared error is quadratic in β, so the fold's moments give it without a pass.
    moments, offsets = held_out.moments, betas[:, 0] - held_out.baseline_beta
    slopes = 2 * moments.gradient + offsets @ held_out.gram
    squares: Floats = np.maximum(0.0, 2 * moments.loss + (offsets * slopes).sum(axis=1))
    return squares
