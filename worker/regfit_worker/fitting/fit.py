"""Executes a FitSpec: one model for each requested combination of degree, λ and L1 share."""

import math
from contextvars import copy_context
from dataclasses import replace
from itertools import product

import numpy as np

from regfit_core.errors import FitFailed
from regfit_core.limits import Limits
from regfit_core.model.model import Model
from regfit_core.preparation.training_data import TrainingData
from regfit_core.specs.fit import FitSpec
from regfit_worker.fitting.polynomial_fitter import Auto, PolynomialFitter, build_path_point
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.fitting.progress import Progress
from regfit_worker.fitting.result import Candidate, FitResult, ReportProgress
from regfit_worker.fitting.spline_fitter import SplineModelFitter
from regfit_worker.numerics.design.deadline import DeadlineExceeded
from regfit_worker.selection.validation_plan import plan_validation

# Of the time for `basis: "auto"`, the fraction that the straight-line model is expected to take.
_LINE_SHARE = 0.1
_TIMED_OUT = FitFailed("timeout", "The job reached its timeout_s before this candidate was fitted.")


def fit_models(
    spec: FitSpec,
    data: TrainingData,
    limits: Limits,
    report: ReportProgress,
    deadline: float = math.inf,
) -> FitResult:
    """Raises FitFailed if no combination has an optimum.

    A search returns its best finished candidate before `deadline`, a value of time.monotonic().
    """
    return copy_context().run(_fit_candidates, spec, data, limits, report, deadline)


# Overflow is detected in the results.
@np.errstate(all="ignore")
def _fit_candidates(
    spec: FitSpec, data: TrainingData, limits: Limits, report: ReportProgress, deadline: float
) -> FitResult:
    degrees = spec.degree if isinstance(spec.degree, list) else [spec.degree]
    lambdas = spec.lambda_ if isinstance(spec.lambda_, list) else [spec.lambda_]
    requested = list(product(degrees, lambdas, spec.l1_ratios))
    is_fixed = isinstance(spec.degree, int) and isinstance(spec.lambda_, int | float)
    is_fixed &= not isinstance(spec.l1_ratio, list)
    is_validating = not is_fixed or spec.basis == "auto" or spec.folds is not None
    is_validating |= bool(spec.group_column or spec.time_column)
    progress = Progress(report, len(requested), is_validating, deadline)
    fitter = _CandidateFitter(PreparedData(spec, data), limits, progress, is_validating)
    candidates = [fitter.fit_candidate(*settings) for settings in requested]

    models = {index: each.model for index, each in enumerate(candidates) if each.model}
    if not models:
        assert candidates[0].error is not None
        raise candidates[0].error
    if len(requested) > 1 and "auto" not in requested[0]:
        path = [
            build_path_point(
                model.degree, model.lambda_, model.cv_loss, model.norm_theta, model.l1_ratio
            )
            for model in models.values()
        ]
        for index, model in models.items():
            candidates[index] = replace(candidates[index], model=replace(model, path=path))
    best = min(models, key=lambda index: _get_sort_key(models[index]))
    return FitResult(candidates, best, fitter.is_timed_out)


def _get_sort_key(model: Model) -> tuple[bool, float]:
    return not model.converged, math.inf if model.cv_loss is None else model.cv_loss


class _CandidateFitter:
    def __init__(
        self, prepared: PreparedData, limits: Limits, progress: Progress, is_validating: bool
    ) -> None:
        spec, plan = prepared.spec, None
        if is_validating:
            plan = plan_validation(spec, prepared.data, prepared.columns, len(prepared.classes))
            if spec.basis != "polynomial" and spec.folds is None:
                plan = plan.keep_last_folds()
        self._basis, self._progress = spec.basis, progress
        self._polynomial = PolynomialFitter(prepared, plan, limits, progress)
        self._spline = SplineModelFitter(prepared, plan, limits, progress)
        self._is_interrupted = False

    @property
    def is_timed_out(self) -> bool:
        return self._is_interrupted or self._polynomial.is_timed_out

    def fit_candidate(
        self, degree: int | Auto, lambda_: float | Auto, l1_ratio: float
    ) -> Candidate:
        known_lambda = None if lambda_ == "auto" else float(lambda_)
        candidate = None
        try:
            if self._basis == "spline":
                candidate = self._spline.fit_candidate(known_lambda)
            else:
                self._progress.start_model(_LINE_SHARE if self._basis == "auto" else 1.0)
                candidate, result = self._polynomial.fit_candidate(degree, lambda_, l1_ratio)
                if self._basis == "auto":
                    if not self._spline.is_acceptable(candidate):
                        candidate = None
                    self._progress.start_model(1.0, has_fallback=candidate is not None)
                    candidate = self._spline.fit_if_better(known_lambda, candidate, result)
        except (FitFailed, DeadlineExceeded) as error:
            self._is_interrupted |= isinstance(error, DeadlineExceeded)
            failure = error if isinstance(error, FitFailed) else _TIMED_OUT
            candidate = candidate or Candidate(
                1 if degree == "auto" else degree, known_lambda, error=failure
            )
        self._progress.finish_candidate(candidate.model is not None)
        return replace(candidate, l1_ratio=float(l1_ratio))
