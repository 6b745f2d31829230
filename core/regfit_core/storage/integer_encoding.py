"""Encodes long columns of few digits as short integers, losslessly."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# For a shorter column, the search costs more than it saves.
MIN_ROWS = 8_192
_SAMPLE_SIZE = 256
_BLOCK_ROWS = 32_768
_POWERS_OF_TEN = np.array([[10**exponent] for exponent in range(10)], np.float64)
_INTEGERS = tuple(map(np.dtype, ("<i1", "<i2", "<i4")))


class EncodedIntegers(NamedTuple):
    """A value is its integer over `divisor`. The type's lowest integer stands for NaN."""

    integers: NDArray[Any]
    divisor: float


@np.errstate(over="ignore")
def encode_as_integers(values: NDArray[Any]) -> EncodedIntegers | None:
    """None unless a narrower type holds every value exactly, except for the sign of zero."""
    if len(values) < MIN_ROWS:
        return None
    sample = values[:: len(values) // _SAMPLE_SIZE]
    exact_divisors = _POWERS_OF_TEN[_scale_to_integers(sample, _POWERS_OF_TEN)[1].all(axis=1), 0]
    if not len(exact_divisors):
        return None
    divisor = float(exact_divisors[0])
    max_magnitude = np.rint(
        max(-float(np.fmin.reduce(values)), float(np.fmax.reduce(values))) * divisor
    )
    dtype = next((each for each in _INTEGERS if max_magnitude <= np.iinfo(each).max), values.dtype)
    if dtype.itemsize >= values.itemsize:
        return None
    integers = np.empty(len(values), dtype)
    for start in range(0, len(values), _BLOCK_ROWS):
        scaled, exact = _scale_to_integers(values[start : start + _BLOCK_ROWS], divisor)
        if not exact.all():
            return None
        integers[start : start + _BLOCK_ROWS] = np.fmax(scaled, np.iinfo(dtype).min, out=scaled)
    return EncodedIntegers(integers, divisor)


def decode_integers(encoded: EncodedIntegers, dtype: np.dtype[Any]) -> NDArray[Any]:
    integers, divisor = encoded
    values = integers.astype(dtype) if divisor == 1 else integers / divisor
    if integers.min() == (gap := np.iinfo(integers.dtype).min):
        values[integers == gap] = np.nan
    return values


def _scale_to_integers(
    values: NDArray[Any], divisor: Any
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The nearest integers, and a mask of the exact ones. Division rounds as parsing does."""
    scaled = np.rint(values * divisor)
    return scaled, (scaled / divisor == values) | np.isnan(values)
