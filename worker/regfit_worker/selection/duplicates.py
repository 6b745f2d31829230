"""Finds rows that are copies of each other, as opposed to rows that repeat by chance."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.partitions import split_partitions
from regfit_core.basis.terms import Rows
from regfit_worker.numerics.design.matrix import Columns

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Above `_MAX_SORTED_ROWS`, a group is a hash bucket, which takes linear time.
_MAX_SORTED_ROWS = 65_536
_BUCKET_BITS = 12
# Copies are this many times more frequent than independent columns would make equal rows.
_MIN_EXCESS = 10
# A column is continuous if two different rows share its value with less than this probability.
_CONTINUOUS_MATCH_RATE = 0.05
# Above these fractions of equal pairs, the table has few distinct rows rather than copies.
_MAX_CONTINUOUS_DUPLICATE_RATE = 0.1
_MAX_DISCRETE_DUPLICATE_RATE = 0.005


def group_duplicates(columns: Columns, class_count: int) -> NDArray[np.intp] | None:
    """For each row, an index from 0 that its copies share. None if there are no copies."""
    if not _has_copies(columns):
        return None
    row_count = len(columns.target)
    hashes = np.concatenate([_hash_rows(columns, rows) for rows in split_partitions(row_count)])
    if row_count <= _MAX_SORTED_ROWS:
        _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        # Numbered by first occurrence, groups get the folds of the table without its copies.
        return first_rows.argsort().argsort().take(inverse)
    buckets = (hashes >> (64 - _BUCKET_BITS)).astype(np.intp)
    if class_count:
        buckets += columns.target.astype(np.intp) << _BUCKET_BITS
    return (np.cumsum(np.bincount(buckets) > 0, dtype=np.intp) - 1).take(buckets)


def _has_copies(columns: Columns) -> bool:
    """Decided on 16 √m rows, which hold about 256 equal pairs for each pair per row."""
    row_count = len(columns.target)
    sample_size = max(4_096, 16 * math.isqrt(row_count))
    rows: Rows = slice(None)
    if sample_size < row_count:
        rows = np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False))
    duplicate_rate = _compute_match_rate(_hash_rows(columns, rows))
    if not 0 < duplicate_rate < _MAX_CONTINUOUS_DUPLICATE_RATE:
        return False
    numeric_rates = [
        (_compute_match_rate(values[rows]) - duplicate_rate) / (1 - duplicate_rate)
        for values in (*columns.numbers, columns.target)
    ]
    level_rates = [_compute_match_rate(codes[rows]) for codes in columns.codes]
    if duplicate_rate <= _MIN_EXCESS * math.prod(numeric_rates + level_rates):
        return False
    continuous = min(numeric_rates) < _CONTINUOUS_MATCH_RATE
    return continuous or duplicate_rate < _MAX_DISCRETE_DUPLICATE_RATE


def _compute_match_rate(values: NDArray[Any]) -> float:
    """The probability that two of `values` are equal."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1)) / max(1, len(values) * (len(values) - 1))


def _hash_rows(columns: Columns, rows: Rows) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns.target[rows]), np.uint64)
    for values in (*columns.numbers, *columns.codes, columns.target):
        # Adding 0.0 turns -0.0 into 0.0.
        hashes ^= np.add(values[rows], 0.0, dtype=np.float64).view(np.uint64)
        hashes ^= hashes >> 32
        hashes *= _HASH_MULTIPLIER
    return hashes
