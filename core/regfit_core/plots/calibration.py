"""The plots `calibration` and `lift`. Both come from running totals in order of prediction."""

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Labels
from regfit_core.model.model import Document, Model
from regfit_core.plots.grids import convert_to_nullable_list, format_target_label
from regfit_core.plots.training_data import sample_rows

_MIN_ROWS = 20
_MAX_ROWS = 50_000
# Most counts and costs are 0, so their deciles need more rows.
_MAX_LOG_LINK_ROWS = 200_000
_STEPS_PER_DECILE = 5
_FRACTIONS = np.linspace(0, 1, 10 * _STEPS_PER_DECILE + 1)


def accumulate_predictions(
    model: Model, labels: Labels, training_scores: Floats, held_out_scores: Floats | None
) -> Document:
    """The plot data: observed and predicted totals by descending prediction, per unit of volume.

    A row's volume is its weight, times exp(offsets) under a log link. `held_out_scores` is NaN for
    a row that was not held out.
    """
    scores = training_scores if held_out_scores is None else held_out_scores
    if (is_absent := np.isnan(scores[0])).any():
        scores, labels = scores[:, ~is_absent], labels.select(~is_absent)
    if (total_row_count := scores.shape[1]) < _MIN_ROWS:
        return {}
    family = model.family
    rows = sample_rows(labels.target, 0, _MAX_LOG_LINK_ROWS if family.has_log_link else _MAX_ROWS)
    scores, (target, weights, _, offsets) = scores[:, rows], labels.select(rows)
    means = family.compute_means(scores)
    values = np.ones((3, len(target)))
    if len(means) > 1:
        values[1:] = means.argmax(axis=0) == target, means.max(axis=0)
    else:
        values[1], values[2] = target, means[0]
    rates = values[2]
    if family.has_log_link and offsets is not None:
        values[0] = np.exp(offsets)
        rates = (scores[0] - offsets).round(10)
    order = rates.argsort()[::-1]
    rates = rates[order]
    totals = np.zeros((3, 1 + len(target)))
    (values if weights is None else values * weights).take(order, 1).cumsum(1, out=totals[:, 1:])
    # Rows with equal predictions form one segment, so that their order has no influence.
    totals = totals.compress(np.concatenate([[True], rates[1:] != rates[:-1], [True]]), axis=1)
    totals /= totals[0, -1]
    if not np.isfinite(totals[:, -1]).all():
        return {}
    cumulative = {
        "rows": "training" if held_out_scores is None else "held_out",
        "row_count": len(target),
        "total_row_count": total_row_count,
        "observed": np.interp(_FRACTIONS, totals[0], totals[1]).tolist(),
        "predicted": np.interp(_FRACTIONS, totals[0], totals[2]).tolist(),
    }
    return {"cumulative": cumulative}


def has_lift(model: Model, cumulative: Document | None) -> bool:
    """Lift needs a target that is never negative and has a positive total."""
    is_eligible = model.family.has_log_link or len(model.classes) == 2
    return bool(is_eligible and cumulative and cumulative["observed"][-1] > 0)


def build_calibration(model: Model, cumulative: Document) -> Document:
    """`x` and `y` are the mean prediction and the mean target of each decile, lowest first."""
    if len(model.classes) > 2:
        x_label, y_label = "P(likeliest class)", "observed accuracy"
    elif model.classes:
        x_label, y_label = f"P({model.target} = {model.positive})", "observed fraction"
    else:
        target = format_target_label(model) if model.family.has_log_link else model.target
        x_label, y_label = f"predicted {target}", f"observed {target}"
    x, y = (
        convert_to_nullable_list(10 * np.diff(cumulative[key][::_STEPS_PER_DECILE])[::-1])
        for key in ("predicted", "observed")
    )
    return _describe_rows(cumulative) | {"x_label": x_label, "y_label": y_label, "x": x, "y": y}


def build_lift(model: Model, cumulative: Document) -> Document:
    """`y` is the share of the target in the top fraction `x` of the volume. `lift` is y / x."""
    shares = np.array(cumulative["observed"]) / cumulative["observed"][-1]
    volume = "weight" if model.weights_format else "rows"
    if model.family.has_log_link and (model.exposure or model.offset):
        volume = "exposure"
    target = f"{model.target} = {model.positive}" if model.classes else model.target
    return _describe_rows(cumulative) | {
        "x_label": f"share of {volume}, highest prediction first",
        "y_label": f"share of {target}",
        "x": _FRACTIONS.tolist(),
        "y": shares.tolist(),
        "lift": [None, *(shares[1:] / _FRACTIONS[1:]).tolist()],
    }


def _describe_rows(cumulative: Document) -> Document:
    return {key: cumulative[key] for key in ("rows", "row_count", "total_row_count")}
