"""Builds the Model of a solution: the fields that every basis has."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Labels
from regfit_core.identifiers import generate_id
from regfit_core.model.evaluation import explain_undefined_metrics
from regfit_core.model.model import Document, MetricSets, Model, PathPoint, PerTerm, Validation
from regfit_core.plots.calibration import accumulate_predictions
from regfit_core.plots.training_data import sample_plot_data
from regfit_core.warning_records import WarningRecord
from regfit_worker.fitting import diagnostics
from regfit_worker.fitting.log_link import describe_log_link
from regfit_worker.fitting.preprocessing import PreparedData, build_overflow_error
from regfit_worker.fitting.result import Candidate
from regfit_worker.selection.cross_validation import CrossValidationResult


class Selection(NamedTuple):
    """The outcome of cross-validation, if it `is_requested`."""

    is_requested: bool
    validation: Validation | None
    result: CrossValidationResult | None
    path: list[PathPoint]
    chosen_by_evidence: bool = False
    is_path_discarded: bool = False


class Equation(NamedTuple):
    """`fields` are the Model's fields that depend on the basis. `scores` are of all rows."""

    theta: Floats
    j_history: list[float]
    nonconvergence_reason: str | None
    importance: dict[str, float]
    scores: Floats
    warnings: list[WarningRecord]
    fields: Document
    plot_data: Document


def build_candidate(prepared: PreparedData, equation: Equation, selection: Selection) -> Candidate:
    """Raises FitFailed if a number in the model is not finite."""
    spec, data, family, order = prepared.spec, prepared.data, prepared.family, prepared.score_order
    theta, history, reason, importance, scores = equation[:5]
    if not math.isfinite(compute_norm(theta) + history[0] + sum(importance.values())):
        raise build_overflow_error()

    cv_loss, cv_metrics, held_out_scores = selection.result or (None, None, None)
    labels = Labels(prepared.columns.target, data.weights, order, data.offsets)
    metrics = MetricSets(
        train=family.compute_metrics(scores, labels),
        cv=cv_metrics,
        baseline=family.compute_baseline_metrics(prepared.baseline, labels),
    )
    warnings = [
        *data.warnings,
        *equation.warnings,
        *diagnostics.list_fit_warnings(prepared, reason),
        *diagnostics.list_cv_warnings(family, metrics, cv_loss, selection.chosen_by_evidence),
        *explain_undefined_metrics(metrics["train"]),
    ]
    if selection.is_requested and selection.result is None:
        warnings.append(diagnostics.create_unvalidated_warning(equation.fields["lambda_"]))
    if selection.is_path_discarded:
        warnings.append(diagnostics.PATH_DISCARDED)
    if spec.class_weight:
        warnings.append(diagnostics.BALANCED_PROBABILITIES)

    model = Model(
        id=generate_id(),
        name=None,
        version=None,
        created_at=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        kind=spec.kind,
        target=data.target.name,
        target_format=data.target.format,
        inputs=prepared.inputs,
        classes=prepared.classes,
        positive=prepared.classes[order[1]] if len(order) == 2 else None,
        missing=spec.missing_policy,
        row_count=scores.shape[1],
        theta=convert_to_lists(theta),
        norm_theta=compute_norm(theta),
        j_history=history,
        cost=history[-1],
        converged=reason is None,
        iterations=len(history) - 1,
        folds=selection.validation["folds"] if selection.validation else None,
        validation=selection.validation,
        cv_loss=cv_loss,
        path=selection.path,
        baseline=(prepared.baseline[order] if order else prepared.baseline).tolist(),
        metrics=metrics,
        importance=importance,
        warnings=warnings,
        monotone=spec.monotone or None,
        weights_format=data.weights_format,
        weight_type=spec.weight_type if data.weights_format else None,
        class_weight=spec.class_weight,
        exposure=data.exposure_format,
        offset=data.offset_format,
        **equation.fields,
        **describe_log_link(prepared, scores, theta, equation.fields),
    )
    plot_data = sample_plot_data(model, data, scores) | equation.plot_data
    plot_data |= accumulate_predictions(model, labels, scores, held_out_scores)
    return Candidate(model.degree, model.lambda_, model, plot_data, cv_loss)


def compute_norm(theta: Floats) -> float:
    """Euclidean, without overflow in the squares."""
    return math.hypot(*theta.ravel().tolist())


def convert_to_lists(per_score: Floats) -> PerTerm:
    lists: PerTerm = (per_score[0] if len(per_score) == 1 else per_score).tolist()
    return lists
