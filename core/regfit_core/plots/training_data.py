"""The plot data that needs training rows. The worker computes it once and stores it."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import DATE_PARTS, YEAR_DAYS
from regfit_core.basis.terms import Floats
from regfit_core.families import links
from regfit_core.model.model import Document, Model
from regfit_core.preparation.training_data import TrainingData

SAMPLE_ROWS = 2_000
_ROC_ROWS = 50_000
_ROC_POINTS = 300

CYCLE_LENGTHS = {"season": YEAR_DAYS, "weekday": 7, "hour": 24}
_BIN_COUNT = 24
# Only this many inputs, the most important, have a histogram.
_MAX_HISTOGRAMS = 200


def sample_plot_data(model: Model, data: TrainingData, scores: Floats) -> Document:
    """`scores` is θᵀφ on every training row."""
    target = data.target.values
    rows = sample_rows(target, len(model.classes), SAMPLE_ROWS)
    plot_data: Document = {"histograms": _compute_histograms(model, data, rows)}
    if len(data.inputs) == len(model.numeric_inputs) <= 2:
        inputs = np.array([column.values[rows] for column in data.inputs])
        complete = ~(np.isnan(inputs[0]) | np.isnan(inputs[-1]))
        plot_data["inputs"] = inputs.compress(complete, axis=1).T.tolist()
        values = target[rows]
        if data.offsets is not None and not model.classes:
            # The grid plots show the model at an exposure of 1 and an offset of 0.
            offsets = data.offsets[rows]
            values = values / np.exp(offsets) if model.family.has_log_link else values - offsets
        plot_data["target"] = values[complete].tolist()
    if not model.classes:
        fitted = model.family.compute_means(scores[:, rows])[0]
        plot_data["residuals"] = np.column_stack([fitted, target[rows] - fitted]).tolist()
    else:
        plot_data["roc"] = _compute_roc_curves(model, data, scores)
    return plot_data


def sample_rows(target: NDArray[Any], class_count: int, size: int) -> slice | NDArray[np.intp]:
    """A random sample of rows, with a minimum number from each class."""
    if len(target) <= size:
        return slice(None)
    generator = np.random.default_rng(0)
    rows = (
        np.unique(generator.integers(len(target), size=size))
        if size * 20 < len(target)
        else (generator.choice(len(target), size, replace=False))
    )
    if not class_count:
        return np.sort(rows)
    min_row_count = max(1, size // (20 * class_count))
    for label in np.flatnonzero(np.bincount(target[rows], minlength=class_count) < min_row_count):
        members = generator.permutation(np.flatnonzero(target == label))[:min_row_count]
        others = generator.permutation(rows[target[rows] != label])
        rows = np.concatenate([members, others[: size - len(members)]])
    return np.sort(rows)


def _compute_histograms(
    model: Model, data: TrainingData, rows: slice | NDArray[np.intp]
) -> dict[str, dict[str, list[int]]]:
    """Row counts by part, then by input. The part "value" spans an input's training range."""
    kept = set(list(model.importance)[:_MAX_HISTOGRAMS])
    columns = {each.name: each.values[rows] for each in data.inputs if each.name in kept}
    entries = [each for each in model.inputs if each["name"] in kept]
    histograms: dict[str, dict[str, list[int]]] = {}
    if numeric := [each for each in entries if "min" in each and each["min"] < each["max"]]:
        names = [each["name"] for each in numeric]
        bounds = np.array([(each["min"], each["max"] - each["min"]) for each in numeric])
        fractions = (np.array([columns[name] for name in names]) - bounds[:, :1]) / bounds[:, 1:]
        histograms["value"] = dict(zip(names, _count_bins(fractions, _BIN_COUNT), strict=True))
    for entry in entries:
        name, values = entry["name"], columns[entry["name"]]
        if entry.get("missing_term"):
            count = int(np.count_nonzero(values < 0 if "levels" in entry else np.isnan(values)))
            histograms.setdefault("missing", {})[name] = [len(values) - count, count]
        if entry["type"] == "date" and model.smooths:
            for part, length in CYCLE_LENGTHS.items():
                # The addend keeps a whole hour or weekday from rounding into the previous bin.
                fractions = DATE_PARTS[part](values)[None] / length + 1e-9
                (counts,) = _count_bins(fractions, int(min(length, _BIN_COUNT)))
                histograms.setdefault(part, {})[name] = counts
    return histograms


def _count_bins(fractions: Floats, bin_count: int) -> list[list[int]]:
    """A histogram over [0, 1] for each row of `fractions`. NaN is not counted."""
    # fmin maps NaN to an extra bin.
    bins = np.fmin(np.minimum(fractions * bin_count, bin_count - 1), bin_count).astype(np.intp)
    size = len(bins) * (bin_count + 1)
    bins += np.arange(0, size, bin_count + 1)[:, None]
    counts = np.bincount(bins.ravel(), minlength=size).reshape(len(bins), -1)
    histograms: list[list[int]] = counts[:, :-1].tolist()
    return histograms


def _compute_roc_curves(model: Model, data: TrainingData, scores: Floats) -> list[Document]:
    """The positive class's curve, or one for each of three or more classes against the rest."""
    rows = sample_rows(data.target.values, len(model.classes), _ROC_ROWS)
    target, scores = data.target.values[rows], scores[:, rows]
    weights = None if data.weights is None else data.weights[rows]
    if len(scores) == 1:
        rankings = {model.score_order[1]: scores[0]}
    else:
        rankings = dict(enumerate(links.compute_probabilities(scores)))
    return [
        {"label": model.classes[code], **_compute_roc(values, target == code, weights)}
        for code, values in rankings.items()
    ]


def _compute_roc(
    values: Floats, is_positive: NDArray[np.bool_], weights: Floats | None
) -> Document:
    """The curve's vertices, or a subset that is spaced evenly along it."""
    ranking = (-values).argsort()
    ranked, labels = values[ranking], is_positive[ranking]
    increments = np.zeros((2, 1 + len(ranking)))
    increments[:, 1:] = (
        (~labels, labels) if weights is None else (~labels, labels) * weights[ranking]
    )
    # Rows with equal scores cross a threshold together.
    points = increments.cumsum(axis=1)[:, _include_endpoints(ranked[1:] != ranked[:-1])]
    moves_x, moves_y = points[:, :-2] != points[:, 2:]
    points = points[:, _include_endpoints(moves_x & moves_y)]
    rates = points / np.maximum(points[:, -1:], sys.float_info.min)
    if rates.shape[1] > _ROC_POINTS:
        distance = rates.sum(axis=0)
        # Keep the vertex on each side of every sample point, so that long segments keep their ends.
        after = distance.searchsorted(np.linspace(0, distance[-1], _ROC_POINTS // 2)).clip(1)
        rates = rates[:, np.union1d(after - 1, after)]
    false_rate, true_rate = rates.tolist()
    return {"false_positive_rate": false_rate, "true_positive_rate": true_rate}


def _include_endpoints(inner: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.concatenate([[True], inner, [True]])
