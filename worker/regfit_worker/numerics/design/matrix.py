"""The design matrix Φ, never built whole: its rows are expanded one block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Codes, Floats, Rows, get_block_row_count
from regfit_worker.numerics.design.block import Block, count_dense_terms
from regfit_worker.numerics.design.deadline import check_deadline
from regfit_worker.numerics.design.parallel import map_in_threads

# A design of at most this many cells caches its blocks between sweeps.
_MAX_CACHED_CELLS = 4_000_000
# The same, for a path of many fits.
_MAX_PATH_CACHED_CELLS = 32_000_000


@dataclass(frozen=True)
class Columns:
    """The raw data. `target` holds numbers, or class codes in score order."""

    numbers: Sequence[Floats]
    codes: Sequence[Codes]
    target: NDArray[Any]
    weights: Floats | None
    has_missing: bool
    offsets: Floats | None = None


@dataclass(eq=False)
class Partition:
    rows: Rows
    length: int
    cached_block: Block | None = None


@dataclass(frozen=True, eq=False)
class Design:
    """Some or all of the rows of `columns`, expanded by `basis`."""

    columns: Columns
    basis: Basis
    partitions: Sequence[Partition]
    caches_blocks: bool

    @classmethod
    def from_columns(
        cls, columns: Columns, basis: Basis, rows: NDArray[np.integer[Any]] | None = None
    ) -> Design:
        count = len(columns.target if rows is None else rows)
        width = count_dense_terms(basis)
        block_count = -(-count // get_block_row_count(width))
        bounds = [0, *(count * (i + 1) // block_count for i in range(block_count))]
        partitions = [
            Partition(slice(start, stop) if rows is None else rows[start:stop], stop - start)
            for start, stop in pairwise(bounds)
        ]
        return cls(columns, basis, partitions, count * width <= _MAX_CACHED_CELLS)

    def enable_cache(self) -> Design:
        """For a fit that makes many passes."""
        cell_count = self.row_count * count_dense_terms(self.basis)
        return replace(self, caches_blocks=cell_count <= _MAX_PATH_CACHED_CELLS)

    def expand_whole(self) -> Block:
        """All rows of `columns` as one block."""
        terms = np.empty((count_dense_terms(self.basis), len(self.columns.target)))
        return self._expand(slice(None), terms)

    def concatenate(self, parts: Sequence[Design]) -> Design:
        """The rows of all `parts`, which are subsets of this design, sharing their blocks."""
        return replace(self, partitions=[each for part in parts for each in part.partitions])

    def select_rows(self, rows: NDArray[np.integer[Any]], as_part: bool = False) -> Design:
        """Parts are used together, so they cache their blocks only if the whole design does."""
        subset = Design.from_columns(self.columns, self.basis, rows)
        return replace(subset, caches_blocks=self.caches_blocks) if as_part else subset

    @cached_property
    def row_count(self) -> int:
        return sum(partition.length for partition in self.partitions)

    @cached_property
    def total_weight(self) -> float:
        weights = self.columns.weights
        if weights is None:
            return float(self.row_count)
        return float(sum(weights[partition.rows].sum() for partition in self.partitions))

    def sweep[Total](
        self, map_block: Callable[[Block], Total], combine: Callable[[Total, Total], Total]
    ) -> Total:
        """One pass: map each block, then reduce. `map_block` must not modify or retain a block."""
        if len(self.partitions) == 1 and (block := self.partitions[0].cached_block):
            return map_block(block)

        def reduce_chunk(partitions: Sequence[Partition]) -> Total:
            return reduce(combine, map(map_block, self.iterate_blocks(partitions)))

        cell_count = self.row_count * count_dense_terms(self.basis)
        return reduce(combine, map_in_threads(reduce_chunk, self.partitions, cell_count))

    def write_scores(self, coefficients: Floats, scores: Floats) -> None:
        """Write θᵀφ plus the offset of this design's rows at their indexes in `scores`."""

        def write(block: Block) -> None:
            scores[:, block.rows] = block.add_offsets(block.compute_scores(coefficients))

        self.sweep(write, lambda *_: None)

    def iterate_blocks(self, partitions: Sequence[Partition]) -> Iterator[Block]:
        width = count_dense_terms(self.basis)
        buffer = np.empty(0)
        for partition in partitions:
            check_deadline()
            if partition.cached_block is not None:
                yield partition.cached_block
                continue
            if self.caches_blocks or len(buffer) < width * partition.length:
                buffer = np.empty(width * (partition.length + 1))
            terms = buffer[: width * partition.length].reshape(width, -1)
            block = self._expand(partition.rows, terms)
            partition.cached_block = block if self.caches_blocks else None
            yield block

    def _expand(self, rows: Rows, terms: Floats) -> Block:
        columns = self.columns
        indexes = rows if isinstance(rows, slice) else rows.astype(np.intp, copy=False)
        codes = [each[indexes].astype(np.intp) for each in columns.codes]
        self.basis.expand(terms, columns.numbers, codes, indexes, columns.has_missing)
        if len(terms) == self.basis.width:
            self.basis.write_indicators(terms, codes)
            codes = []
        weights, offsets = (
            c if c is None else c[indexes] for c in (columns.weights, columns.offsets)
        )
        return Block(self.basis, terms, codes, columns.target[indexes], weights, rows, offsets)
