"""The loss without its Hessian: only products with the design matrix, which is held in memory."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.deadline import check_deadline
from regfit_worker.numerics.objective.problem import Problem
from regfit_worker.numerics.proximal.active_set import ActiveSet
from regfit_worker.numerics.proximal.dense_loss import Evaluation
from regfit_worker.numerics.proximal.elastic_net import ElasticNet
from regfit_worker.numerics.proximal.iterations import (
    Operator,
    iterate_conjugate_gradients,
    iterate_proximal_gradients,
)

# Conjugate gradients get this many steps with a diagonal preconditioner before one is factored.
_DIAGONAL_STEPS = 25
_MAX_INNER_STEPS = 1_000
_MAX_FACTORED_SIZE = 5_000
_MAX_DECOMPOSED_SIZE = 2_000
_MAX_WORKING_SET_SIZE = 2_000
_MIN_WORKING_SET_GROWTH = 50


class WideMatrix:
    """All rows of `problem` as one block, in the coordinates γ. Its folds share it."""

    def __init__(self, problem: Problem) -> None:
        self.coordinates = problem.get_coordinates(1.0)
        self.block = problem.design.expand_whole()
        if (transform := self.coordinates.transform) is not None:
            self.block.terms[: len(transform)] = transform.T @ self.block.terms[: len(transform)]

    @property
    def has_small_kernel(self) -> bool:
        """Whether `kernel` covers every term, and is smaller than the Hessian."""
        term_count, row_count = self.block.terms.shape
        return not self.block.codes and row_count < min(term_count, _MAX_DECOMPOSED_SIZE)

    @cached_property
    def kernel(self) -> Floats:
        """The inner products of the rows' penalized dense terms, at a penalty of 1."""
        terms = self.block.terms
        scaled = terms[1:] / self.coordinates.penalty_scale[1 : len(terms), None]
        return np.asarray(scaled.T @ scaled)


class WideLoss:
    """Of the rows of `problem`. The matrix's other rows have a weight of 0."""

    def __init__(self, matrix: WideMatrix, problem: Problem) -> None:
        self._matrix, self._block, self._problem = matrix, matrix.block, problem
        self._weights, self._mask = self._block.weights, None
        if problem.parts:
            self._mask = np.zeros(len(self._block.target))
            for partition in problem.design.partitions:
                self._mask[partition.rows] = 1.0
            self._weights = self._mask if self._weights is None else self._mask * self._weights
        self._shape = problem.family.output_count, problem.design.basis.width
        self._has_hessian = self._is_ill_conditioned = False
        self._factored: Operator | None = None

    def evaluate(self, gamma: Floats, refresh: bool) -> Evaluation:
        """The Hessian is always updated, since it costs no more than a gradient."""
        check_deadline()
        block, family = self._block, self._problem.family
        scores = block.add_offsets(block.compute_scores(gamma.reshape(self._shape)))
        if self._mask is not None:
            scores *= self._mask
        loss, slopes, _ = family.differentiate(scores, block.target, self._weights)
        if not (self._has_hessian and family.is_quadratic):
            self._has_hessian, self._factored = True, None
            self._row_curvatures, self._multiply_rows = family.linearize(
                scores, block.target, self._weights
            )
            diagonal = block.sum_squared_terms(self._row_curvatures)
            self.curvature = np.tile(np.where(diagonal > 0, diagonal, 1.0), self._shape[0])
        return Evaluation(gamma, loss, block.sum_terms(slopes).ravel())

    def minimize_model(self, point: Evaluation, penalty: ElasticNet, max_residual: float) -> Floats:
        if penalty.is_smooth:
            return point.gamma + self._solve_newton_system(point, penalty, max_residual)
        if (gamma := self._minimize_on_working_set(point, penalty)) is not None:
            return gamma
        return iterate_proximal_gradients(
            self._multiply, point, penalty, self.curvature, max_residual, _MAX_INNER_STEPS
        )

    def solve_ridge_path(self, lambdas: Sequence[float]) -> Floats:
        """For squared loss: γ for each λ, from one eigendecomposition in the rows' space."""
        block, scale = self._block, self._matrix.coordinates.penalty_scale
        weights = np.ones(len(block.target)) if self._weights is None else self._weights
        rows, shares = np.flatnonzero(weights), weights / weights.sum()
        target = block.target if block.offsets is None else block.target - block.offsets
        kernel = _center_kernel(self._matrix.kernel, weights)
        values, vectors = np.linalg.eigh(kernel[np.ix_(rows, rows)])
        is_kept = values > 1e-14 * values[-1]
        vectors = vectors[:, is_kept] * np.sqrt(weights[rows, None])
        projections = (target - target @ shares)[rows] @ vectors
        duals = np.zeros((len(lambdas), len(weights)))
        duals[:, rows] = projections / np.add.outer(lambdas, values[is_kept]) @ vectors.T
        duals -= duals.sum(axis=1, keepdims=True) * shares
        slopes = duals @ block.terms[1:].T / scale[1:] ** 2
        return np.column_stack([target @ shares - slopes @ (block.terms[1:] @ shares), slopes])

    def _multiply(self, vector: Floats) -> Floats:
        """By the Hessian."""
        check_deadline()
        changes = self._block.compute_scores(vector.reshape(self._shape))
        return self._block.sum_terms(self._multiply_rows(changes)).ravel()

    def _minimize_on_working_set(self, point: Evaluation, penalty: ElasticNet) -> Floats | None:
        """Exactly, over the free coordinates and the worst violators. None if they are too many."""
        if self._block.codes or self._shape[0] > 1:
            return None
        sizes = penalty.compute_violations(point.gamma, point.gradient) ** 2 / self.curvature
        sizes[is_free := penalty.find_free(point.gamma)] = np.inf
        free_count = int(np.count_nonzero(is_free))
        count = min(int(np.count_nonzero(sizes)), free_count * 3 // 2 + _MIN_WORKING_SET_GROWTH)
        if count > _MAX_WORKING_SET_SIZE:
            return None
        indexes, gamma = np.argsort(-sizes)[:count], point.gamma.copy()
        terms = self._block.terms[indexes] * np.sqrt(self._row_curvatures)
        gamma[indexes] = ActiveSet(terms @ terms.T).minimize(
            gamma[indexes], point.gradient[indexes], penalty.select(indexes)
        )
        return gamma

    def _solve_newton_system(
        self, point: Evaluation, penalty: ElasticNet, max_residual: float
    ) -> Floats:
        ridge, diagonal = penalty.ridge, self.curvature + penalty.ridge
        is_free = penalty.lower < penalty.upper
        step, residual = np.zeros(len(ridge)), -(point.gradient + ridge * point.gamma) * is_free

        def iterate(precondition: Operator, max_steps: int) -> bool:
            return iterate_conjugate_gradients(
                lambda vector: (self._multiply(vector) + ridge * vector) * is_free,
                lambda vector: precondition(vector) * is_free,
                step,
                residual,
                lambda: float(residual @ (residual / diagonal)) <= max_residual,
                max_steps,
            )

        dense_count, row_count = self._block.terms.shape
        is_factoring_cheap = min(dense_count, row_count) * dense_count < 100 * self._shape[1]
        if not (self._is_ill_conditioned or is_factoring_cheap):
            self._is_ill_conditioned = not iterate(lambda each: each / diagonal, _DIAGONAL_STEPS)
            if not self._is_ill_conditioned:
                return step
        self._factored = self._factored or self._build_preconditioner(ridge, diagonal)
        iterate(self._factored, _MAX_INNER_STEPS)
        return step

    def _build_preconditioner(self, ridge: Floats, diagonal: Floats) -> Operator:
        """Exact for one output's dense terms, and diagonal for the levels."""
        dense_count, row_count = self._block.terms.shape
        if min(dense_count, row_count) > _MAX_FACTORED_SIZE:
            return lambda vector: vector / diagonal
        factorize = self._factorize_rows if row_count < dense_count else self._factorize_terms
        try:
            solve = factorize(ridge[:dense_count])
        except LinAlgError:
            return lambda vector: vector / diagonal

        def precondition(vector: Floats) -> Floats:
            result = (vector / diagonal).reshape(self._shape)
            result[:, :dense_count] = solve(vector.reshape(self._shape)[:, :dense_count])
            return result.ravel()

        return precondition

    def _factorize_terms(self, ridge: Floats) -> Operator:
        terms = self._block.terms * np.sqrt(self._row_curvatures)
        solve = _factorize(terms @ terms.T, ridge)
        return lambda vectors: solve(vectors.T).T

    def _factorize_rows(self, ridge: Floats) -> Operator:
        """By Woodbury's identity. Centering the terms eliminates the unpenalized intercept."""
        terms, kernel = (
            self._block.terms[1:],
            _center_kernel(self._matrix.kernel, self._row_curvatures),
        )
        total, roots = self._row_curvatures.sum(), np.sqrt(self._row_curvatures)
        means = terms @ self._row_curvatures / total
        lambda_ = ridge[1] / self._matrix.coordinates.penalty_scale[1] ** 2
        solve = _factorize(kernel / lambda_, np.ones(len(roots)))

        def solve_centered(vectors: Floats) -> Floats:
            slopes = (vectors[:, 1:] - vectors[:, :1] * means) / ridge[1:]
            duals = solve(((slopes @ terms - (slopes @ means)[:, None]) * roots).T).T * roots
            slopes -= (duals @ terms.T - duals.sum(axis=1)[:, None] * means) / ridge[1:]
            return np.column_stack([vectors[:, 0] / total - slopes @ means, slopes])

        return solve_centered


def _center_kernel(kernel: Floats, weights: Floats) -> Floats:
    """The kernel of the terms less their weighted means, each row times the root of its weight."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    means = kernel @ shares
    return np.asarray((kernel - means - means[:, None] + means @ shares) * np.outer(roots, roots))


def _factorize(matrix: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """The solver of matrix + diag(diagonal), damped against rounding. `matrix` is overwritten."""
    np.fill_diagonal(matrix, matrix.diagonal() * (1 + 1e-12) + diagonal)
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return lambda columns: cho_solve(factor, columns, check_finite=False)
