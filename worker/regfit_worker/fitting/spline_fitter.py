"""Validates and fits a spline model. Each fold chooses its own knots, pairs and smoothing."""

import statistics
from functools import cached_property

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_core.limits import Limits, get_setting_name
from regfit_worker.fitting.importance import sample_importance
from regfit_worker.fitting.model_builder import (
    Equation,
    Selection,
    build_candidate,
    convert_to_lists,
)
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.fitting.progress import Progress
from regfit_worker.fitting.result import Candidate
from regfit_worker.numerics.solvers.base import SolverOptions
from regfit_worker.numerics.splines.fitter import SplineFit, SplineFitter
from regfit_worker.numerics.splines.objective import SplineObjective
from regfit_worker.numerics.splines.smooth import Smooth
from regfit_worker.numerics.splines.smoothing import SplineProblem
from regfit_worker.selection.cross_validation import CrossValidationResult, summarize_held_out
from regfit_worker.selection.splitters import RowIndexes
from regfit_worker.selection.validation_plan import ValidationPlan

_FOLD_TOLERANCE = 1e-5


class SplineModelFitter:
    """With no `plan`, nothing is validated. A `lambda_` of None gives each smooth its own."""

    def __init__(
        self,
        prepared: PreparedData,
        plan: ValidationPlan | None,
        limits: Limits,
        progress: Progress,
    ) -> None:
        self._prepared, self._plan, self._limits, self._progress = prepared, plan, limits, progress
        self._held_out_smooths: list[Smooth] = []

    def fit_candidate(self, lambda_: float | None) -> Candidate:
        return self._fit_all_rows(lambda_, self._validate(lambda_))

    def is_acceptable(self, line: Candidate) -> bool:
        """Whether a straight-line model converged, and is monotone wherever it must be."""
        spec, model = self._prepared.spec, line.model
        if not (model and model.converged):
            return False
        paired = {name for pair in spec.named_pairs for name in pair}
        names = [column.name for column in self._prepared.numeric]
        return all(
            name not in paired
            and model.coefficients[0, 1 + names.index(name)] * (1 if each == "increasing" else -1)
            >= 0
            for name, each in (spec.monotone or {}).items()
        )

    def fit_if_better(
        self,
        lambda_: float | None,
        line: Candidate | None,
        line_result: CrossValidationResult | None,
    ) -> Candidate:
        """Returns `line` unless the held-out loss falls by more than its standard error."""
        result = self._validate(lambda_)
        if line and not (result and (not line_result or self._is_better(result, line_result))):
            return line
        return self._fit_all_rows(lambda_, result)

    @cached_property
    def _problem(self) -> SplineProblem:
        prepared, spec, columns = self._prepared, self._prepared.spec, self._prepared.columns
        family, row_count = prepared.family, len(columns.target)
        weights = np.ones(row_count) if columns.weights is None else columns.weights
        weights = family.apply_class_weights(columns.target, weights)
        unit_weight = float(weights.mean())
        if columns.weights is not None and spec.weight_type == "frequency":
            unit_weight = 1.0
        elif family.has_classes:
            # Kish's effective sample size.
            unit_weight = float((weights / weights.sum()) @ weights)
        if self._plan and self._plan.copies is not None:
            unit_weight *= (
                row_count / len(np.unique(self._plan.copies)) if row_count <= 65_536 else 1
            )
        return SplineProblem(
            columns,
            family,
            prepared.inputs,
            family.compute_intercept(prepared.baseline),
            unit_weight,
            spec.named_pairs,
            spec.interactions in (None, "auto"),
            spec.monotone or {},
            self._limits.coefficients // len(family.to_scores),
        )

    def _validate(self, lambda_: float | None) -> CrossValidationResult | None:
        if not (self._plan and self._plan.split):
            return None
        prepared, (parts, folds) = self._prepared, self._plan.split
        spec, columns, family = prepared.spec, prepared.columns, prepared.family
        scores = np.full((len(family.to_scores), len(columns.target)), np.nan)
        options = SolverOptions(spec.max_iterations, max(spec.tolerance or 0, _FOLD_TOLERANCE))
        for index, (training, held_out) in enumerate(folds):
            rows = np.sort(np.concatenate([parts[i] for i in training]))
            fitter = self._select_smooths(
                rows, lambda_, 1 / (len(folds) + 1 - index), fold=index + 1
            )
            beta = fitter.solve(options).beta
            rows = parts[held_out]
            objective = SplineObjective(
                columns, rows, family, prepared.inputs, fitter.smoothing.smooths
            )
            scores[:, rows] = family.to_scores @ objective.compute_outputs(beta)
            # With one fold the table is large, and its choice is a good start for all rows.
            self._held_out_smooths = fitter.smoothing.smooths if len(folds) == 1 else []
        held_out_rows = [parts[fold.held_out] for fold in folds]
        return summarize_held_out(scores, held_out_rows, columns, family, prepared.score_order)

    def _select_smooths(
        self, rows: RowIndexes, lambda_: float | None, share: float, fold: int | None = None
    ) -> SplineFitter:
        self._progress.start_stage(share)
        self._progress.start_evaluation(0.0, **{"basis": "spline", "lambda": lambda_, "fold": fold})
        fitter = SplineFitter(self._problem, rows, lambda_, self._progress.advance_stage)
        fitter.select_smooths(() if fold else self._held_out_smooths)
        self._progress.advance_stage(1.0)
        return fitter

    def _is_better(self, result: CrossValidationResult, other: CrossValidationResult) -> bool:
        columns, family = self._prepared.columns, self._prepared.family
        rows = ~np.isnan(result.scores[0])
        first, second = (
            family.compute_losses(family.to_scores.T @ each.scores[:, rows], columns.target[rows])
            for each in (result, other)
        )
        gains = (second - first) * (1.0 if columns.weights is None else columns.weights[rows])
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)) + 1e-9 * abs(second.mean()))

    def _fit_all_rows(
        self, lambda_: float | None, result: CrossValidationResult | None
    ) -> Candidate:
        spec, plan = self._prepared.spec, self._plan
        rows = np.arange(len(self._prepared.columns.target), dtype=np.int32)
        fitter = self._select_smooths(rows, lambda_, 1.0)
        options = SolverOptions(spec.max_iterations, spec.tolerance, self._progress.record_step)
        fit = fitter.solve(options)
        self._progress.record_step(1.0, fit.result.j_history)
        selection = Selection(plan is not None, plan.describe() if plan else None, result, [])
        return build_candidate(self._prepared, self._build_equation(fit), selection)

    def _build_equation(self, fit: SplineFit) -> Equation:
        objective, to_scores = fit.objective, self._prepared.family.to_scores
        basis, theta = objective.basis, to_scores @ fit.beta
        if theta.size > self._limits.coefficients:
            raise FitFailed(
                "too_many_coefficients",
                f"The spline model has {theta.size:,} coefficients, over the limit of "
                f"{self._limits.coefficients:,} ({get_setting_name('coefficients')}). "
                "Use fewer inputs or `interactions`.",
            )
        smooths = [
            {
                "name": "*".join(axis.name for axis in axes),
                "axes": [axis.serialize() for axis in axes],
                "lambda": lambda_,
                "effective_degrees_of_freedom": smooth.effective_degrees_of_freedom,
            }
            for axes, smooth, lambda_ in zip(
                basis.smooths, objective.smooths, fit.lambdas, strict=True
            )
        ]
        freedom = sum(each.effective_degrees_of_freedom for each in objective.smooths)
        fields = {
            "basis_name": "spline",
            "interactions": basis.list_interactions(),
            "smooths": smooths,
            "degree": 1,
            "lambda_": statistics.median_low(fit.lambdas or [1.0]),
            "standardize": False,
            "solver": "lbfgs",
            "terms": basis.list_names(),
            "scaled": {"center": [], "scale": [], "theta": convert_to_lists(theta)},
            "effective_degrees_of_freedom": freedom + len(fit.beta),
        }
        errors: Floats = np.sqrt(fit.dispersion * fit.inverse.compute_variances(objective))
        # The pairs come last, and have no band.
        curve_width = max(
            (s.stop for s, each in zip(basis.slices, basis.smooths, strict=True) if len(each) == 1),
            default=1,
        )
        return Equation(
            theta,
            fit.result.j_history,
            fit.result.nonconvergence_reason,
            importance=sample_importance(self._prepared, basis, theta),
            scores=to_scores @ objective.compute_outputs(fit.beta),
            warnings=[],
            fields=fields,
            plot_data={"theta_errors": errors[:, :curve_width].tolist()},
        )
