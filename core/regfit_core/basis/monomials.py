"""The monomials of a polynomial: their order, their names and their values."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats, count_terms

# The overhead of one NumPy call, in multiplications.
_CALL_OVERHEAD = 100


class Monomials:
    """All monomials up to a degree, by total degree, then by falling power of the first input.

    In this order, the terms that input i leads are input i times a slice of the degree below, so
    each `(input's term, source, destination)` in `products` is one array multiplication.
    """

    def __init__(self, input_count: int, degree: int) -> None:
        self.input_count = input_count
        self.degree = degree
        self.count = count_terms(input_count, degree)
        self.products: list[tuple[int, slice, slice]] = []
        for total in range(2, degree + 1):
            source_end = start = count_terms(input_count, total - 1)
            for leader in range(input_count):
                length = count_terms(input_count - leader - 1, total - 1)
                source = slice(source_end - length, source_end)
                self.products.append((1 + leader, source, slice(start, start + length)))
                start += length

    @cached_property
    def factors(self) -> list[tuple[int, ...]]:
        """The inputs that each term multiplies: x1²·x2 is (0, 0, 1)."""
        return [
            factors
            for total in range(self.degree + 1)
            for factors in combinations_with_replacement(range(self.input_count), total)
        ]

    @cached_property
    def _factor_terms(self) -> NDArray[np.intp]:
        """A column for each monomial: its inputs' terms, last first, padded with the constant."""
        padded = [(*each[::-1], *[-1] * (self.degree - len(each))) for each in self.factors]
        return np.array(padded, np.intp).T.copy() + 1

    def multiply_out(self, block: Floats) -> None:
        """Fill in the other monomials of a block whose rows 1 to `input_count` hold the inputs."""
        block[0] = 1.0
        # For a few rows the calls cost more than the arithmetic. Both ways give the same bits.
        if block.size * self.degree <= _CALL_OVERHEAD * len(self.products):
            np.multiply.reduce(block[self._factor_terms], out=block[: self.count])
            return
        for leader, source, destination in self.products:
            np.multiply(block[source], block[leader], out=block[destination])

    def evaluate(self, point: Floats) -> Floats:
        values = np.empty(self.count)
        values[1 : 1 + self.input_count] = point
        self.multiply_out(values)
        return values

    @cached_property
    def input_fractions(self) -> Floats:
        """Each input's power in each monomial, as a fraction of its degree."""
        fractions = np.zeros((self.input_count, self.count))
        for term, factors in enumerate(self.factors):
            for factor in factors:
                fractions[factor, term] += 1 / len(factors)
        return fractions

    @cached_property
    def moment_indices(self) -> NDArray[np.intp]:
        """For each product of two terms, an equal entry of (1, highest-degree terms) ⊗ terms."""
        # With exponents as the digits of one number, multiplying monomials adds their numbers.
        base = 2 * self.degree + 1
        keys = np.array([sum(base**i for i in factors) for factors in self.factors])
        highest = keys[count_terms(self.input_count, self.degree - 1) :]
        moments = np.add.outer(np.append(0, highest), keys).ravel()
        order = moments.argsort(kind="stable")
        return np.asarray(order[moments[order].searchsorted(np.add.outer(keys, keys))])

    @cached_property
    def _name_patterns(self) -> list[str]:
        """To be formatted with the list of input names: x1²·x2 is "{0[0]}^2*{0[1]}"."""
        return [
            "*".join(f"{{0[{i}]}}" + (f"^{n}" if n > 1 else "") for i, n in Counter(each).items())
            for each in self.factors[1:]
        ]

    def format_names(self, input_names: Sequence[str]) -> list[str]:
        return ["1", *[pattern.format(input_names) for pattern in self._name_patterns]]


get_monomials = lru_cache(maxsize=64)(Monomials)
