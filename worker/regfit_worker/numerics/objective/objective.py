"""J = (Σ loss + penalty) / m, as a function of the coordinates γ."""

from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.matrix import Design
from regfit_worker.numerics.linalg.factorization import Inverse, invert_by_cholesky, invert_by_qr
from regfit_worker.numerics.objective.derivatives import Sums, compute_hessian_root, sum_derivatives
from regfit_worker.numerics.objective.penalty import Penalty
from regfit_worker.numerics.objective.problem import (
    MAX_CONDITION,
    MAX_UNPENALIZED_CONDITION,
    Problem,
)


class Point(NamedTuple):
    """The loss and its derivatives by γ. They hold for every λ that shares these coordinates.

    The Hessian may be reused from another point. It then overstates the curvature here by a
    factor of at most exp(drift).
    """

    gamma: Floats
    loss: float
    gradient: Floats
    hessian: Floats | None
    drift: float = 0.0


class Objective:
    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem = problem
        self.penalty = penalty
        self.lambda_, self.coordinates = penalty.lambda_, penalty.coordinates
        self.total_weight = problem.design.total_weight
        self.shape = (problem.family.output_count, len(penalty.diagonal))

    @classmethod
    def from_lambda(cls, problem: Problem, lambda_: float) -> Objective:
        return cls(problem, Penalty.create_ridge(lambda_, problem.get_coordinates(lambda_)))

    def restrict_to(self, sample: Design) -> Objective:
        """The estimate of J from a sample of the rows, in the same coordinates."""
        penalty = self.penalty.rescale(sample.total_weight / self.total_weight)
        return Objective(self.problem.restrict_to(sample), penalty)

    def compute_intercept_only_start(self) -> Floats:
        """The optimum as λ goes to infinity."""
        gamma = np.zeros(self.shape)
        gamma[:, 0] = self.problem.family.compute_intercept(self.problem.baseline_prediction)
        return gamma

    def evaluate(self, gamma: Floats, with_hessian: bool) -> Point:
        problem, beta = self.problem, self.coordinates.compute_beta(gamma)
        sums = sum_derivatives(problem.design, problem.family, beta, with_hessian)
        return self.build_point(gamma, sums)

    def build_point(self, gamma: Floats, sums: Sums) -> Point:
        hessian = None if sums.hessian is None else self.coordinates.transform_hessian(sums.hessian)
        return Point(gamma, sums.loss, self.coordinates.transform_gradient(sums.gradient), hessian)

    def compute_cost(self, point: Point) -> float:
        return (point.loss + self.penalty.evaluate(point.gamma)) / self.total_weight

    def compute_gradient(self, point: Point) -> Floats:
        """The gradient of m · J."""
        return point.gradient + self.penalty.diagonal * point.gamma

    def invert_hessian(self, point: Point) -> Inverse:
        """The inverse Hessian of m · J. An ill-conditioned one costs another pass."""
        assert point.hessian is not None
        max_condition = MAX_CONDITION if self.lambda_ > 0 else MAX_UNPENALIZED_CONDITION
        diagonal = self._tile_outputs(self.penalty.diagonal)
        if inverse := invert_by_cholesky(point.hessian, diagonal, max_condition):
            return inverse
        problem, coordinates = self.problem, self.coordinates
        beta = coordinates.compute_beta(point.gamma)
        root = compute_hessian_root(problem.design, problem.family, beta)
        root = coordinates.transform_gradient(root).reshape(len(root), -1)
        scale = self._tile_outputs(coordinates.penalty_scale)
        return invert_by_qr(root, self.lambda_, scale, problem.noise)

    def _tile_outputs(self, values: Floats) -> Floats:
        return values if self.shape[0] == 1 else np.tile(values, self.shape[0])
