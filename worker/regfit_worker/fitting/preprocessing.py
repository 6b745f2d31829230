"""Turns training data into the numerical problem for each degree."""

import math
from functools import cached_property

import numpy as np

from regfit_core.basis.basis import Basis
from regfit_core.basis.polynomial import PolynomialTerms
from regfit_core.basis.terms import count_coefficients
from regfit_core.errors import FitFailed
from regfit_core.families import get_family
from regfit_core.families.metrics import sum_class_weights
from regfit_core.limits import Limits, get_setting_name
from regfit_core.model.model import Document, get_score_order, serialize_format
from regfit_core.preparation.training_data import TrainingData
from regfit_core.specs.fit import FitSpec
from regfit_worker.fitting.constraints import build_bounds
from regfit_worker.numerics.design.block import count_dense_terms
from regfit_worker.numerics.design.column_statistics import compute_column_statistics
from regfit_worker.numerics.design.matrix import Columns, Design
from regfit_worker.numerics.objective.problem import Problem
from regfit_worker.selection.splitters import DEFAULT_FOLDS

# Above these sizes, products with the design matrix are faster than forming the Hessian.
_MAX_HESSIAN_COEFFICIENTS = 1_000
_MAX_HESSIAN_OUTPUTS = 20
_DEFAULT_LIMITS = Limits()


class PreparedData:
    """What every candidate of one job shares. Class codes and `baseline` are in score order.

    `baseline` is the best constant prediction under the weights of the fit, class weights included.
    """

    def __init__(self, spec: FitSpec, data: TrainingData) -> None:
        self.spec = spec
        self.data = data
        self.standardize = spec.lambda_ == "auto" if spec.standardize is None else spec.standardize
        self.numeric = [column for column in data.inputs if column.format.type != "category"]
        self.categories = [column for column in data.inputs if column.format.type == "category"]

        target, weights = data.target.values, data.weights
        total = float(len(target) if weights is None else weights.sum())
        self.family = get_family(spec.kind).bind_power(spec.power)
        self.classes = list(data.target.levels) if self.family.has_classes else []
        self.score_order = get_score_order(self.classes, spec.positive)
        if class_count := len(self.classes):
            target = 1 - target if self.score_order == [1, 0] else target
            self.baseline = sum_class_weights(target, weights, class_count) / total
            class_weights = 1 / (class_count * self.baseline) if spec.class_weight else None
            self.family = self.family.bind_classes(class_count, class_weights)
            if spec.class_weight:
                self.baseline = np.full(class_count, 1 / class_count)
        else:
            self.baseline = np.array([self.family.compute_baseline(target, weights, data.offsets)])

        numbers = [column.values for column in self.numeric]
        codes = [column.values for column in self.categories]
        self.statistics = stats = compute_column_statistics(numbers, weights, total)
        has_missing = any(stats.missing_count.tolist()) or any(each.min() < 0 for each in codes)
        deviations = stats.deviation.tolist()
        for i, deviation in enumerate(deviations):
            if deviation == 0 and stats.minimum[i] < stats.maximum[i]:
                numbers[i] = np.broadcast_to(stats.center[i], len(target))
        self.columns = Columns(numbers, codes, target, weights, has_missing, data.offsets)
        if not all(map(math.isfinite, [*deviations, *stats.mean.tolist(), self.baseline[0]])):
            raise build_overflow_error()

    def count_coefficients(self, degree: int) -> int:
        basis = self.build_basis(1)
        level_count = basis.width - basis.polynomial.width
        return count_coefficients(len(self.numeric), degree, level_count, len(self.classes))

    def find_ill_scaled_inputs(self, degree: int) -> list[str]:
        """Inputs with outliers so large that, at the highest power, other rows round to zero."""
        ratios = zip(self.numeric, self.statistics.range_ratio, strict=True)
        return [column.name for column, ratio in ratios if ratio > 1e16 ** (1 / degree)]

    @cached_property
    def inputs(self) -> list[Document]:
        """The model's field of that name."""
        stats, weights, entries = self.statistics, self.data.weights, []
        numeric = zip(
            *(
                each.tolist()
                for each in (stats.minimum, stats.maximum, stats.mean, stats.missing_count)
            ),
            strict=True,
        )
        for column in self.data.inputs:
            if column.format.type == "category":
                missing, *totals = sum_class_weights(
                    column.values + 1, weights, len(column.levels) + 1
                )
                entry = {
                    "levels": list(column.levels),
                    "shares": (totals / np.sum(totals)).tolist(),
                }
            else:
                minimum, maximum, mean, missing = next(numeric)
                entry = {"min": minimum, "max": maximum, "mean": mean}
            has_term = missing and self.spec.missing_policy == "indicator"
            entries.append(
                serialize_format(column.format)
                | entry
                | ({"missing_term": True} if has_term else {})
            )
        return entries

    def build_basis(self, degree: int) -> Basis:
        stats = self.statistics
        statistics = np.array([stats.minimum, stats.maximum, stats.mean, stats.center, stats.scale])
        polynomial = PolynomialTerms([column.name for column in self.numeric], degree, statistics)
        return Basis(self.inputs, polynomial, self.spec.named_pairs, self.spec.fit_intercept)

    def build_problem(
        self,
        degree: int,
        l1_ratio: float = 0.0,
        is_penalized: bool = True,
        limits: Limits = _DEFAULT_LIMITS,
    ) -> Problem:
        stats, scale = self.statistics, self.statistics.scale
        design = Design.from_columns(self.columns, self.build_basis(degree))
        extent = np.maximum(stats.maximum - stats.center, stats.center - stats.minimum) / scale
        l1_ratio = l1_ratio if is_penalized else 0.0
        family = self.family.separate_outputs() if l1_ratio else self.family
        if l1_ratio and not family.is_quadratic:
            design = design.enable_cache()
        bounds = build_bounds(self.spec, design.basis, is_penalized)
        is_wide = is_penalized and self._is_wide(design, limits)
        return Problem(
            design, family, self.standardize, self.baseline, extent, (), l1_ratio, bounds, is_wide
        )

    def _is_wide(self, design: Design, limits: Limits) -> bool:
        """Whether a penalized fit is better solved without its Hessian."""
        basis, output_count = design.basis, self.family.output_count
        count, dense_count = basis.width * output_count, count_dense_terms(basis)
        if self.spec.solver or basis.products:
            return False
        if design.row_count * dense_count > 2 * limits.cells:
            if count <= limits.dense_coefficients:
                return False
            raise FitFailed(
                "too_many_coefficients",
                f"{design.row_count:,} rows of {dense_count:,} terms are more than twice "
                f"{get_setting_name('cells')}. Lower `degree`, or choose fewer inputs.",
            )
        # Many monomials of many rows are correlated, and take far more memory than their inputs.
        is_tall = basis.polynomial.degree > 1 and count == dense_count < design.row_count
        is_large = count > _MAX_HESSIAN_COEFFICIENTS or output_count > _MAX_HESSIAN_OUTPUTS
        # Each fold would hold a Hessian, and the limit is for the default number of folds.
        fold_factor = max(1.0, (self.spec.folds or 0) / DEFAULT_FOLDS)
        is_over_limit = count**2 * fold_factor > limits.dense_coefficients**2
        return is_over_limit or (is_large and not is_tall)


def build_overflow_error() -> FitFailed:
    return FitFailed(
        "overflow",
        "The data, J or θ exceed the range of a float. Rescale the columns that have very large "
        "or very small values, or lower the degree.",
    )
