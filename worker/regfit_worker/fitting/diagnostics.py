"""The warnings that a fitted model carries."""

from regfit_core.families.base import Family
from regfit_core.model.model import MetricSets
from regfit_core.tables.message_format import format_list
from regfit_core.warning_records import WarningRecord, create_warning
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.solvers.base import Solution

BALANCED_PROBABILITIES = create_warning(
    "balanced_probabilities",
    'With class_weight "balanced", the probabilities are for balanced classes: they overstate how '
    "likely a rare class is. For probabilities that match the data, fit without class_weight.",
)
PATH_DISCARDED = create_warning(
    "path_discarded",
    "The search compared converged fits, but this fit stops before its optimum, so path is empty. "
    "cv_loss and metrics.cv come from the same solver, max_iterations and tolerance as the model.",
)


def explain_nonconvergence(solution: Solution, rank: int, ill_scaled: list[str]) -> str | None:
    """With `ill_scaled` inputs, a rank deficiency may be the result of rounding alone."""
    if not ill_scaled or (rank == solution.gamma.size and not solution.nonconvergence_reason):
        return solution.nonconvergence_reason
    return (
        f"{format_list(ill_scaled)} has outliers so large that the other rows are lost to rounding "
        "at this degree (take its logarithm, or lower the degree)"
    )


def list_fit_warnings(prepared: PreparedData, reason: str | None) -> list[WarningRecord]:
    warnings = []
    deviations = zip(prepared.numeric, prepared.statistics.deviation, strict=True)
    constant = [column.name for column, deviation in deviations if deviation == 0]
    constant += [column.name for column in prepared.categories if len(column.levels) == 1]
    if constant:
        message = f"{format_list(constant)}: the same value in every row, so it has no effect."
        warnings.append(create_warning("constant_column", message))
    if reason:
        message = f"The fit did not converge: {reason}. It is kept, but not published."
        warnings.append(create_warning("not_converged", message))
    return warnings


def list_rank_warnings(objective: Objective, rank: int) -> list[WarningRecord]:
    output_count, term_count = objective.shape
    if rank // output_count < term_count:
        message = (
            f"The design matrix has rank {rank // output_count} for {term_count} terms, so the "
            "minimum-norm solution is returned, the limit as λ goes to 0. Increase `lambda`, "
            "lower `degree` or use fewer inputs."
        )
        return [create_warning("rank_deficient", message)]
    return []


def list_cv_warnings(
    family: Family, metrics: MetricSets, cv_loss: float | None, chosen_by_evidence: bool
) -> list[WarningRecord]:
    train, held_out, baseline = (
        (each or {}).get(family.loss_metric)
        for each in (metrics["train"], metrics["cv"], metrics["baseline"])
    )
    if family.has_classes:
        # Unlike the metrics, `cv_loss` includes the class weights.
        held_out = cv_loss
    if train is None or held_out is None or not baseline or held_out < baseline:
        return []
    if chosen_by_evidence:
        message = (
            "With so few rows, predicting a held-out row means extrapolating, so the cv metrics "
            "are worse than the baseline. λ was chosen by marginal likelihood, which favours this "
            "model over a constant. Evaluate it on new rows, within the training range."
        )
        return [create_warning("unreliable_validation", message)]
    cause = (
        "it overfits its training rows. Raise λ or lower the degree"
        if train < 0.75 * baseline
        else "these terms explain little of the target. Try another degree or other inputs"
    )
    message = f"On held-out rows the model is no better than a constant prediction: {cause}."
    return [create_warning("no_better_than_baseline", message)]


def create_unvalidated_warning(lambda_: float) -> WarningRecord:
    remedy = " Use λ > 0 to compare it." if lambda_ == 0 else ""
    return create_warning(
        "not_cross_validated",
        f"There is no cross-validated loss: a fold has no optimum, or rows are too few.{remedy}",
    )
