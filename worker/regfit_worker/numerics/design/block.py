"""A block of rows of the design matrix Φ, and its products with vectors.

Products over rows use `np.dot`. When the result is small, `@` holds the GIL and serializes threads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Codes, Floats, Rows

# Above this many levels per category, counting codes is faster than multiplying by indicators.
_MAX_DENSE_LEVELS = 10


def count_dense_terms(basis: Basis) -> int:
    """The number of terms that a block stores as numbers: all, or all but the levels."""
    level_count = basis.width - basis.dense_width
    is_coded = level_count > _MAX_DENSE_LEVELS * len(basis.categories)
    return basis.dense_width if is_coded else basis.width


class Block(NamedTuple):
    """If there are `codes`, they represent the indicators, which `terms` then omits."""

    basis: Basis
    terms: Floats
    codes: Sequence[Codes]
    target: NDArray[Any]
    weights: Floats | None
    rows: Rows
    offsets: Floats | None = None

    def add_offsets(self, scores: Floats) -> Floats:
        return scores if self.offsets is None else scores + self.offsets

    def compute_scores(self, beta: Floats) -> Floats:
        scores: Floats = np.dot(beta[:, : len(self.terms)], self.terms)
        if self.codes:
            self.basis.add_level_scores(scores, beta, self.codes)
        return scores

    def sum_terms(self, values: Floats) -> Floats:
        """Σ value · φ over the rows, for each row of `values`."""
        sums: Floats = np.dot(values, self.terms.T)
        if not self.codes:
            return sums
        by_level = [
            distribute_missing_counts(sum_by_level(codes, group.width, values), group.frequencies)
            for codes, (_, group) in zip(self.codes, self.basis.categories, strict=True)
        ]
        return np.hstack([sums, *by_level])

    def sum_squared_terms(self, values: Floats) -> Floats:
        """Σ value · φ² over the rows. A missing level counts as φ, which overstates it."""
        squares: Floats = np.einsum("ij,ij,j->i", self.terms, self.terms, values)
        if not self.codes:
            return squares
        return np.append(squares, self._replace(terms=self.terms[:0]).sum_terms(values[None]))

    def expand_all_terms(self) -> Floats:
        return self.basis.append_indicators(self.terms, self.codes) if self.codes else self.terms


def sum_by_level(codes: Codes, level_count: int, values: Floats) -> Floats:
    """Each row of `values` summed by level, after a first column for the missing cells."""
    bins = codes + 1
    return np.array([np.bincount(bins, each, level_count + 1) for each in values], float)


def distribute_missing_counts(counts: Floats, frequencies: Floats) -> Floats:
    """Add the missing cells' column to the levels, in proportion to `frequencies`."""
    return counts[:, 1:] + counts[:, :1] * frequencies
