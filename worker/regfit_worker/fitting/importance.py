"""An input's importance: the standard deviation of its contribution to θᵀφ in training.

A term is divided among its inputs in proportion to their powers, in the centred basis, so that an
input's offset does not matter. For three or more classes it is the root mean square over them.
"""

from collections.abc import Iterable

import numpy as np

from regfit_core.basis.basis import Basis
from regfit_core.basis.partitions import split_partitions
from regfit_core.basis.splines import SplineBasis
from regfit_core.basis.terms import Floats
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.problem import Problem

_MAX_SAMPLE_ROWS = 50_000
_BLOCK_CELLS = 1_000_000


def compute_importance(prepared: PreparedData, problem: Problem, beta: Floats) -> dict[str, float]:
    """`beta` has a row per score. The largest comes first."""
    basis = problem.design.basis
    if basis.dense_width > basis.polynomial.width or (
        problem.is_wide and basis.polynomial.degree > 1
    ):
        return sample_importance(prepared, basis, beta)
    deviations = list(_compute_numeric_importance(prepared, problem, beta))
    categories = zip(prepared.categories, problem.design.basis.categories, strict=True)
    for column, (terms, group) in categories:
        effects = beta[:, terms] - (beta[:, terms] @ group.frequencies)[:, None]
        # An imputed cell has the mean effect.
        present_fraction = np.average(column.values >= 0, weights=prepared.data.weights)
        deviations.append(np.sqrt(present_fraction * np.mean(effects**2 @ group.frequencies)))
    names = [column.name for column in prepared.numeric + prepared.categories]
    return _rank_inputs(names, deviations)


def sample_importance(
    prepared: PreparedData, basis: Basis | SplineBasis, beta: Floats
) -> dict[str, float]:
    """From the contributions themselves, in which a term's inputs have equal shares."""
    columns = prepared.columns
    sample = np.arange(len(columns.target))
    if len(sample) > _MAX_SAMPLE_ROWS:
        sample = np.sort(np.random.default_rng(0).choice(sample, _MAX_SAMPLE_ROWS, False))
    weights = np.ones(len(sample)) if columns.weights is None else columns.weights[sample]
    weights, moments = weights / weights.sum(), np.zeros((2, len(beta), len(basis.inputs)))
    size = min(basis.block_row_count, max(1, _BLOCK_CELLS // moments[0].size))
    for part in split_partitions(len(sample), size):
        values = basis.compute_contributions(beta, columns.numbers, columns.codes, sample[part])
        moments += values @ weights[part], np.square(values) @ weights[part]
    deviations = np.sqrt(np.maximum(0.0, moments[1] - moments[0] ** 2).mean(axis=0))
    return _rank_inputs([each["name"] for each in basis.inputs], deviations)


def _rank_inputs(names: list[str], deviations: Iterable[float]) -> dict[str, float]:
    return dict(sorted(zip(names, map(float, deviations), strict=True), key=lambda pair: -pair[1]))


def _compute_numeric_importance(prepared: PreparedData, problem: Problem, beta: Floats) -> Floats:
    polynomial = problem.design.basis.polynomial
    if polynomial.degree == 1:
        variances = np.mean(beta[:, polynomial.linear_terms] ** 2, axis=0)
        return np.where(prepared.statistics.deviation > 0, np.sqrt(variances), 0.0)

    gram = problem.gram[: polynomial.width, : polynomial.width] / problem.gram[0, 0]
    contributions = polynomial.input_fractions * beta[:, None, : polynomial.width]
    squares = (contributions @ (gram - gram[0] * gram[:1].T) * contributions).sum(axis=(0, 2))
    deviations: Floats = np.sqrt(np.maximum(squares, 0.0) / len(beta))
    return deviations
