"""Keeps a spline model monotone in an input, whatever the other inputs are.

Between two knots, the model's increase is the curve's plus that of each pair at the other input's
worst value. Those values are independent, so each interval has one most violated linear constraint.
A step adds such constraints until none is violated, and solves the dual problem over them.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.solvers.lbfgs_iteration import InverseOperator
from regfit_worker.numerics.splines.objective import SplineObjective

_MAX_ROUNDS = 30
# Relative to the largest coefficient.
_MAX_VIOLATION = 1e-7
_MARGIN = 1e-12


class MonotoneCurve:
    """`parts` has each smooth's term indexes, with a row per knot of the input.

    With them come the interval that contains each of the curve's, and the fraction that it covers.
    """

    def __init__(self, objective: SplineObjective, name: str, sign: float) -> None:
        self.sign = sign
        self.parts = []
        basis, knots = objective.basis, None
        for smooth, terms in zip(basis.smooths, basis.slices, strict=True):
            table = np.arange(terms.start, terms.stop).reshape(smooth[0].width, -1)
            for axis, by_knot in zip(smooth, (table, table.T), strict=False):
                if (axis.input_name, axis.part) == (name, None) and axis.knots is not None:
                    # The curve comes before the pairs.
                    knots = axis.knots if knots is None else knots
                    intervals = axis.knots.searchsorted(knots[:-1], "right") - 1
                    fractions = np.diff(knots) / np.diff(axis.knots)[intervals]
                    self.parts.append((by_knot, intervals, fractions))

    def find_worst_cases(self, beta: Floats) -> tuple[Floats, Floats]:
        """Each interval's least increase in the required direction, and its gradient by β."""
        intervals = np.arange(len(self.parts[0][1]))
        gradients = np.zeros((len(intervals), len(beta)))
        for table, indexes, fractions in self.parts:
            worst = (self.sign * np.diff(beta[table], axis=0)).argmin(axis=1)[indexes]
            gradients[intervals, table[indexes + 1, worst]] = self.sign * fractions
            gradients[intervals, table[indexes, worst]] = -self.sign * fractions
        return gradients @ beta, gradients


class MonotoneConstraints:
    """For a family with one output. `directions` is the option `monotone`."""

    def __init__(self, objective: SplineObjective, directions: Mapping[str, str]) -> None:
        self._objective = objective
        curves = (
            MonotoneCurve(objective, name, 1.0 if direction == "increasing" else -1.0)
            for name, direction in directions.items()
        )
        self._curves = [curve for curve in curves if curve.parts]
        self._active = np.empty((0, len(objective.ridge)))

    def project(self, gamma: Floats, step: Floats, solve: InverseOperator) -> Floats:
        """The feasible step that is nearest to `step`, in the metric that `solve` inverts."""
        target, rows = gamma[0] + step[0], self._active
        moves = solve(rows[:, None])[:, 0] if len(rows) else rows
        for _ in range(_MAX_ROUNDS):
            multipliers = _solve_dual(rows @ moves.T, rows @ target)
            projected = target + multipliers @ moves
            self._active = rows[multipliers > 0]
            if not len(violated := self._find_violated(projected)):
                break
            rows = np.vstack([rows, violated])
            moves = np.vstack([moves, solve(violated[:, None])[:, 0]])
        return np.asarray(projected - gamma)

    def repair(self, beta: Floats) -> Floats:
        """Moves each curve by what rounding left of its violations, so that none remains."""
        beta = beta.copy()
        for curve in self._curves:
            margin = _MARGIN * np.abs(beta[0, 1:]).max() * (len(curve.parts) > 1)
            shortfalls = np.maximum(0.0, margin - curve.find_worst_cases(beta[0])[0])
            terms = curve.parts[0][0][:, 0]
            values = curve.sign * beta[0, terms] + np.append(0.0, shortfalls.cumsum())
            beta[0, terms] = curve.sign * (values if margin else np.maximum.accumulate(values))
        return beta

    def _find_violated(self, gamma: Floats) -> Floats:
        beta = self._objective.compute_beta(gamma[None])[0]
        limit = -_MAX_VIOLATION * np.abs(beta[1:]).max(initial=0.0)
        cases = (curve.find_worst_cases(beta) for curve in self._curves)
        rows = np.vstack([np.empty((0, len(beta))), *(g[slack < limit] for slack, g in cases)])
        return self._objective.transform_gradient(rows) if len(rows) else rows


def _solve_dual(matrix: Floats, slacks: Floats) -> Floats:
    """The μ ≥ 0 that minimizes ½ μᵀ matrix μ + slacksᵀμ."""
    if not len(slacks):
        return slacks
    scale = matrix.diagonal() ** -0.5
    # Constraints can be linearly dependent.
    lower = np.linalg.cholesky(matrix * scale * scale[:, None] + 1e-11 * np.eye(len(scale)))
    right_side = solve_triangular(lower, -slacks * scale, lower=True)
    size = np.abs(right_side).max() or 1.0
    return np.asarray(nnls(lower.T, right_side / size, maxiter=50 * len(scale))[0] * scale * size)
