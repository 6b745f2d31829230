"""Chooses the smooths' penalties that maximize the marginal likelihood on some rows.

It alternates θ with the update of MacKay, Fellner and Schall.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Family
from regfit_worker.numerics.design.matrix import Columns
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.solvers.lbfgs_iteration import iterate_lbfgs
from regfit_worker.numerics.splines.curvature import (
    Curvature,
    InverseCurvature,
    compute_curvature,
    select_dense_modes,
)
from regfit_worker.numerics.splines.objective import SparseBlock, SplineObjective
from regfit_worker.numerics.splines.smooth import Smooth

# Updates stop once they change the degrees of freedom by less than this fraction.
_SETTLED_CHANGE = 0.015
# The dense block is computed again when it lacks this fraction of the modes that belong in it.
_MAX_STALE_FRACTION = 0.15
_MAX_UPDATE_FACTOR = 50.0
_MIN_PAIR_DEGREES_OF_FREEDOM = 0.5
# In units of the log likelihood, how close to the optimum the smoothing needs θ.
_SMOOTHING_GAP = 0.15
_SMOOTHING_OPTIONS = SolverOptions(max_iterations=30)


@dataclass(frozen=True)
class SplineProblem:
    """What all folds share. `unit_weight` is the weight of one independent observation."""

    columns: Columns
    family: Family
    inputs: list[dict[str, Any]]
    intercept: Floats
    unit_weight: float
    named_pairs: Sequence[Sequence[str]]
    finds_pairs: bool
    monotone: Mapping[str, str]
    max_terms: int


class Smoothing:
    """The pairs in `named_keys` are never dropped. `unit_variance` is that of one row's score."""

    def __init__(self, problem: SplineProblem, rows: NDArray[np.integer[Any]]) -> None:
        self._problem, self._rows = problem, rows
        self._objective: SplineObjective | None = None
        self._curvature: Curvature | None = None
        self.smooths: list[Smooth] = []
        self.named_keys: list[tuple[tuple[str, None], ...]] = []
        self.intercept = problem.intercept[:, None]
        self.dispersion = problem.unit_weight
        columns, outputs = problem.columns, np.repeat(self.intercept, len(rows), axis=1)
        if columns.offsets is not None:
            outputs += columns.offsets[rows]
        weights = None if columns.weights is None else columns.weights[rows]
        information = problem.family.compute_information(outputs, columns.target[rows], weights)
        self.unit_variance = 1 / max(float(information.mean()), 1e-300)

    def release_blocks(self) -> None:
        self._objective = None

    def get_objective(self) -> SplineObjective:
        if self._objective is None or self._objective.smooths != self.smooths:
            self._objective, self._curvature = self.build_objective(self._rows), None
        return self._objective

    def get_curvature(self, objective: SplineObjective, gamma: Floats) -> Curvature:
        if curvature := self._curvature:
            expected = select_dense_modes(objective, curvature.diagonal)
            if np.isin(expected, curvature.dense).mean() > 1 - _MAX_STALE_FRACTION:
                return curvature
        self._curvature = compute_curvature(objective, gamma)
        return self._curvature

    def update(self, count: int) -> SplineObjective:
        """Alternates θ and the smoothing, and then drops the pairs that have come to nothing."""
        objective = self.get_objective()
        point = objective.evaluate(self.gather_gamma())
        previous = np.zeros(len(objective.ridge))
        for index in range(count):
            self.set_ridge(objective, None)
            # Without a quadratic loss, the curvature follows θ, which moves most in the first step.
            if index == 1 and not self._problem.family.is_quadratic:
                self._curvature = None
            curvature = self.get_curvature(objective, point.gamma)
            inverse = InverseCurvature(curvature, objective.ridge)
            floor = _SMOOTHING_GAP / objective.total_weight * self.dispersion

            # Until the dispersion has been estimated, J stands in for it.
            def get_max_gap(cost: float, floor: float = floor) -> float:
                return min(floor, cost / len(self._rows))

            point = iterate_lbfgs(
                objective, point, inverse.solve, get_max_gap, _SMOOTHING_OPTIONS
            ).last
            freedom = self.record_degrees_of_freedom(objective, inverse)
            if not self._problem.family.has_classes:
                self.dispersion = self._estimate_dispersion(objective, point.gamma, freedom.sum())
            self.intercept = point.gamma[:, :1]
            for smooth, modes in zip(self.smooths, objective.slices, strict=True):
                smooth.gamma = point.gamma[:, modes]
                shares = smooth.spectra * objective.ridge[modes]
                signal = shares @ (np.square(smooth.gamma).sum(axis=0) * objective.ridge[modes])
                factors = signal / self.dispersion / (shares @ freedom[modes] + 1e-300)
                factors = factors.clip(1 / _MAX_UPDATE_FACTOR, _MAX_UPDATE_FACTOR)
                smooth.strengths = np.minimum(smooth.strengths * factors, 1e6 * self.unit_variance)
            if np.abs(freedom - previous).sum() < _SETTLED_CHANGE * freedom.sum():
                break
            previous = freedom
        self.smooths = [
            each
            for each in self.smooths
            if len(each.modes) == 1
            or each.key in self.named_keys
            or each.effective_degrees_of_freedom > _MIN_PAIR_DEGREES_OF_FREEDOM
        ]
        return objective

    def _estimate_dispersion(
        self, objective: SplineObjective, gamma: Floats, freedom: float
    ) -> float:
        """Pearson's statistic, for each residual degree of freedom."""
        family, beta = objective.family, objective.compute_beta(gamma)

        def map_block(block: SparseBlock) -> tuple[float]:
            return (
                family.sum_pearson_squares(
                    block.compute_outputs(beta), block.target, block.weights
                ),
            )

        count = objective.total_weight / self._problem.unit_weight
        (squares,) = objective.sum_blocks(map_block)
        return float(max(squares / max(count - freedom, count / 20), 1e-300))

    def record_degrees_of_freedom(
        self, objective: SplineObjective, inverse: InverseCurvature
    ) -> Floats:
        freedom = inverse.compute_degrees_of_freedom()
        for smooth, modes in zip(objective.smooths, objective.slices, strict=True):
            smooth.effective_degrees_of_freedom = float(freedom[modes].sum())
        return freedom

    def set_ridge(self, objective: SplineObjective, lambda_: float | None) -> None:
        for smooth, modes in zip(objective.smooths, objective.slices, strict=True):
            variances = (
                smooth.variances if lambda_ is None else smooth.difference_variances / lambda_
            )
            objective.ridge[modes] = 1 / (variances + 1e-20 * self.unit_variance)

    def build_objective(self, rows: NDArray[np.integer[Any]]) -> SplineObjective:
        problem = self._problem
        return SplineObjective(
            problem.columns, rows, problem.family, problem.inputs, list(self.smooths)
        )

    def gather_gamma(self, smooths: Sequence[Smooth] | None = None) -> Floats:
        return np.hstack([self.intercept, *(each.gamma for each in smooths or self.smooths)])
