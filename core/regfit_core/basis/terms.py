"""Array types, and the sizes of a basis."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]
Rows = slice | NDArray[np.integer[Any]]

# Up to this many, a row's scores have the same bits whichever rows it is scored with.
MAX_BATCH_ROWS = 64
# The code of a level that a model has not seen. Unlike -1, it does not count as missing.
UNSEEN_CODE = -2


def count_terms(input_count: int, degree: int) -> int:
    """The number of monomials, the constant included."""
    return math.comb(input_count + degree, degree)


def count_coefficients(numeric_count: int, degree: int, level_count: int, class_count: int) -> int:
    """`level_count` is the number of indicators. Three or more classes have a θ each."""
    term_count = count_terms(numeric_count, degree) + level_count
    return term_count * (class_count if class_count > 2 else 1)


def get_block_row_count(width: int) -> int:
    """Small enough for the L3 cache, and large enough that threads seldom contend for the GIL."""
    return max(1024, min(16_000, 1_000_000 // width))
