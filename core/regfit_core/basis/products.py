"""A polynomial model's further terms: products of two inputs, and indicators of missing cells."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from regfit_core.basis.indicators import IndicatorTerms
from regfit_core.basis.terms import Codes, Floats


class Factor(NamedTuple):
    """A numeric input's z, or a category's `indicators`. `position` is among those inputs."""

    name: str
    position: int
    indicators: IndicatorTerms | None = None

    def list_names(self) -> list[str]:
        return self.indicators.list_names() if self.indicators else [self.name]

    @property
    def width(self) -> int:
        return self.indicators.width if self.indicators else 1

    def expand(self, z: Floats, codes: Sequence[Codes]) -> Floats:
        if self.indicators is None:
            return z[self.position, None]
        terms = np.empty((self.width, len(codes[self.position])))
        self.indicators.expand(terms, codes[self.position])
        return terms


class ProductTerms:
    """Each term of the first factor times each term of the second."""

    def __init__(self, first: Factor, second: Factor) -> None:
        self.factors = first, second
        self.width = first.width * second.width

    def list_names(self) -> list[str]:
        return ["*".join(pair) for pair in product(*(each.list_names() for each in self.factors))]

    def list_base_terms(self) -> list[int]:
        """The terms that have a category's first level as a factor."""
        is_base = [(np.arange(each.width) == 0) & bool(each.indicators) for each in self.factors]
        return np.flatnonzero(np.logical_or.outer(*is_base)).tolist()

    def expand(self, block: Floats, z: Floats, codes: Sequence[Codes]) -> None:
        first, second = (each.expand(z, codes) for each in self.factors)
        block[:] = (first[:, None] * second).reshape(block.shape)
