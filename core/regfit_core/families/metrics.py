"""Metrics of scores against a target. An undefined metric is None, never NaN."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.partitions import sum_partitions
from regfit_core.basis.terms import Codes, Floats
from regfit_core.families import links

Metrics = dict[str, Any]


def compute_weighted_sum(values: NDArray[Any], weights: Floats | None) -> float:
    return float(values.sum() if weights is None else np.dot(values, weights))


def sum_class_weights(codes: Codes, weights: Floats | None, class_count: int) -> Floats:
    return sum_partitions(lambda c, w: np.bincount(c, w, class_count), codes, weights)


def replace_nonfinite(value: float) -> float | None:
    return value if math.isfinite(value) else None


@np.errstate(over="ignore", invalid="ignore")
def compute_regression_metrics(means: Floats, target: Floats, weights: Floats | None) -> Metrics:
    total = len(target) if weights is None else float(weights.sum())
    target_mean = compute_weighted_sum(target, weights) / total

    def sum_errors(means: Floats, target: Floats, weights: Floats | None) -> list[float]:
        errors = np.abs(target - means)
        summands = (errors, np.square(errors), np.square(target - target_mean))
        return [compute_weighted_sum(values, weights) for values in summands]

    absolute, squared, variation = sum_partitions(sum_errors, means, target, weights).tolist()
    varies = variation > 0 and target.min() < target.max()
    return {
        "rmse": replace_nonfinite(math.sqrt(squared / total)),
        "mae": replace_nonfinite(absolute / total),
        "r2": replace_nonfinite(1 - squared / variation) if varies else None,
    }


@np.errstate(over="ignore")
def compute_class_metrics(
    scores: Floats, target: Codes, weights: Floats | None, score_order: list[int]
) -> Metrics:
    class_count = len(score_order)

    def sum_outcomes(scores: Floats, target: Codes, weights: Floats | None) -> Floats:
        cells = target * class_count + links.predict_class_codes(scores)
        loss = compute_weighted_sum(links.compute_log_losses(scores, target), weights)
        return np.concatenate([np.bincount(cells, weights, class_count**2), [loss]])

    totals = sum_partitions(sum_outcomes, scores, target, weights)
    counts, auc = totals[:-1].reshape(class_count, -1), _compute_auc(scores, target, weights)
    return summarize_confusion(counts, float(totals[-1]), auc, score_order)


@np.errstate(over="ignore")
def compute_constant_class_metrics(
    probabilities: Floats, target: Codes, weights: Floats | None, score_order: list[int]
) -> Metrics:
    totals = sum_class_weights(target, weights, len(score_order))
    counts = np.zeros((len(totals), len(totals)))
    counts[:, probabilities.argmax()] = totals
    auc = 0.5 if np.count_nonzero(totals) > 1 else None
    return summarize_confusion(counts, -float(totals @ np.log(probabilities)), auc, score_order)


def compute_gini(rates: Floats, volumes: Floats) -> float | None:
    """Twice the area between the diagonal and the Lorenz curve of the rows, ordered by `rates`.

    `volumes` has each row's exposure, then its target. Rows with equal rates form one segment.
    """
    if not volumes.sum(axis=1).min() > 0 or not np.isfinite(rates).all():
        return None
    keys = np.round(rates, 10)
    order = keys.argsort()
    is_last = np.append(np.diff(keys[order]) > 0, True)
    x, y = (np.append(0.0, each[order].cumsum()[is_last]) for each in volumes)
    return replace_nonfinite(1 - 2 * float(np.trapezoid(y / y[-1], x / x[-1])))


def summarize_confusion(
    counts: Floats, loss: float, auc: float | None, score_order: list[int]
) -> Metrics:
    """Precision and recall are the positive class's, or the mean over three or more classes."""
    # For so few numbers, lists are faster than NumPy.
    cells = counts.tolist()
    correct = [row[k] for k, row in enumerate(cells)]
    actual, predicted = list(map(sum, cells)), list(map(sum, zip(*cells, strict=True)))
    if len(cells) == 2:
        precision, recall = (correct[1] / n[1] if n[1] else None for n in (predicted, actual))
    else:
        present = [k for k in score_order if actual[k] or predicted[k]]
        precision, recall = (
            sum(correct[k] / n[k] for k in present if n[k]) / len(present)
            for n in (predicted, actual)
        )
    is_integral = all(cell.is_integer() and cell < 2**53 for row in cells for cell in row)
    cell_type = int if is_integral else float
    return {
        "log_loss": replace_nonfinite(loss / sum(actual)),
        "accuracy": sum(correct) / sum(actual),
        "precision": precision,
        "recall": recall,
        "auc": auc,
        "confusion_matrix": [[cell_type(cells[i][j]) for j in score_order] for i in score_order],
    }


def _compute_auc(scores: Floats, target: Codes, weights: Floats | None) -> float | None:
    """For three or more classes, the mean over each class against the rest."""
    if len(scores) == 1:
        return _compute_binary_auc(scores[0], target == 1, weights)
    probabilities = links.compute_probabilities(scores)
    aucs = [_compute_binary_auc(p, target == k, weights) for k, p in enumerate(probabilities)]
    defined = [auc for auc in aucs if auc is not None]
    return sum(defined) / len(defined) if defined else None


def _compute_binary_auc(
    values: Floats, is_positive: NDArray[np.bool_], weights: Floats | None
) -> float | None:
    """The probability that a positive row outranks a negative one, a tie counting half."""
    if not 0 < np.count_nonzero(is_positive) < len(is_positive):
        return None
    if weights is None:
        positives = truncate_mantissas(values.compress(is_positive))
        negatives = truncate_mantissas(values.compress(~is_positive))
        positives.sort()
        negatives.sort()
        weight_below = None
        pair_weight = float(len(positives) * len(negatives))
    else:
        values = truncate_mantissas(values.copy())
        order = values.argsort()
        positive_rows, negative_rows = order[is_positive[order]], order[~is_positive[order]]
        positives, negatives = values[positive_rows], values[negative_rows]
        weight_below = np.concatenate([[0.0], weights[negative_rows].cumsum()])
        weights = weights[positive_rows]
        pair_weight = float(weights.sum() * weight_below[-1])

    def sum_ranks(positives: Floats, weights: Floats | None) -> list[float]:
        lower = negatives.searchsorted(positives, "left")
        has_ties = (negatives.take(lower, mode="clip") == positives).any()
        ranks = (lower, negatives.searchsorted(positives, "right") if has_ties else lower)
        return [
            compute_weighted_sum(rank if weight_below is None else weight_below[rank], weights)
            for rank in ranks
        ]

    return float(sum_partitions(sum_ranks, positives, weights).sum()) / 2 / pair_weight


def truncate_mantissas(values: Floats) -> Floats:
    """Keep 11 digits, in place: BLAS can score equal rows an ulp apart, and they must tie."""
    values.view(np.int64)[:] &= -(2**16)
    return values
