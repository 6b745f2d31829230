"""The indicators' part of a Gram matrix, counted from category codes instead of multiplied out."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.block import Block, distribute_missing_counts, sum_by_level


def tabulate_levels(block: Block, weights: Floats | None) -> Floats:
    """Flat: each category against the monomials, then each pair of categories."""
    weighted = block.terms if weights is None else block.terms * weights
    level_counts = [group.width for _, group in block.basis.categories]
    coded = list(zip(block.codes, level_counts, strict=True))
    tables: list[NDArray[Any]] = [
        sum_by_level(codes, levels, weighted).ravel() for codes, levels in coded
    ]
    for (first, first_levels), (second, second_levels) in combinations(coded, 2):
        cells = (first + 1) * (second_levels + 1) + second + 1
        tables.append(np.bincount(cells, weighted[0], (first_levels + 1) * (second_levels + 1)))
    return np.concatenate(tables)


def unpack_level_tables(basis: Basis, totals: Floats, matrix: Floats) -> None:
    """Fill the indicators' rows and columns of `matrix` from the tables at the end of `totals`."""
    dense_width = basis.dense_width
    categories = [(terms, group.frequencies) for terms, group in basis.categories]
    shapes = [(dense_width, len(frequencies) + 1) for _, frequencies in categories]
    shapes += [(len(a) + 1, len(b) + 1) for (_, a), (_, b) in combinations(categories, 2)]
    sizes = [rows * columns for rows, columns in shapes]
    flat_tables = np.split(totals[-sum(sizes) :], np.cumsum(sizes)[:-1])
    tables = map(np.reshape, flat_tables, shapes, strict=True)

    def write_symmetric(rows: slice, columns: slice, values: Floats) -> None:
        matrix[rows, columns], matrix[columns, rows] = values, values.T

    for terms, frequencies in categories:
        table = next(tables)
        write_symmetric(slice(dense_width), terms, distribute_missing_counts(table, frequencies))
        matrix[terms, terms] = np.diag(table[0, 1:]) + np.outer(
            table[0, 0] * frequencies, frequencies
        )
    for (first, first_frequencies), (second, second_frequencies) in combinations(categories, 2):
        table = distribute_missing_counts(next(tables), second_frequencies)
        write_symmetric(second, first, distribute_missing_counts(table.T, first_frequencies))
