"""The penalty of m · J, with the coordinates in which it is diagonal."""

from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.coordinates import Coordinates


class Penalty(NamedTuple):
    """½ Σ diagonal · γ². The penalty owns `coordinates`, because only ridge allows a rotation."""

    lambda_: float
    coordinates: Coordinates
    diagonal: Floats

    @classmethod
    def create_ridge(cls, lambda_: float, coordinates: Coordinates) -> Penalty:
        return cls(lambda_, coordinates, np.minimum(lambda_ * coordinates.penalty_scale**2, 1e300))

    def rescale(self, factor: float) -> Penalty:
        return Penalty(self.lambda_ * factor, self.coordinates, self.diagonal * factor)

    def evaluate(self, gamma: Floats) -> float:
        return float(np.vdot(gamma * self.diagonal, gamma)) / 2
