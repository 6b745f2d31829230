"""J of a spline model, over sparse blocks of rows, in the coordinates γ of its smooths' modes."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from regfit_core.basis.partitions import split_partitions
from regfit_core.basis.splines import Inputs, SplineBasis
from regfit_core.basis.terms import Floats
from regfit_core.families.base import Family
from regfit_worker.numerics.design.deadline import check_deadline
from regfit_worker.numerics.design.matrix import Columns
from regfit_worker.numerics.design.parallel import map_in_threads
from regfit_worker.numerics.objective.objective import Point
from regfit_worker.numerics.splines.smooth import Smooth

_BLOCK_ROWS = 4_096
# A design of at most this many nonzero cells caches its blocks between sweeps.
_MAX_CACHED_ENTRIES = 60_000_000


class SparseBlock(NamedTuple):
    """Every row of `terms` has the same number of entries, in the order of the smooths."""

    terms: Any
    target: NDArray[Any]
    weights: Floats | None
    offsets: Floats | None
    rows: slice

    def compute_outputs(self, beta: Floats) -> Floats:
        outputs: Floats = (self.terms @ beta.T).T
        return outputs if self.offsets is None else outputs + self.offsets

    def sum_terms(self, values: Floats) -> Floats:
        return np.asarray((self.terms.T @ values.T).T)


class SplineObjective:
    """γ is the intercept, then the `slices` of `smooths`. The penalty is ½ Σ `ridge` · γ²."""

    def __init__(
        self,
        columns: Columns,
        rows: NDArray[np.integer[Any]],
        family: Family,
        inputs: Inputs,
        smooths: Sequence[Smooth],
    ) -> None:
        self.columns, self.rows, self.family, self.smooths = columns, rows, family, smooths
        self.basis = SplineBasis(inputs, [tuple(m.axis for m in each.modes) for each in smooths])
        bounds = accumulate((each.gamma.shape[1] for each in smooths), initial=1)
        self.slices = [slice(*pair) for pair in pairwise(bounds)]
        self.ridge = np.zeros(self.slices[-1].stop if smooths else 1)
        self.total_weight = float(
            len(rows) if columns.weights is None else columns.weights[rows].sum()
        )
        self._partitions = list(split_partitions(len(rows), _BLOCK_ROWS))
        self._entry_count = len(rows) * self.basis.entry_count
        self._blocks: dict[int, SparseBlock] = {}

    def compute_beta(self, gamma: Floats) -> Floats:
        return self._map_smooths(Smooth.to_values, gamma, self.slices)

    def transform_gradient(self, over_beta: Floats) -> Floats:
        return self._map_smooths(Smooth.to_modes, over_beta, self.basis.slices)

    def sum_squares(self, weights: Floats) -> Floats:
        """Σ weight · mode² for each mode, as if each row lay on the knots around it."""
        return self._map_smooths(Smooth.sum_squares, weights, self.basis.slices)

    def evaluate(self, gamma: Floats, with_hessian: bool = False) -> Point:
        beta = self.compute_beta(gamma)

        def map_block(block: SparseBlock) -> tuple[float, Floats]:
            outputs = block.compute_outputs(beta)
            loss, slopes, _ = self.family.differentiate(outputs, block.target, block.weights)
            return loss, block.sum_terms(slopes)

        loss, gradient = self.sum_blocks(map_block)
        return Point(gamma, loss, self.transform_gradient(gradient), None)

    def compute_cost(self, point: Point) -> float:
        penalty = float(np.vdot(point.gamma * self.ridge, point.gamma)) / 2
        return (point.loss + penalty) / self.total_weight

    def compute_gradient(self, point: Point) -> Floats:
        return np.asarray(point.gradient + self.ridge * point.gamma)

    def compute_outputs(self, beta: Floats) -> Floats:
        """A column for each of `rows`."""
        outputs = np.empty((len(beta), len(self.rows)))

        def write(block: SparseBlock) -> tuple[()]:
            outputs[:, block.rows] = block.compute_outputs(beta)
            return ()

        self.sum_blocks(write)
        return outputs

    def sum_blocks(self, map_block: Callable[[SparseBlock], tuple[Any, ...]], cost: int = 1) -> Any:
        """One pass, which adds up each item of the results. `cost` is the work for each entry."""

        def add(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(map(operator.add, first, second, strict=True))

        def sum_chunk(partitions: Sequence[slice]) -> tuple[Any, ...]:
            return reduce(add, map(map_block, map(self._get_block, partitions)))

        return reduce(add, map_in_threads(sum_chunk, self._partitions, self._entry_count * cost))

    def _get_block(self, partition: slice) -> SparseBlock:
        check_deadline()
        if block := self._blocks.get(partition.start):
            return block
        basis, columns, rows = self.basis, self.columns, self.rows[partition].astype(np.intp)
        shape = len(rows), basis.entry_count
        indexes, values = np.empty(shape, np.int32), np.empty(shape)
        axis_indexes, weights, _ = basis.locate_rows(columns.numbers, columns.codes, rows)
        for part in split_partitions(len(rows), basis.block_row_count):
            entries = basis.list_entries(axis_indexes[:, part], weights[..., part])
            indexes[part], values[part] = entries[0].T, entries[1].T
        terms = build_sparse_rows(indexes, values, basis.width)
        row_weights, offsets = (
            c if c is None else c[rows] for c in (columns.weights, columns.offsets)
        )
        block = SparseBlock(terms, columns.target[rows], row_weights, offsets, partition)
        if self._entry_count <= _MAX_CACHED_ENTRIES:
            self._blocks[partition.start] = block
        return block

    def _map_smooths(
        self, function: Callable[[Smooth, Floats], Floats], rows: Floats, slices: Sequence[slice]
    ) -> Floats:
        pairs = zip(self.smooths, slices, strict=True)
        return np.hstack([rows[:, :1], *(function(each, rows[:, part]) for each, part in pairs)])


def build_sparse_rows(indexes: NDArray[np.int32], values: NDArray[Any], width: int) -> Any:
    """`indexes` and `values` are shaped (rows, entries)."""
    starts = np.arange(0, indexes.size + 1, indexes.shape[1], dtype=np.int32)
    return csr_array((values.ravel(), indexes.ravel(), starts), shape=(len(indexes), width))
