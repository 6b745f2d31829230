"""The terms φ(x) of a polynomial model: monomials, products, missing cells, then levels.

A block of the design matrix is shaped (terms, rows), so that each term is contiguous.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.indicators import IndicatorTerms
from regfit_core.basis.polynomial import PolynomialTerms
from regfit_core.basis.products import Factor, ProductTerms
from regfit_core.basis.terms import MAX_BATCH_ROWS, Codes, Floats, Rows, get_block_row_count
from regfit_core.tables.table import MISSING_CODE

type Inputs = Sequence[Mapping[str, Any]]


class Basis:
    """`products` and `categories` pair each group of terms with its indexes.

    `inputs` is the model's field. The first `dense_width` terms are all but the levels.
    """

    def __init__(
        self,
        inputs: Inputs,
        polynomial: PolynomialTerms,
        interactions: Sequence[Sequence[str]] = (),
        has_intercept: bool = True,
    ) -> None:
        self.has_intercept = has_intercept
        self.inputs = inputs
        self.polynomial = polynomial
        self.interactions = interactions
        indicators = [
            IndicatorTerms(each["name"], each["levels"], np.array(each["shares"], float))
            for each in inputs
            if each["type"] == "category"
        ]
        self._factors = {name: Factor(name, i) for i, name in enumerate(polynomial.input_names)}
        for index, group in enumerate(indicators):
            self._factors[group.input_name] = Factor(group.input_name, index, group)
        self.width = polynomial.width
        products = [ProductTerms(*map(self._factors.__getitem__, pair)) for pair in interactions]
        # From degree 2, the monomials include every product of two numbers.
        self.products = [
            (self._allocate_terms(group.width), group)
            for group in products
            if polynomial.degree == 1 or any(each.indicators for each in group.factors)
        ]
        self.missing_terms = [
            (self._allocate_terms(1).start, self._factors[each["name"]])
            for each in inputs
            if each.get("missing_term")
        ]
        self.dense_width = self.width
        self.categories = [(self._allocate_terms(group.width), group) for group in indicators]
        self.block_row_count = get_block_row_count(self.dense_width)

    @classmethod
    def from_inputs(
        cls,
        inputs: Inputs,
        degree: int,
        scaled: Mapping[str, Any],
        interactions: Sequence[Sequence[str]] = (),
        has_intercept: bool = True,
    ) -> Basis:
        """From the model's fields of the same names."""
        numeric = [each for each in inputs if each["type"] != "category"]
        statistics = [[each[key] for each in numeric] for key in ("min", "max", "mean")]
        statistics += [scaled["center"], scaled["scale"]]
        names = [each["name"] for each in numeric]
        polynomial = PolynomialTerms(names, degree, np.array(statistics, float))
        return cls(inputs, polynomial, interactions, has_intercept)

    def list_names(self) -> list[str]:
        return [
            *self.polynomial.list_names(),
            *(name for _, group in self.products for name in group.list_names()),
            *(f"missing({factor.name})" for _, factor in self.missing_terms),
            *(name for _, group in self.categories for name in group.list_names()),
        ]

    def list_free_terms(self, with_base_levels: bool) -> NDArray[np.intp]:
        """The terms that have a coefficient. At λ = 0 each category's first level has none.

        Without an intercept, the first category keeps all its levels.
        """
        if with_base_levels or not self.categories:
            return np.arange(self.width)
        bases = [terms.start for terms, _ in self.categories[0 if self.has_intercept else 1 :]]
        bases += [terms.start + i for terms, each in self.products for i in each.list_base_terms()]
        return np.delete(np.arange(self.width), np.array(bases, np.intp))

    def expand(
        self,
        block: Floats,
        numbers: Sequence[Floats],
        codes: Sequence[Codes],
        rows: Rows,
        impute: bool | None,
    ) -> bool:
        """Writes the dense terms, as PolynomialTerms.expand does. `codes` are of `rows` alone."""
        impute = self.polynomial.expand(block, numbers, rows, impute)
        for terms, group in self.products:
            group.expand(block[terms], block[self.polynomial.linear_terms], codes)
        for term, (_, index, indicators) in self.missing_terms:
            is_missing = (
                codes[index] == MISSING_CODE if indicators else np.isnan(numbers[index][rows])
            )
            block[term] = is_missing
        return impute

    def expand_rows(self, numbers: Sequence[Floats], codes: Sequence[Codes], rows: Rows) -> Floats:
        """All terms, for few enough `rows` that they fit in memory."""
        block = np.empty((self.width, len((numbers or codes)[0][rows])))
        block_codes = [each[rows] for each in codes]
        self.expand(block, numbers, block_codes, rows, True)
        self.write_indicators(block, block_codes)
        return block

    def write_indicators(self, block: Floats, codes: Sequence[Codes]) -> None:
        for (terms, group), column in zip(self.categories, codes, strict=True):
            group.expand(block[terms], column)

    def append_indicators(self, dense_block: Floats, codes: Sequence[Codes]) -> Floats:
        block = np.empty((self.width, dense_block.shape[1]))
        block[: len(dense_block)] = dense_block
        self.write_indicators(block, codes)
        return block

    def add_level_scores(self, scores: Floats, beta: Floats, codes: Sequence[Codes]) -> None:
        for (terms, group), column in zip(self.categories, codes, strict=True):
            scores += group.compute_scores(beta[:, terms], column)

    def write_scores(
        self,
        scores: Floats,
        coefficients: Floats,
        numbers: Sequence[Floats],
        codes: Sequence[Codes],
        rows: slice,
    ) -> bool:
        """Returns whether a number is missing or outside the training range."""
        block, block_codes = np.empty((self.dense_width, scores.shape[1])), [c[rows] for c in codes]
        is_unusual = self.expand(block, numbers, block_codes, rows, None)
        # BLAS and NumPy order a sum by the shape of the whole array, unless each row is contiguous.
        if scores.shape[1] <= MAX_BATCH_ROWS:
            np.vecdot(coefficients[:, None, : len(block)], block.T.copy(), out=scores)
        else:
            np.matmul(coefficients[:, : len(block)], block, out=scores)
        self.add_level_scores(scores, coefficients, block_codes)
        return is_unusual

    def compute_contributions(
        self, coefficients: Floats, numbers: Sequence[Floats], codes: Sequence[Codes], rows: Rows
    ) -> Floats:
        """Shaped (scores, inputs, rows). A term's value is shared equally between its inputs."""
        block_codes = [each[rows] for each in codes]
        block = np.empty((self.dense_width, len((numbers or codes)[0][rows])))
        self.expand(block, numbers, block_codes, rows, True)
        contributions = np.zeros((len(coefficients), len(self.inputs), block.shape[1]))
        for position, terms, shares in self._input_shares:
            contributions[:, position] = (coefficients[:, terms] * shares) @ block[terms]
        for (levels, group), column in zip(self.categories, block_codes, strict=True):
            position = self._positions[group.input_name]
            contributions[:, position] += group.compute_scores(coefficients[:, levels], column)
        return contributions

    def build_substitution(self, offset: Floats, slope: Floats) -> Floats:
        """The matrix from coefficients over v = offset + slope · z to coefficients over z.

        It covers the monomials or, if there are products, all terms.
        """
        monomials = self.polynomial.build_substitution(offset, slope)
        if not self.products:
            return monomials
        matrix = np.eye(self.width)
        matrix[: len(monomials), : len(monomials)] = monomials
        for terms, group in self.products:
            columns = np.arange(terms.start, terms.stop)
            (first, a, b), (second, c, d) = (
                (self.categories[f.position][0].start + np.arange(f.width), 0.0, 1.0)
                if f.indicators
                else (1 + f.position, offset[f.position], slope[f.position])
                for f in group.factors
            )
            first, second = (each.ravel() for each in np.meshgrid(first, second, indexing="ij"))
            # (a + b z₁)(c + d z₂), expanded.
            for rows, value in ((0, a * c), (first, b * c), (second, a * d), (columns, b * d)):
                matrix[rows, columns] = value
        return matrix

    def unscale(self, beta: Floats) -> Floats:
        """θ, in the inputs' units, from the coefficients β of z."""
        polynomial = self.polynomial
        if not self.products:
            return polynomial.unscale(beta)
        offset = -polynomial.center / polynomial.scale
        return np.asarray(beta @ self.build_substitution(offset, 1 / polynomial.scale).T)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {each["name"]: position for position, each in enumerate(self.inputs)}

    @cached_property
    def _input_shares(self) -> list[tuple[int, NDArray[np.intp], Floats]]:
        """For each input's position: the dense terms that it is in, and its share of each."""
        names = self.polynomial.input_names
        by_term = [{names[i] for i in factors} for factors in self.polynomial.factors]
        for _, group in self.products:
            by_term += [{factor.name for factor in group.factors}] * group.width
        by_term += [{factor.name} for _, factor in self.missing_terms]
        by_input: dict[str, dict[int, float]] = {}
        for term, members in enumerate(by_term):
            for name in members:
                by_input.setdefault(name, {})[term] = 1 / len(members)
        return [
            (self._positions[name], np.array(list(shares)), np.array(list(shares.values())))
            for name, shares in by_input.items()
        ]

    def _allocate_terms(self, count: int) -> slice:
        self.width += count
        return slice(self.width - count, self.width)
