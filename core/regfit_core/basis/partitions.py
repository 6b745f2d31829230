"""Map and reduce over partitions of the rows, so that no temporary is as long as the data."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regfit_core.basis.terms import Floats

_PARTITION_ROWS = 32_768


def split_partitions(row_count: int, size: int = _PARTITION_ROWS) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, row_count, size))


def sum_partitions(
    function: Callable[..., ArrayLike],
    first: NDArray[Any],
    *others: NDArray[Any] | None,
    size: int = _PARTITION_ROWS,
) -> Floats:
    """The sum of `function` over partitions of the arrays' last axis. None is passed through."""
    if first.shape[-1] <= size:
        return np.asarray(function(first, *others), float)
    results = [
        function(*(None if array is None else array[..., rows] for array in (first, *others)))
        for rows in split_partitions(first.shape[-1], size)
    ]
    return np.asarray(np.array(results, float).sum(axis=0))
