"""The intercept, and all monomials of the scaled numeric inputs z = (x − center) / scale."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis import basis_change
from regfit_core.basis.double_double import DoubleDouble
from regfit_core.basis.monomials import get_monomials
from regfit_core.basis.terms import Floats, Rows, count_terms


class PolynomialTerms:
    """`statistics` has the inputs' minimum, maximum, mean, center and scale, a row each."""

    def __init__(self, input_names: Sequence[str], degree: int, statistics: Floats) -> None:
        self.input_names = input_names
        self.degree = degree
        self.minimum, self.maximum, self.mean, self.center, self.scale = statistics
        self.mean_z = (self.mean - self.center) / self.scale
        self._monomials = get_monomials(len(input_names), degree)
        self.width = self._monomials.count
        self.linear_terms = slice(1, 1 + len(input_names))
        self.first_highest_term = count_terms(len(input_names), degree - 1)
        self._minimum, self._maximum, _, self._center, scale = statistics[:, :, None]
        self._inverse_scale = 1 / scale

    @property
    def factors(self) -> list[tuple[int, ...]]:
        return self._monomials.factors

    @property
    def input_fractions(self) -> Floats:
        return self._monomials.input_fractions

    @property
    def moment_indices(self) -> NDArray[np.intp]:
        return self._monomials.moment_indices

    def list_names(self) -> list[str]:
        return self._monomials.format_names(self.input_names)

    def expand(
        self, block: Floats, columns: Sequence[Floats], rows: Rows, impute: bool | None
    ) -> bool:
        """Write the terms of `rows` into `block`. With `impute`, NaN becomes the mean.

        None sets `impute` if a cell is missing or outside the training range. Returns `impute`.
        """
        z = block[self.linear_terms]
        for index, values in enumerate(columns):
            z[index] = values[rows]
        if impute is None:
            # NaN fails both comparisons.
            impute = bool(np.count_nonzero((z >= self._minimum) & (z <= self._maximum)) < z.size)
        z -= self._center
        z *= self._inverse_scale
        if impute:
            np.copyto(z, self.mean_z[:, None], where=np.isnan(z))
        self._monomials.multiply_out(block)
        return impute

    def evaluate(self, point: Floats) -> Floats:
        """The monomials of `point`, which is not scaled."""
        return self._monomials.evaluate(point)

    def build_substitution(self, offset: Floats, slope: Floats) -> Floats:
        return basis_change.build_substitution(self._monomials, offset, slope)

    def unscale(self, beta: Floats) -> Floats:
        """θ, in the inputs' units, from the coefficients β of z."""
        offset = -self.center / self.scale
        return basis_change.substitute(self._monomials, offset, 1 / self.scale, beta)

    def expand_exactly(self, block: Floats, columns: Sequence[Floats], rows: Rows) -> DoubleDouble:
        """An expanded `block`, with its monomials recomputed in double-double."""
        terms = DoubleDouble.from_floats(block.copy())
        if columns:
            raw = np.array([values[rows] for values in columns])
            z = DoubleDouble.from_floats(raw) + -self._center
            z = z * DoubleDouble.from_floats(self._inverse_scale)
            is_present = ~np.isnan(raw)
            terms[self.linear_terms][is_present] = z[is_present]
        return self._multiply_out_exactly(terms)

    def unscale_exactly(self, beta: DoubleDouble) -> Floats:
        """As `unscale`, in double-double. NaN if it overflows."""
        slope = DoubleDouble.from_floats(1 / self.scale)
        offset = slope * DoubleDouble.from_floats(-self.center)
        monomial, kept, dropped, multiplicity = basis_change.list_divisors(self._monomials)
        parts = beta[monomial] * DoubleDouble.from_floats(multiplicity.astype(float))
        for point, terms in ((offset, dropped), (slope, kept)):
            powers = DoubleDouble.from_floats(np.zeros(self.width))
            powers[self.linear_terms] = point
            parts = parts * self._multiply_out_exactly(powers)[terms]
        if not np.isfinite(parts.to_floats()).all():
            return np.full(len(beta.high), np.nan)
        by_term: list[list[float]] = [[] for _ in range(self.width)]
        for term, *summands in zip(kept, parts.high.tolist(), parts.low.tolist(), strict=True):
            by_term[term] += summands
        return np.append(list(map(math.fsum, by_term)), beta.to_floats()[self.width :])

    def _multiply_out_exactly(self, block: DoubleDouble) -> DoubleDouble:
        block.high[0], block.low[0] = 1.0, 0.0
        for leader, source, destination in self._monomials.products:
            block[destination] = block[source] * block[leader]
        return block
