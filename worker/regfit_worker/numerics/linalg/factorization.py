"""The inverse of a penalized Hessian: by Cholesky when that is safe, else by rank-revealing QR."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from regfit_core.basis.terms import Floats


@dataclass(frozen=True)
class CholeskyInverse:
    """`condition` estimates the condition number of the matrix scaled to a unit diagonal."""

    upper: Floats
    scale: Floats
    condition: float

    @property
    def rank(self) -> int:
        return len(self.scale)

    def solve(self, gradient: Floats) -> Floats:
        solved: Floats = lapack.dpotrs(self.upper, gradient.ravel() * self.scale)[0]
        return (solved * self.scale).reshape(gradient.shape)

    def compute_root(self) -> Floats:
        """C with CCᵀ the inverse."""
        inverted: Floats = lapack.dtrtri(self.upper)[0]
        return inverted * self.scale[:, None]


@dataclass(frozen=True)
class QrInverse:
    """Where the matrix is singular, it solves for the step of minimum penalized norm."""

    matrix: Floats
    condition: float = np.inf

    @property
    def rank(self) -> int:
        return int(self.matrix.shape[1])

    def solve(self, gradient: Floats) -> Floats:
        solved: Floats = self.matrix @ (gradient.ravel() @ self.matrix)
        return solved.reshape(gradient.shape)

    def compute_root(self) -> Floats:
        return self.matrix


Inverse = CholeskyInverse | QrInverse


def invert_by_cholesky(
    hessian: Floats, ridge: Floats, max_condition: float
) -> CholeskyInverse | None:
    """The inverse of hessian + diag(ridge), or None above `max_condition`."""
    diagonal = hessian.diagonal() + ridge
    if not diagonal.min() > 0:
        return None
    scale = diagonal**-0.5
    scaled = hessian * scale
    scaled *= scale[:, None]
    scaled.flat[:: len(scaled) + 1] = 1.0
    upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
    reciprocal = 0.0 if failed else lapack.dpocon(upper, 1.0)[0]
    return CholeskyInverse(upper, scale, 1 / reciprocal) if reciprocal * max_condition > 1 else None


def invert_by_qr(root: Floats, lambda_: float, penalty_scale: Floats, noise: float) -> QrInverse:
    """The inverse of rootᵀroot + λ diag(penalty_scale²). The scale is 0 for the intercepts.

    A column that the others explain to within `noise` of its length counts as redundant.
    """
    order = np.argsort(penalty_scale > 0, kind="stable")
    penalty_scale = penalty_scale[order]
    intercept_count = int(np.count_nonzero(penalty_scale == 0))
    stacked = root[:, order]
    if lambda_ > 0:
        stacked = np.vstack([stacked, np.diag(np.sqrt(lambda_) * penalty_scale)])
    lengths = np.linalg.norm(stacked, axis=0)
    lengths[lengths == 0] = 1.0
    upper = compute_r_factor(stacked / lengths)

    # The intercepts are solved for last, whatever the other coefficients are.
    slopes = _whiten(
        upper[intercept_count:, intercept_count:],
        lengths[intercept_count:] / penalty_scale[intercept_count:],
        noise,
    )
    intercepts = np.linalg.pinv(upper[:intercept_count, :intercept_count])
    inverse_root = np.block(
        [
            [intercepts, -intercepts @ upper[:intercept_count, intercept_count:] @ slopes],
            [np.zeros((len(slopes), intercepts.shape[1])), slopes],
        ]
    )
    return QrInverse((inverse_root / lengths[:, None])[np.argsort(order)])


def compute_r_factor(matrix: Floats) -> Floats:
    """The R of a QR factorization, without its rows of zeros. `matrix` is overwritten."""
    upper: Floats = qr(matrix, mode="raw", overwrite_a=True, check_finite=False)[1]
    return upper


def factorize_graded(matrix: Floats) -> tuple[Floats, Floats]:
    """L and orthonormal Q with matrix = L Qᵀ, L being well conditioned once its columns are scaled.

    Householder QR with sorted rows and pivoted columns errs on each row only in proportion to
    that row (Cox and Higham, 1998), so small entries keep their digits beside huge ones.
    """
    by_size = np.argsort(-np.abs(matrix).max(axis=0), kind="stable")
    q, r, pivots = qr(matrix.T[by_size], mode="economic", pivoting=True, check_finite=False)
    return r.T[np.argsort(pivots)], q[np.argsort(by_size)]


def _whiten(matrix: Floats, unit_size: Floats, noise: float) -> Floats:
    """W with matrix · W orthonormal. `unit_size` is each coefficient at a penalty of 1."""
    if not matrix.size:
        return np.zeros((matrix.shape[1], 0))
    _, upper, pivots = qr(matrix, mode="raw", pivoting=True, check_finite=False)
    rank = int(np.count_nonzero(np.abs(upper.diagonal()) > noise))
    whitening: Floats = solve_triangular(upper[:rank, :rank], np.eye(rank), check_finite=False)
    if rank == len(pivots):
        return np.asarray(whitening[np.argsort(pivots)])
    if rank == 0:
        return np.zeros((len(pivots), 0))

    # Drop dependencies at rounding level, which a weakly penalized column would amplify.
    dependencies = whitening @ upper[:rank, rank:]
    dependencies[np.abs(dependencies) < noise * np.linalg.norm(whitening, axis=1)[:, None]] = 0.0
    unit_size = unit_size[pivots]
    effects, directions = factorize_graded(np.hstack([np.eye(rank), dependencies]) * unit_size)
    sizes = np.abs(effects).max(axis=0)
    minimum_norm: Floats = (unit_size[:, None] * directions / sizes) @ np.linalg.solve(
        effects / sizes, whitening
    )
    return np.asarray(minimum_norm[np.argsort(pivots)])
