"""The interface of a family, with the defaults for a numeric target.

Scores are θᵀφ, shaped (scores per row, rows). The loss of a row is half its deviance.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_core.errors import InvalidInput
from regfit_core.families import metrics
from regfit_core.families.metrics import Metrics
from regfit_core.specs.fit import FitSpec, Label
from regfit_core.specs.kinds import KINDS
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import Column

# Numbers, or class codes in score order.
Target = NDArray[Any]


class Labels(NamedTuple):
    """What the metrics need to know of some rows, beside their scores."""

    target: Target
    weights: Floats | None
    score_order: list[int]
    offsets: Floats | None = None

    def select(self, rows: slice | NDArray[Any]) -> Labels:
        weights, offsets = (c if c is None else c[rows] for c in (self.weights, self.offsets))
        return Labels(self.target[rows], weights, self.score_order, offsets)


class Derivatives(NamedTuple):
    """The total loss and its derivatives by each row's outputs, with the row weights applied.

    A row's Hessian is Σᵢ hᵢ dᵢdᵢᵀ over the family's `directions` dᵢ. `curvatures` may be lazy; it
    yields hᵢ ≥ 0 for each direction, or None for all ones.
    """

    loss: float
    slopes: Floats
    curvatures: Iterable[Floats | None]


class Family(ABC):
    has_classes = False
    # Whether the loss is squared error, so that one pass over the rows determines the fit.
    is_quadratic = False
    # Whether the residual variance is estimated. If not, the dispersion is 1.
    has_dispersion = False
    has_log_link = False

    metric_names: tuple[str, ...] = ("rmse", "mae", "r2")
    # The metric by which models are compared; lower is better.
    loss_metric = "rmse"
    loss_metric_label = "RMSE"
    # `cv_loss` is `cv_loss_factor` times the mean loss.
    cv_loss_label = "mean deviance"
    cv_loss_factor = 2.0
    score_label = "prediction"
    baseline_label = "the mean"

    # A solver fits `output_count` linear functions, which `to_scores` maps to the model's scores.
    output_count = 1
    to_scores: Floats = np.ones((1, 1))
    directions: Floats = np.ones((1, 1))
    # The loss of every row at θ = 0, if it does not depend on the target.
    loss_at_zero: float | None = None

    def __init__(self, kind: str) -> None:
        self.kind = kind

    @property
    def solvers(self) -> tuple[str, ...]:
        """The first is the default."""
        return KINDS[self.kind].solvers

    @abstractmethod
    def compute_intercept(self, baseline: Floats) -> Floats:
        """The link: the outputs that predict `baseline`, the mean or the class frequencies."""

    @abstractmethod
    def compute_means(self, scores: Floats) -> Floats:
        """The inverse link: the expected target or the probabilities, shaped like `scores`."""

    @abstractmethod
    def compute_losses(self, outputs: Floats, target: Target) -> Floats:
        """The loss of each row, before its row weight is applied."""

    @abstractmethod
    def differentiate(self, outputs: Floats, target: Target, weights: Floats | None) -> Derivatives:
        """Called once for each block in each pass over the rows."""

    def compute_information(
        self, outputs: Floats, target: Target, weights: Floats | None
    ) -> Floats:
        """The expected second derivative of each row's loss by each of its scores."""
        (curvatures,) = self.differentiate(outputs, target, weights).curvatures
        return np.ones_like(outputs) if curvatures is None else curvatures[None]

    def linearize(
        self, outputs: Floats, target: Target, weights: Floats | None
    ) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Each row's mean curvature, and the product of its Hessian with a change of `outputs`."""
        (curvatures,) = self.differentiate(outputs, target, weights).curvatures
        if curvatures is None:
            return np.ones(len(target)), lambda changes: changes
        return curvatures, lambda changes: changes * curvatures

    def separate_outputs(self) -> Family:
        """The family with an output for each score, as an L1 penalty needs."""
        return self

    def bind_power(self, power: float | None) -> Family:
        """The family with the option `power`, if it takes one."""
        return self

    def compute_baseline(
        self, target: Target, weights: Floats | None, offsets: Floats | None
    ) -> float:
        """The mean that the intercept-only model predicts at an offset of 0."""
        values = target if offsets is None else target - offsets
        # A sum could round the mean of a constant target.
        if values[0] == values[-1] and values.min() == values.max():
            return float(values[0])
        total = len(values) if weights is None else float(weights.sum())
        return metrics.compute_weighted_sum(values, weights) / total

    def sum_pearson_squares(self, outputs: Floats, target: Target, weights: Floats | None) -> float:
        """Σ weight · (target − mean)² / variance, for a dispersion of 1."""
        slopes = self.differentiate(outputs, target, weights).slopes
        return float(np.sum(slopes * (slopes / self.compute_information(outputs, target, weights))))

    def bind_classes(self, class_count: int, class_weights: Floats | None) -> Family:
        """The family to fit to a target with `class_count` classes."""
        return self

    def apply_class_weights(self, target: Target, weights: Floats) -> Floats:
        return weights

    def compute_baseline_curvature(self, baseline: Floats) -> float:
        """A row's second derivative under the intercept-only model. It centers the λ grid."""
        intercept = self.compute_intercept(baseline)[None]
        (curvature,) = self.differentiate(intercept, baseline, None).curvatures
        return 1.0 if curvature is None else float(curvature[0])

    def compute_max_change(self, outputs: Floats, step: Floats, target: Target) -> float:
        """The largest change that `step` makes to a score on which the loss depends."""
        return float(np.abs(step).max())

    def check_target(
        self, spec: FitSpec, summary: ColumnSummary, values: list[Label] | None, row_count: int
    ) -> int:
        """Validate the target's summary at submission. Returns the number of classes, if any."""
        if summary["type"] == "category" and not all(type(v) is bool for v in values or [""]):
            examples = f" such as {format_list(values[:3])}" if values else ""
            raise InvalidInput(
                "target_not_numeric",
                f"The target {format_value(summary['name'])} holds labels{examples}, and a "
                f'{self.kind} fit needs numbers. Use `"kind": "logistic"` to predict labels, or '
                f"send the file with `column_types={summary['name']}:number` if they are numbers.",
            )
        return 0

    def check_target_column(self, spec: FitSpec, target: Column) -> None:
        """Validate the target of the rows that the fit uses. By default, any number is valid."""
        return

    def check_range(self, name: str, minimum: float) -> None:
        """Validate the smallest value of a numeric target."""
        return

    def compute_metrics(self, scores: Floats, labels: Labels) -> Metrics:
        """`scores` include the offsets."""
        means = self.compute_means(scores)[0]
        return metrics.compute_regression_metrics(means, labels.target, labels.weights)

    def compute_baseline_metrics(self, baseline: Floats, labels: Labels) -> Metrics:
        """The metrics of predicting `baseline` for every row, but for its offset."""
        scores = np.broadcast_to(self.compute_intercept(baseline), (1, len(labels.target)))
        return self.compute_metrics(
            scores if labels.offsets is None else scores + labels.offsets, labels
        )
