"""Counts and costs: a log link, and a variance in proportion to the mean to a power from 1 to 2."""

import numpy as np

from regfit_core.basis.partitions import sum_partitions
from regfit_core.basis.terms import Floats
from regfit_core.errors import InvalidInput
from regfit_core.families import metrics
from regfit_core.families.base import Derivatives, Family, Labels, Target
from regfit_core.families.metrics import Metrics, compute_weighted_sum, replace_nonfinite
from regfit_core.parsing.missing import parse_missing_numbers
from regfit_core.specs.fit import FitSpec, Label
from regfit_core.tables.message_format import format_value
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import Column


class TweedieFamily(Family):
    has_dispersion = True
    has_log_link = True
    metric_names = ("deviance", "d2", "gini", "rmse", "mae")
    loss_metric = "deviance"
    loss_metric_label = "mean deviance"
    score_label = "log of the prediction"
    power = 1.5

    def bind_power(self, power: float | None) -> Family:
        family = type(self)(self.kind)
        family.power = power or self.power
        return family

    def compute_intercept(self, baseline: Floats) -> Floats:
        return np.log(baseline)

    def compute_means(self, scores: Floats) -> Floats:
        return np.exp(scores)

    def compute_baseline(
        self, target: Target, weights: Floats | None, offsets: Floats | None
    ) -> float:
        if offsets is None:
            return super().compute_baseline(target, weights, None)
        shift = offsets.max()
        numerators = target * np.exp((1 - self.power) * (offsets - shift))
        denominators = np.exp((2 - self.power) * (offsets - shift))
        ratio = compute_weighted_sum(numerators, weights) / compute_weighted_sum(
            denominators, weights
        )
        return float(ratio * np.exp(-shift))

    def compute_losses(self, outputs: Floats, target: Target) -> Floats:
        return self._compute_terms(outputs[0], target)[0]

    def differentiate(self, outputs: Floats, target: Target, weights: Floats | None) -> Derivatives:
        losses, expected, observed = self._compute_terms(outputs[0], target)
        if weights is not None:
            expected, observed = expected * weights, observed * weights
        curvatures = ((2 - p) * expected + (p - 1) * observed for p in (self.power,))
        return Derivatives(
            compute_weighted_sum(losses, weights), (expected - observed)[None], curvatures
        )

    def compute_information(
        self, outputs: Floats, target: Target, weights: Floats | None
    ) -> Floats:
        return np.exp((2 - self.power) * outputs) * (1.0 if weights is None else weights)

    def check_target(
        self, spec: FitSpec, summary: ColumnSummary, values: list[Label] | None, row_count: int
    ) -> int:
        minimum = summary["min"]
        # A row with no weight or no exposure is left out, whatever its target.
        is_certain = not (spec.weights or spec.exposure or spec.offset or spec.missing == "drop")
        if is_certain and minimum not in (None, *parse_missing_numbers(spec.missing_values or ())):
            self.check_range(summary["name"], minimum or 0.0)
        return super().check_target(spec, summary, values, row_count)

    def check_target_column(self, spec: FitSpec, target: Column) -> None:
        self.check_range(target.name, float(target.values.min()))
        if not target.values.any():
            raise InvalidInput(
                "target_out_of_range",
                f"The target {format_value(target.name)} is 0 in every row, so a {self.kind} fit "
                "has no optimum. It needs at least one value above 0.",
            )

    def check_range(self, name: str, minimum: float) -> None:
        if minimum < 0 or (minimum == 0 and self.power == 2):
            bound = "above 0" if self.power == 2 else "of 0 or more"
            other_kind = "linear" if minimum < 0 else "tweedie"
            raise InvalidInput(
                "target_out_of_range",
                f"The target {format_value(name)} includes {format_value(minimum)}, and a "
                f'{self.kind} model needs values {bound}. Correct them, or use "{other_kind}".',
            )

    @np.errstate(all="ignore")
    def compute_metrics(self, scores: Floats, labels: Labels) -> Metrics:
        target, weights, _, offsets = labels
        means, deviance = self.compute_means(scores)[0], self._compute_deviance(scores, labels)
        null_scores = np.full(scores.shape, np.log(self.compute_baseline(target, weights, offsets)))
        null = self._compute_deviance(
            null_scores if offsets is None else null_scores + offsets, labels
        )
        errors = metrics.compute_regression_metrics(means, target, weights)
        rates = scores[0] if offsets is None else scores[0] - offsets
        exposures = np.ones(len(target)) if offsets is None else np.exp(offsets - offsets.max())
        volumes = np.array([exposures, target]) * (1.0 if weights is None else weights)
        is_varied = null > 1e-13 * float(np.mean(target)) ** (2 - self.power)
        return {
            "deviance": replace_nonfinite(deviance),
            "d2": replace_nonfinite(1 - deviance / null) if is_varied else None,
            "gini": metrics.compute_gini(rates, volumes),
            "rmse": errors["rmse"],
            "mae": errors["mae"],
        }

    def _compute_deviance(self, scores: Floats, labels: Labels) -> float:
        """The weighted mean."""

        def sum_losses(scores: Floats, target: Target, weights: Floats | None) -> float:
            return compute_weighted_sum(self.compute_losses(scores, target), weights)

        total = len(labels.target) if labels.weights is None else labels.weights.sum()
        return max(0.0, 2 * float(sum_partitions(sum_losses, scores, *labels[:2]) / total))

    def _compute_terms(self, scores: Floats, target: Target) -> tuple[Floats, Floats, Floats]:
        """Each row's loss, μ^(2 − p) and y μ^(1 − p). The slope is the second minus the third."""
        p = self.power
        expected, observed = np.exp((2 - p) * scores), np.exp((1 - p) * scores)
        observed *= target
        losses = expected / (2 - p) + observed / (p - 1)
        losses -= target ** (2 - p) / ((2 - p) * (p - 1))
        return losses, expected, observed


class PoissonFamily(TweedieFamily):
    has_dispersion = False
    power = 1.0

    def _compute_terms(self, scores: Floats, target: Target) -> tuple[Floats, Floats, Floats]:
        means = np.exp(scores)
        losses = np.log(target + (target == 0))
        losses -= scores + 1
        losses *= target
        losses += means
        return losses, means, target


class GammaFamily(TweedieFamily):
    power = 2.0

    def _compute_terms(self, scores: Floats, target: Target) -> tuple[Floats, Floats, Floats]:
        logs = np.log(target) - scores
        excess = np.expm1(logs)
        return excess - logs, np.ones_like(logs), np.exp(logs)
