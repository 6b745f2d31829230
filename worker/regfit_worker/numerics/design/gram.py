"""Σ h φφᵀ over a block, by whichever product is cheapest for the basis."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.block import Block, count_dense_terms
from regfit_worker.numerics.design.categorical_gram import tabulate_levels, unpack_level_tables

# With many weightings of few terms, it is faster to compute the pairwise products once.
_MIN_PAIRED_WEIGHTINGS = 6
_MAX_PAIRED_TERMS = 64


class Gram:
    """A matrix for each weighting h. `compute_partials` is summed over blocks, then unpacked."""

    def __init__(self, basis: Basis, weighting_count: int) -> None:
        self._basis = basis
        self._width = count_dense_terms(basis)
        polynomial = basis.polynomial
        self._first_highest = polynomial.first_highest_term
        column_count = 1 + polynomial.width - self._first_highest
        self.by_moments = self._width == polynomial.width and 2 * column_count < polynomial.width
        self._by_pairs = (
            not self.by_moments
            and weighting_count >= _MIN_PAIRED_WEIGHTINGS
            and self._width <= _MAX_PAIRED_TERMS
        )

    def compute_partials(self, block: Block, weightings: Iterable[Floats | None]) -> Floats:
        """A flat row for each weighting, where None weights all rows equally."""
        if block.codes:
            weightings = list(weightings)
        if self._by_pairs:
            dense = _sum_pair_products(block.terms, np.array(list(weightings)))
        else:
            product = self._compute_moments if self.by_moments else _sum_outer_products
            dense = _stack_rows([product(block.terms, h).ravel() for h in weightings])
        if not block.codes:
            return dense
        return np.hstack([dense, _stack_rows([tabulate_levels(block, h) for h in weightings])])

    def unpack(self, totals: Floats) -> Floats:
        """Shaped (weightings, terms, terms)."""
        width, basis = self._width, self._basis
        if self.by_moments:
            dense = totals.take(basis.polynomial.moment_indices, axis=1)
        elif self._by_pairs:
            dense = totals.take(_compute_pair_indices(width), axis=1)
        else:
            dense = totals[:, : width * width].reshape(-1, width, width)
        if width == basis.width:
            return dense
        matrices = np.empty((len(totals), basis.width, basis.width))
        matrices[:, :width, :width] = dense
        for matrix, total in zip(matrices, totals, strict=True):
            unpack_level_tables(basis, total, matrix)
        return matrices

    def _compute_moments(self, terms: Floats, weights: Floats | None) -> Floats:
        """With few inputs the matrix has few distinct entries.

        Each is the moment of a monomial of at most twice the degree, which is some term times
        either 1 or a term of the highest degree: 8 columns, not 28, for two inputs at degree 6.
        """
        highest = terms[self._first_highest :]
        weighted = np.empty((1 + len(highest), terms.shape[1]))
        weighted[0] = 1.0 if weights is None else weights
        np.multiply(highest, weighted[0], out=weighted[1:])
        moments: Floats = np.dot(weighted, terms.T)
        return moments


def _stack_rows(rows: list[Floats]) -> Floats:
    return rows[0][None] if len(rows) == 1 else np.array(rows)


def _sum_outer_products(terms: Floats, weights: Floats | None) -> Floats:
    if weights is not None:
        terms = terms * np.sqrt(weights)
    sums: Floats = np.dot(terms, terms.T)
    return sums


def _sum_pair_products(terms: Floats, weightings: Floats) -> Floats:
    return np.hstack([np.dot(weightings, (terms[: j + 1] * terms[j]).T) for j in range(len(terms))])


def _compute_pair_indices(width: int) -> NDArray[np.intp]:
    index = np.arange(width)
    later = np.maximum.outer(index, index)
    indices: NDArray[np.intp] = later * (later + 1) // 2 + np.minimum.outer(index, index)
    return indices
