"""Step halving, shared by the iterative solvers."""

from typing import Protocol

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.objective import Point

# J is a sum over many rows; relative changes below this are rounding error.
ROUNDING_ERROR = 1e-14
_ARMIJO_FRACTION = 1e-4
_MAX_HALVINGS = 200


class Differentiable(Protocol):
    """The methods of Objective that a first-order solver needs."""

    total_weight: float

    def evaluate(self, gamma: Floats, with_hessian: bool) -> Point: ...

    def compute_cost(self, point: Point) -> float: ...

    def compute_gradient(self, point: Point) -> Floats: ...


def search_line(
    objective: Differentiable,
    point: Point,
    cost: float,
    step: Floats,
    slope: float,
    with_hessian: bool,
) -> tuple[Point, float] | None:
    """The first of step, step/2, step/4, … that lowers J enough (Armijo), with its J; or None.

    `cost` is J at the point, and `slope` its derivative along the step.
    """
    length = 1.0
    for _ in range(_MAX_HALVINGS):
        gamma = point.gamma + length * step
        if gamma.tobytes() == point.gamma.tobytes():
            break
        trial = objective.evaluate(gamma, with_hessian)
        trial_cost = objective.compute_cost(trial)
        increase = trial_cost - cost
        if increase <= _ARMIJO_FRACTION * length * slope + ROUNDING_ERROR * cost:
            return trial, trial_cost
        # Far past the minimum J grows in proportion to the step, so halving would take long.
        length /= 2 if increase < -1e3 * length * slope else 16
    return None
