"""Minimizes a quadratic plus an elastic net exactly, by an active-set method."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.deadline import check_deadline
from regfit_worker.numerics.proximal.elastic_net import ElasticNet

# Relative to the diagonal. It makes redundant terms factorable, and iteration removes its bias.
_DAMPING = 1e-13
_MIN_ENTERING_COUNT = 16
_MAX_REFINEMENTS = 3


class ActiveSet:
    """Keeps the Cholesky factor of the free coordinates' block of `hessian` between calls."""

    def __init__(self, hessian: Floats) -> None:
        self.hessian = hessian
        self.curvature = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0)
        self._ridge = np.zeros(len(hessian))
        self._order = np.empty(0, np.intp)
        self._factor = np.empty((0, 0), order="F")

    def minimize(
        self, start: Floats, gradient: Floats, penalty: ElasticNet, max_violation: float = 0.0
    ) -> Floats:
        """`gradient` is the quadratic's at `start`, which must be within the bounds.

        `max_violation` applies to each coordinate's violation over the root of its curvature.
        """
        if not np.array_equal(penalty.ridge, self._ridge):
            self._ridge, self._order = penalty.ridge, self._order[:0]
        gamma, scale = start.copy(), np.sqrt(self.curvature + penalty.ridge)
        refinement_count = 0
        for _ in range(100 + 10 * len(gamma)):
            check_deadline()
            violations = penalty.compute_violations(gamma, gradient)
            sizes, is_free = np.abs(violations) / scale, penalty.find_free(gamma)
            noise = max(max_violation, 1e-15 * float(scale @ np.abs(gamma)))
            if not sizes.max() > noise or refinement_count > _MAX_REFINEMENTS:
                break
            entering = np.flatnonzero(~is_free & (sizes > noise))
            limit = max(_MIN_ENTERING_COUNT, np.count_nonzero(is_free) // 4)
            entering = entering[np.argsort(-sizes[entering])[:limit]]
            step = self._compute_step(is_free, entering, violations)
            moved, change, is_blocked = self._take_step(gamma, step, violations, penalty)
            refinement_count = 0 if is_blocked or step[entering].any() else refinement_count + 1
            gamma, gradient = moved, gradient + change
        return gamma

    def _compute_step(
        self, is_free: NDArray[np.bool_], entering: NDArray[np.intp], violations: Floats
    ) -> Floats:
        """Newton's step, without the `entering` coordinates that it would move uphill."""
        is_included = is_free.copy()
        is_included[entering] = True
        while True:
            step = np.zeros(len(is_free))
            if not is_included.any():
                return step
            self._update_factor(is_included)
            step[self._order] = -lapack.dpotrs(self._factor, violations[self._order], lower=1)[0]
            uphill = entering[step[entering] * violations[entering] > 0]
            if not len(uphill):
                return step
            is_included[uphill] = False

    def _take_step(
        self, gamma: Floats, step: Floats, violations: Floats, penalty: ElasticNet
    ) -> tuple[Floats, Floats, bool]:
        """The new γ, the change of the gradient, and whether a zero or a bound limited the step."""
        signs = np.sign(np.where(gamma == 0, step, gamma)) * (penalty.lasso > 0)
        lower = np.where(signs > 0, np.maximum(penalty.lower, 0.0), penalty.lower)
        upper = np.where(signs < 0, np.minimum(penalty.upper, 0.0), penalty.upper)
        moved = np.clip(gamma + step, lower, upper)
        blocked = np.flatnonzero(moved != gamma + step)
        change = self.hessian @ (moved - gamma)
        if not len(blocked):
            return moved, change, False
        lengths = (moved - gamma)[blocked] / step[blocked]
        length, shift = lengths.min(), moved - gamma
        # Projection fixes many coordinates at once, but only the shortened step always descends.
        projected_change = shift @ (violations + (change + penalty.ridge * shift) / 2)
        if not projected_change < (violations @ step) * length * (1 - length / 2):
            first = blocked[lengths == length]
            lower[first] = upper[first] = moved[first]
            moved = np.clip(gamma + length * step, lower, upper)
            change = self.hessian @ (moved - gamma)
        return moved, change, True

    def _update_factor(self, is_included: NDArray[np.bool_]) -> None:
        """Refactors only from the first coordinate that has left."""
        is_kept = is_included[self._order]
        count = len(is_kept) if is_kept.all() else int(is_kept.argmin())
        is_new = is_included.copy()
        is_new[self._order] = False
        order = np.concatenate([self._order[is_kept], np.flatnonzero(is_new)])
        if count == len(order) == len(self._factor):
            return
        factor = np.zeros((len(order), len(order)), order="F")
        factor[:count, :count] = self._factor[:count, :count]
        if len(tail := order[count:]):
            rows = self.hessian[tail].take(order, axis=1)
            schur = rows[:, count:]
            if count:
                leading = self._factor[:count, :count]
                factor[count:, :count] = lapack.dtrtrs(leading, rows[:, :count].T, lower=1)[0].T
                schur = schur - factor[count:, :count] @ factor[count:, :count].T
            for damping in _DAMPING * 100.0 ** np.arange(8):
                diagonal = self._ridge[tail] + damping * self.curvature[tail]
                factor[count:, count:], failed = lapack.dpotrf(schur + np.diag(diagonal), lower=1)
                if not failed:
                    break
        self._order, self._factor = order, factor
