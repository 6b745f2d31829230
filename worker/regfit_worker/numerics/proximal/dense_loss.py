"""The loss with its whole Hessian, which is reused while it predicts well."""

from typing import NamedTuple, Protocol

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.proximal.active_set import ActiveSet
from regfit_worker.numerics.proximal.elastic_net import ElasticNet

# Below this fraction of the baseline's loss, the moments have cancelled too many digits.
_MIN_LOSS_FRACTION = 1e-4
_MAX_RELATIVE_RESIDUAL = 1e-20


class Evaluation(NamedTuple):
    """The summed loss and its gradient at `gamma`. The arrays are flat."""

    gamma: Floats
    loss: float
    gradient: Floats


class Loss(Protocol):
    """`curvature` approximates the Hessian's diagonal, and is positive."""

    curvature: Floats

    def evaluate(self, gamma: Floats, refresh: bool) -> Evaluation:
        """With `refresh`, the Hessian is also updated."""

    def minimize_model(self, point: Evaluation, penalty: ElasticNet, max_residual: float) -> Floats:
        """The minimum of `penalty` plus the loss's quadratic model at `point`."""


class DenseLoss:
    """The first evaluation must `refresh`."""

    def __init__(self, objective: Objective) -> None:
        self._objective, self._origin = objective, None
        if objective.problem.family.is_quadratic:
            start = objective.compute_intercept_only_start()
            self._origin = objective.build_point(start, objective.problem.moments)
            self._set_hessian(self._origin.hessian)

    def evaluate(self, gamma: Floats, refresh: bool) -> Evaluation:
        if origin := self._origin:
            shift = gamma - origin.gamma[0]
            gradient = origin.gradient[0] + self._active_set.hessian @ shift
            loss = origin.loss + float(shift @ (origin.gradient[0] + gradient)) / 2
            if loss > _MIN_LOSS_FRACTION * origin.loss:
                return Evaluation(gamma, loss, gradient)
        point = self._objective.evaluate(
            gamma.reshape(self._objective.shape), refresh and not origin
        )
        self._set_hessian(point.hessian)
        return Evaluation(gamma, point.loss, point.gradient.ravel())

    def minimize_model(self, point: Evaluation, penalty: ElasticNet, max_residual: float) -> Floats:
        # The minimum is nearly exact at any `max_residual`, since that costs no pass over the rows.
        squared = min(max_residual, _MAX_RELATIVE_RESIDUAL * abs(point.loss)) / len(point.gamma)
        return self._active_set.minimize(point.gamma, point.gradient, penalty, abs(squared) ** 0.5)

    def _set_hessian(self, hessian: Floats | None) -> None:
        if hessian is not None:
            self._active_set = ActiveSet(hessian)
            self.curvature = self._active_set.curvature
