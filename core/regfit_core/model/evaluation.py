"""A model's metrics on labelled rows that it has not seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import UNSEEN_CODE
from regfit_core.errors import InvalidInput
from regfit_core.families.base import Labels
from regfit_core.model.levels import LevelIndex
from regfit_core.model.model import Document, Model
from regfit_core.model.row_warnings import Mask, describe_levels, describe_rows
from regfit_core.model.scoring import compute_linear_scores, read_offsets
from regfit_core.model.sliced_evaluation import (
    compute_sliced_metrics,
    find_scored_rows,
    needs_slices,
)
from regfit_core.preparation.feature_selection import build_negative_weight_error
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.table import MISSING_CODE, Column, ColumnFormat, Formats, Table
from regfit_core.warning_records import WarningRecord, create_warning

NO_WEIGHTS = "none"


@dataclass(frozen=True)
class EvaluationColumns:
    """The columns that `evaluate_model` reads."""

    inputs: Formats
    weights: ColumnFormat | None
    target: ColumnFormat

    @classmethod
    def from_model(cls, model: Model) -> Self:
        return cls(model.formats, model.weights_format, model.target_format)

    @property
    def formats(self) -> Formats:
        return (*self.inputs, *([self.weights] if self.weights else []), self.target)

    def apply_options(self, target: str | None, weights: object) -> Self:
        """`weights` is a column's name, NO_WEIGHTS, a weight for each row, or None."""
        format_ = self.weights
        if weights is not None:
            format_ = format_ or ColumnFormat("weights", "number")
        if format_ and isinstance(weights, str):
            format_ = None if weights == NO_WEIGHTS else replace(format_, name=weights)
        return type(self)(
            self.inputs, format_, replace(self.target, name=target or self.target.name)
        )

    @contextmanager
    def explain_missing_weights(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            name = self.weights and format_value(self.weights.name)
            is_about_columns = error.code in ("missing_column", "wrong_width")
            required = error.detail.partition(", but the data")[0]
            if not (name and is_about_columns and name in required):
                raise
            raise InvalidInput(
                error.code,
                f"{error.detail} {name} holds the row weights: set `weights` to another column or "
                f"a list, or set `weights={NO_WEIGHTS}` to weigh all rows equally.",
            ) from None


def evaluate_model(model: Model, table: Table) -> Document:
    """`table` holds the model's inputs, then the weights if there are any, then the target."""
    *weight_columns, target = table.columns[len(model.formats) :]
    actual, unlabelled = _encode_target(model, target)
    scores = None
    if needs_slices(model, table.row_count):
        is_scored, warnings = find_scored_rows(model, table)
    else:
        scores, warnings = compute_linear_scores(model, table)
        is_scored = ~np.isnan(scores[0])
    if unlabelled.any():
        message = f"The target is missing in {describe_rows(unlabelled)}, left out of the metrics."
        warnings.append(create_warning("missing_target", message))
    usable = ~unlabelled & is_scored
    weights = weight_columns[0].values if weight_columns else None
    if weights is not None:
        if (weights < 0).any():
            raise build_negative_weight_error(weight_columns[0].name, float(np.nanmin(weights)))
        if (is_unweighted := ~(weights > 0) & usable).any():
            message = (
                f"Left out {describe_rows(is_unweighted)} with a weight that is zero or missing."
            )
            warnings.append(create_warning("rows_dropped", message))
            usable &= ~is_unweighted
    if not usable.any():
        raise InvalidInput(
            "no_rows", "No row has a target, inputs that can be scored and a weight above zero."
        )
    order = model.score_order
    labels = Labels(actual, weights, order, read_offsets(model, table))
    if not usable.all():
        scores, labels = None if scores is None else scores[:, usable], labels.select(usable)
    model.family.check_range(target.name, float(labels.target.min()))
    baseline = np.array(model.baseline, float, ndmin=1)
    if scores is None:
        metrics = compute_sliced_metrics(model, table, usable, labels)
    else:
        metrics = model.family.compute_metrics(scores, labels)
    return {
        "model_id": model.id,
        "rows": len(labels.target),
        "weights": weight_columns[0].name if weight_columns else None,
        "metrics": metrics,
        "baseline": model.family.compute_baseline_metrics(
            baseline[order] if order else baseline, labels
        ),
        "warnings": [*warnings, *explain_undefined_metrics(metrics)],
    }


def explain_undefined_metrics(metrics: Document) -> list[WarningRecord]:
    """The reason for each null."""
    reasons = {
        "rmse": "the errors are too large to square",
        "mae": "the errors are too large to add up",
        "log_loss": "the scores are too large to add up",
        "r2": "the target does not vary",
        "d2": "the target does not vary",
        "gini": "the target is 0 in every row",
        "precision": "no row is predicted positive",
        "recall": "no row is positive",
        "auc": "only one class occurs",
    }
    if metrics.get("rmse", 0) is None:
        reasons["r2"] = reasons["rmse"]
    return [
        create_warning(
            "undefined_metric", f"{name} is null because {reasons.get(name, 'it is not finite')}."
        )
        for name, value in metrics.items()
        if value is None
    ]


def _encode_target(model: Model, target: Column) -> tuple[NDArray[Any], Mask]:
    if not model.classes:
        return target.values, np.isnan(target.values)
    classes = [model.classes[index] for index in model.score_order]
    actual = LevelIndex(classes, model.target_format.case_sensitive).encode(target)
    unlabelled = target.values == MISSING_CODE
    if (unknown := actual == UNSEEN_CODE).any():
        raise InvalidInput(
            "unknown_class",
            f"The target has {describe_levels(target, unknown)} in {describe_rows(unknown)}, but "
            f"the model's classes are {format_list(model.classes)}. Correct or remove those rows.",
        )
    return actual, unlabelled
