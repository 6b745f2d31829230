"""The elastic net penalty with bounds, over the flattened coordinates γ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.objective import Objective


class ElasticNet(NamedTuple):
    """Σ lasso · |γ| + ½ Σ ridge · γ², for lower ≤ γ ≤ upper."""

    lasso: Floats
    ridge: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def from_objective(cls, objective: Objective) -> ElasticNet:
        problem, ratio = objective.problem, objective.problem.l1_ratio
        lasso = np.minimum(objective.lambda_ * ratio * objective.coordinates.penalty_scale, 1e300)
        ridge = (1 - ratio) * objective.penalty.diagonal
        arrays = (lasso, ridge, *problem.compute_gamma_bounds(objective.coordinates))
        return cls(*np.tile(arrays, objective.shape[0]))

    @property
    def is_smooth(self) -> bool:
        """Whether it is a ridge, with each coordinate either unbounded or held at one value."""
        is_unbounded = np.isinf(self.lower) & np.isinf(self.upper)
        return not self.lasso.any() and bool((is_unbounded | (self.lower == self.upper)).all())

    def select(self, indexes: NDArray[np.intp]) -> ElasticNet:
        return ElasticNet(*(each[indexes] for each in self))

    def evaluate(self, gamma: Floats) -> float:
        return float(self.lasso @ np.abs(gamma) + (self.ridge * gamma) @ gamma / 2)

    def compute_violations(self, gamma: Floats, gradient: Floats) -> Floats:
        """The smallest subgradient of m · J, given the loss's `gradient`. It is 0 at an optimum."""
        smooth = gradient + self.ridge * gamma
        rising = np.minimum(smooth + np.where(gamma < 0, -self.lasso, self.lasso), 0.0)
        falling = np.maximum(smooth + np.where(gamma > 0, self.lasso, -self.lasso), 0.0)
        return rising * (gamma < self.upper) + falling * (gamma > self.lower)

    def find_free(self, gamma: Floats) -> NDArray[np.bool_]:
        """Where the penalty is differentiable and no bound is active."""
        return ((gamma != 0) | (self.lasso == 0)) & (self.lower < gamma) & (gamma < self.upper)

    def apply_proximal_step(self, gamma: Floats, gradient: Floats, curvature: Floats) -> Floats:
        """The minimum of the penalty plus a quadratic with the diagonal Hessian `curvature`."""
        linear = curvature * gamma - gradient
        shrunk = linear - np.clip(linear, -self.lasso, self.lasso)
        return np.asarray(np.clip(shrunk / (curvature + self.ridge), self.lower, self.upper))
