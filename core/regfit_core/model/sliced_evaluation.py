"""The metrics of three or more classes, without holding classes × rows scores."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.partitions import split_partitions
from regfit_core.basis.terms import Floats
from regfit_core.families import links, metrics
from regfit_core.families.base import Labels
from regfit_core.model.model import Model
from regfit_core.model.row_warnings import Mask, build_overflow_warnings, inspect_rows
from regfit_core.model.scoring import compute_linear_scores
from regfit_core.tables.column_transforms import slice_column
from regfit_core.tables.table import Table
from regfit_core.warning_records import WarningRecord

MAX_SLICE_SCORES = 1_000_000


def needs_slices(model: Model, row_count: int) -> bool:
    return len(model.classes) > 2 and len(model.classes) * row_count > MAX_SLICE_SCORES


def find_scored_rows(model: Model, table: Table) -> tuple[Mask, list[WarningRecord]]:
    """The rows that have scores, and the warnings of `compute_linear_scores`."""
    warnings, is_incomplete = inspect_rows(model, table)
    is_null = np.concatenate([np.isnan(scores[0]) for _, scores in _score_slices(model, table)])
    overflow_warnings = build_overflow_warnings(is_null & ~is_incomplete)
    return ~is_null, [*warnings, *table.warnings, *overflow_warnings]


@np.errstate(over="ignore")
def compute_sliced_metrics(
    model: Model, table: Table, usable: Mask, labels: Labels
) -> metrics.Metrics:
    """`labels` are those of the `usable` rows."""
    class_count, target = len(model.classes), labels.target
    weights = np.ones(len(target)) if labels.weights is None else labels.weights
    counts, loss = np.zeros(class_count**2), 0.0
    true_probabilities = np.empty(len(target))
    for rows, scores in _score_usable_rows(model, table, usable):
        cells = target[rows] * class_count + links.predict_class_codes(scores)
        counts += np.bincount(cells, weights[rows], class_count**2)
        loss += float(links.compute_log_losses(scores, target[rows]) @ weights[rows])
        true_probabilities[rows] = _compute_ranking_keys(scores)[
            target[rows], np.arange(len(cells))
        ]
    slices = _score_usable_rows(model, table, usable)
    auc = _compute_mean_auc(slices, true_probabilities, target, weights)
    return metrics.summarize_confusion(
        counts.reshape(class_count, -1), loss, auc, labels.score_order
    )


def _compute_mean_auc(
    slices: Iterator[tuple[slice, Floats]],
    true_probabilities: Floats,
    target: NDArray[np.integer],
    weights: Floats,
) -> float | None:
    """Exact: for each class, it ranks every other row among the rows of that class."""
    order = np.lexsort((true_probabilities, target))
    members = np.split(order, np.flatnonzero(np.diff(target[order])) + 1)
    if len(members) < 2:
        return None
    codes = [int(target[rows[0]]) for rows in members]
    positives = [true_probabilities[rows] for rows in members]
    weights_above = [np.append(weights[rows][::-1].cumsum()[::-1], 0) for rows in members]
    concordant, negative_weights = np.zeros(len(members)), np.zeros(len(members))
    for rows, scores in slices:
        keys = _compute_ranking_keys(scores)
        for index, code in enumerate(codes):
            values, own = keys[code], positives[index]
            row_weights = np.where(target[rows] == code, 0, weights[rows])
            lower = own.searchsorted(values, "left")
            has_ties = (own.take(lower, mode="clip") == values).any()
            upper = own.searchsorted(values, "right") if has_ties else lower
            above = weights_above[index]
            concordant[index] += (above[lower] + above[upper]) @ row_weights / 2
            negative_weights[index] += row_weights.sum()
    return float(np.mean(concordant / negative_weights / [each[0] for each in weights_above]))


def _compute_ranking_keys(scores: Floats) -> Floats:
    return metrics.truncate_mantissas(links.compute_probabilities(scores))


def _score_slices(model: Model, table: Table) -> Iterator[tuple[slice, Floats]]:
    for rows in split_partitions(table.row_count, max(MAX_SLICE_SCORES // len(model.classes), 1)):
        columns = tuple(slice_column(each, rows) for each in table.columns[: len(model.formats)])
        yield rows, compute_linear_scores(model, Table(columns, len(columns[0].values)))[0]


def _score_usable_rows(model: Model, table: Table, usable: Mask) -> Iterator[tuple[slice, Floats]]:
    """Each slice indexes the usable rows."""
    end = 0
    for rows, scores in _score_slices(model, table):
        scores = scores.compress(usable[rows], axis=1)
        yield slice(end, end := end + scores.shape[1]), scores
