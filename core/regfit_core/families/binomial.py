"""Logistic regression: the loss −log P(true class), for two classes or, by softmax, for more."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families import class_targets, links, metrics
from regfit_core.families.base import Derivatives, Family, Labels, Target
from regfit_core.families.metrics import Metrics, compute_weighted_sum
from regfit_core.specs.fit import FitSpec, Label
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import Column

# exp(-margin) underflows from here on, so the row contributes nothing to the derivatives.
_UNDERFLOW_MARGIN = 750.0


class BinomialFamily(Family):
    has_classes = True
    metric_names = ("log_loss", "accuracy", "precision", "recall", "auc", "confusion_matrix")
    loss_metric = "log_loss"
    loss_metric_label = cv_loss_label = "log loss"
    cv_loss_factor = 1.0
    score_label = "log odds"
    baseline_label = "the class shares"
    loss_at_zero = math.log(2)
    # Maps the outputs to one score per class.
    class_scores: Floats = np.array([[0.0], [1.0]])

    def __init__(self, kind: str, class_weights: Floats | None = None) -> None:
        super().__init__(kind)
        self.class_weights = class_weights

    def bind_classes(self, class_count: int, class_weights: Floats | None) -> Family:
        if class_count == 2:
            return BinomialFamily(self.kind, class_weights)
        return MultinomialFamily(self.kind, class_weights, class_count)

    def compute_intercept(self, baseline: Floats) -> Floats:
        return np.diff(np.log(baseline))

    def compute_means(self, scores: Floats) -> Floats:
        return links.compute_probabilities(scores)

    def compute_losses(self, outputs: Floats, target: Target) -> Floats:
        losses = links.compute_log_losses(self.to_scores @ outputs, target)
        return losses if self.class_weights is None else losses * self.class_weights[target]

    def differentiate(self, outputs: Floats, target: Target, weights: Floats | None) -> Derivatives:
        if self.class_weights is not None:
            weights = self.class_weights[target] * (1.0 if weights is None else weights)
        return self._differentiate(outputs, target, weights)

    def _differentiate(self, outputs: Floats, codes: Target, weights: Floats | None) -> Derivatives:
        signs = links.compute_loss_signs(codes)
        losses = links.compute_binary_losses(outputs[0] * signs)
        # Derived from the loss, P(wrong class) keeps its precision however small it is.
        errors = -np.expm1(-losses)
        weighted = errors if weights is None else errors * weights

        def iterate_curvatures() -> Iterator[Floats]:
            yield weighted * (1 - errors)

        loss = compute_weighted_sum(losses, weights)
        return Derivatives(loss, (weighted * signs)[None], iterate_curvatures())

    def apply_class_weights(self, target: Target, weights: Floats) -> Floats:
        return weights if self.class_weights is None else self.class_weights[target] * weights

    def compute_baseline_curvature(self, baseline: Floats) -> float:
        return float(np.mean(baseline * (1 - baseline)))

    def compute_margins(self, outputs: Floats, target: Target) -> Floats:
        """Each row's score for its true class, minus its score for each class."""
        scores = self.class_scores @ outputs
        margins: Floats = scores[target, np.arange(len(target))] - scores
        return margins

    def compute_max_change(self, outputs: Floats, step: Floats, target: Target) -> float:
        margins, changes = self.compute_margins(outputs, target), self.compute_margins(step, target)
        contributes = np.minimum(margins, margins + changes) < _UNDERFLOW_MARGIN
        return float(np.abs(changes).max(where=contributes, initial=0.0))

    def check_target(
        self, spec: FitSpec, summary: ColumnSummary, values: list[Label] | None, row_count: int
    ) -> int:
        return class_targets.count_classes(spec, summary, values, row_count)

    def check_target_column(self, spec: FitSpec, target: Column) -> None:
        class_targets.check_classes(spec, target.levels)

    def compute_metrics(self, scores: Floats, labels: Labels) -> Metrics:
        return metrics.compute_class_metrics(scores, *labels[:3])

    def compute_baseline_metrics(self, baseline: Floats, labels: Labels) -> Metrics:
        return metrics.compute_constant_class_metrics(baseline, *labels[:3])


class MultinomialFamily(BinomialFamily):
    """K classes have K − 1 outputs: orthonormal contrasts of the classes' scores.

    Coefficients therefore sum to zero across classes, and keep their Euclidean norm. With
    `is_separate`, the outputs are the K scores themselves.
    """

    def __init__(
        self, kind: str, class_weights: Floats | None, class_count: int, is_separate: bool = False
    ) -> None:
        # Only fitting needs SciPy, which is slow to import.
        from scipy.linalg import helmert

        super().__init__(kind, class_weights)
        self.loss_at_zero = math.log(class_count)
        self.class_scores = self.to_scores = (
            np.eye(class_count) if is_separate else helmert(class_count).T
        )
        self.output_count = self.to_scores.shape[1]
        self._pairs = list(combinations(range(class_count), 2))
        self.directions = np.array([self.to_scores[j] - self.to_scores[i] for i, j in self._pairs])

    def compute_intercept(self, baseline: Floats) -> Floats:
        # The contrasts of equal frequencies are exactly zero.
        return np.asarray(np.log(baseline) @ self.to_scores * (self.class_weights is None))

    def _differentiate(self, outputs: Floats, codes: Target, weights: Floats | None) -> Derivatives:
        scores = self.to_scores @ outputs
        losses = links.compute_log_losses(scores, codes)
        probabilities = links.compute_probabilities(scores)
        slopes = probabilities.copy()
        slopes[codes, np.arange(len(codes))] = np.expm1(-losses)
        weighted = probabilities if weights is None else probabilities * weights
        if weights is not None:
            slopes *= weights
        curvatures = (weighted[i] * probabilities[j] for i, j in self._pairs)
        loss = compute_weighted_sum(losses, weights)
        return Derivatives(loss, self.to_scores.T @ slopes, curvatures)

    def compute_information(
        self, outputs: Floats, target: Target, weights: Floats | None
    ) -> Floats:
        """Scaled so that, over contrasts of equally likely classes, it is the whole Hessian."""
        probabilities = links.compute_probabilities(self.to_scores @ outputs)
        weights = self.apply_class_weights(
            target, np.ones(len(target)) if weights is None else weights
        )
        return probabilities * (1 - probabilities) * (weights * len(probabilities) / len(outputs))

    def linearize(
        self, outputs: Floats, target: Target, weights: Floats | None
    ) -> tuple[Floats, Callable[[Floats], Floats]]:
        probabilities = links.compute_probabilities(self.to_scores @ outputs)
        weighted = probabilities * self.apply_class_weights(
            target, np.ones(len(target)) if weights is None else weights
        )

        def multiply(changes: Floats) -> Floats:
            scores = self.to_scores @ changes
            scores -= np.einsum("ij,ij->j", probabilities, scores)
            return np.asarray(self.to_scores.T @ (weighted * scores))

        return (weighted * (1 - probabilities)).sum(axis=0) / len(outputs), multiply

    def separate_outputs(self) -> Family:
        return MultinomialFamily(self.kind, self.class_weights, len(self.to_scores), True)
