"""Arrays with about 32 digits, as unevaluated sums of two floats (Dekker, 1971).

`longdouble` is not portable: on Apple silicon it is only float64.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from regfit_core.basis.terms import Floats

_SPLIT_FACTOR = 2.0**27 + 1


@dataclass(frozen=True, slots=True)
class DoubleDouble:
    high: Floats
    low: Floats

    @classmethod
    def from_floats(cls, values: Floats) -> DoubleDouble:
        return cls(values, np.zeros_like(values))

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: DoubleDouble) -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __add__(self, other: Floats) -> DoubleDouble:
        total = _add_exactly(self.high, other)
        return _add_exactly(total.high, total.low + self.low)

    def __mul__(self, other: DoubleDouble) -> DoubleDouble:
        product = self.high * other.high
        (a, b), (c, d) = _split_mantissas(self.high), _split_mantissas(other.high)
        error = ((a * c - product) + a * d + b * c) + b * d
        return DoubleDouble(product, error + (self.high * other.low + self.low * other.high))

    def sum(self, axis: int) -> DoubleDouble:
        # Rounded to a grid this coarse, the entries add up without error; the remainder is small.
        bound = np.abs(self.high).max(axis, keepdims=True) * (2 * self.high.shape[axis])
        grid = np.ldexp(1.0, np.frexp(bound)[1])
        coarse = (self.high + grid) - grid
        return _add_exactly(coarse.sum(axis), ((self.high - coarse) + self.low).sum(axis))

    def to_floats(self) -> Floats:
        return self.high + self.low


def _add_exactly(a: Floats, b: Floats) -> DoubleDouble:
    total = a + b
    from_b = total - a
    return DoubleDouble(total, (a - (total - from_b)) + (b - from_b))


def _split_mantissas(values: Floats) -> tuple[Floats, Floats]:
    """Two parts of 26 bits, whose products are exact."""
    scaled = values * _SPLIT_FACTOR
    upper = scaled - (scaled - values)
    return upper, values - upper
