"""An approximate Hessian of a spline model: dense over the modes that the data determine.

The penalty holds most modes near zero, and for those the diagonal is enough. So the cost follows
the effective degrees of freedom, and not the number of terms. It serves as the preconditioner and
for the smoothing, so single precision suffices. Each class has a block of its own.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.splines.objective import SparseBlock, SplineObjective, build_sparse_rows

_MAX_DENSE_MODES = 900
# In rows × modes². The more rows there are, the closer to orthogonal the other modes are.
_MAX_DENSE_WORK = 8e9
_MIN_DENSE_MODES = 200
# The smallest ratio of the data's curvature to the penalty's for a mode to be dense.
_MIN_DENSE_RATIO = 0.02
# Relative to the diagonal, it covers the rounding of single precision.
_JITTER = 2e-6
# Above this size, the factorization is in single precision too.
_MAX_DOUBLE_MODES = 300


@dataclass(frozen=True)
class Curvature:
    """`diagonal` and `grams` have an item per score. `dense` indexes γ."""

    to_scores: Floats
    diagonal: Floats
    dense: NDArray[np.intp]
    grams: Floats

    def rescale(self, factor: float, diagonal: Floats) -> Curvature:
        """For `factor` times the rows, whose `diagonal` shows the modes that a sample missed."""
        grams, index = self.grams * factor, np.arange(len(self.dense))
        grams[:, index, index] += np.maximum(0, diagonal - 1.5 * factor * self.diagonal)[
            :, self.dense
        ]
        return replace(self, diagonal=diagonal, grams=grams)


class InverseCurvature:
    def __init__(self, curvature: Curvature, ridge: Floats) -> None:
        self._curvature, self._ridge = curvature, ridge
        self._inverse_diagonal = 1 / (curvature.diagonal + ridge)
        self._roots = [_invert_root(gram, ridge[curvature.dense]) for gram in curvature.grams]

    def solve(self, gradients: Floats) -> Floats:
        to_scores, dense = self._curvature.to_scores, self._curvature.dense
        by_score = to_scores @ gradients
        solved = by_score * self._inverse_diagonal
        for score, root in enumerate(self._roots):
            solved[..., score, dense] = by_score[..., score, dense] @ root @ root.T
        return np.asarray(to_scores.T @ solved)

    def compute_degrees_of_freedom(self) -> Floats:
        """How far the data and not the penalty determine each mode, summed over the outputs."""
        curvature, dense = self._curvature, self._curvature.dense
        fractions = curvature.diagonal * self._inverse_diagonal
        for row, root in zip(fractions, self._roots, strict=True):
            exact = 1 - self._ridge[dense] * np.einsum("ij,ij->i", root, root)
            row[dense] = np.maximum(exact, 1e-6 * row[dense])
        return np.asarray(fractions.mean(axis=0) * curvature.to_scores.shape[1])

    def compute_variances(self, objective: SplineObjective) -> Floats:
        """The posterior variance of each θ of a curve or a category, for a dispersion of 1."""
        dense, variances = (
            self._curvature.dense,
            np.zeros((len(self._roots), objective.basis.width)),
        )
        diagonal = self._inverse_diagonal.copy()
        diagonal[:, dense] = 0.0
        parts = zip(objective.smooths, objective.slices, objective.basis.slices, strict=True)
        for smooth, modes, terms in parts:
            if len(smooth.modes) == 1:
                rows = slice(*dense.searchsorted([modes.start, modes.stop]))
                values = smooth.select(dense[rows] - modes.start)
                for score, root in enumerate(self._roots):
                    covariance = root[rows] @ root[rows].T
                    variances[score, terms] = np.vecdot(values @ covariance, values)
                    variances[score, terms] += smooth.modes[0].sum_variances(diagonal[score, modes])
        return variances


def _invert_root(gram: Floats, ridge: Floats) -> Floats:
    """C with CCᵀ the inverse of gram + diag(ridge), or of that with a slightly larger diagonal."""
    diagonal = gram.diagonal() + ridge + 1e-300
    scale, dtype = diagonal**-0.5, np.float32 if len(gram) > _MAX_DOUBLE_MODES else np.float64
    matrix = gram * scale * scale[:, None]
    factorize, invert = lapack.get_lapack_funcs(("potrf", "trtri"), dtype=dtype)
    # Subnormal numbers would slow the factorization.
    matrix[np.abs(matrix) < 1e-10] = 0.0
    scaled = matrix.astype(dtype, copy=False)
    for jitter in _JITTER * 10.0 ** np.arange(7):
        np.fill_diagonal(scaled, 1 + jitter * gram.diagonal() / diagonal)
        upper, failed = factorize(scaled.T)
        if not failed:
            break
    return np.asarray(invert(upper, overwrite_c=True)[0] * scale[:, None])


def compute_diagonal(objective: SplineObjective, gamma: Floats) -> Floats:
    beta = objective.compute_beta(gamma)
    (weights,) = objective.sum_blocks(
        lambda block: (block.sum_terms(_compute_row_curvatures(objective, block, beta)),)
    )
    return objective.sum_squares(weights)


def select_dense_modes(objective: SplineObjective, diagonal: Floats) -> NDArray[np.intp]:
    ratios = np.append(np.inf, diagonal.mean(axis=0)[1:] / objective.ridge[1:])
    affordable = np.clip(
        np.sqrt(_MAX_DENSE_WORK / len(objective.rows)), _MIN_DENSE_MODES, _MAX_DENSE_MODES
    )
    count = min(int(affordable / len(diagonal) ** 0.5), np.sum(ratios > _MIN_DENSE_RATIO))
    return np.sort(np.argsort(-ratios, kind="stable")[:count])


def compute_curvature(objective: SplineObjective, gamma: Floats) -> Curvature:
    beta, basis = objective.compute_beta(gamma), objective.basis
    diagonal = compute_diagonal(objective, gamma)
    dense = select_dense_modes(objective, diagonal)
    selected = []
    for index, (smooth, modes) in enumerate(zip(objective.smooths, objective.slices, strict=True)):
        start, stop = dense.searchsorted([modes.start, modes.stop])
        if start < stop:
            values = smooth.select(dense[start:stop] - modes.start).astype(np.float32, order="C")
            selected.append(
                (slice(start, stop), basis.entry_slices[index], basis.slices[index], values)
            )
    unit = float(diagonal[:, 0].max()) or 1.0

    def map_block(block: SparseBlock) -> tuple[Floats]:
        row_count = len(block.target)
        indexes, entries = (
            each.reshape(row_count, -1) for each in (block.terms.indices, block.terms.data)
        )
        dense_terms = np.ones((row_count, len(dense)), np.float32)
        for columns, part, terms, values in selected:
            weights = entries[:, part].astype(np.float32)
            rows = build_sparse_rows(indexes[:, part] - terms.start, weights, len(values))
            dense_terms[:, columns] = rows @ values
        roots = np.sqrt(_compute_row_curvatures(objective, block, beta) / unit).astype(np.float32)
        weighted = (dense_terms * root[:, None] for root in roots)
        return (np.array([np.dot(each.T, each) for each in weighted], float),)

    (grams,) = objective.sum_blocks(map_block, cost=len(dense) // 10)
    return Curvature(objective.family.to_scores, diagonal, dense, grams * unit)


def _compute_row_curvatures(objective: SplineObjective, block: SparseBlock, beta: Floats) -> Floats:
    return objective.family.compute_information(
        block.compute_outputs(beta), block.target, block.weights
    )
