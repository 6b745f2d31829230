"""Chooses λ and the degree by cross-validation and, on small problems, marginal likelihood."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_worker.numerics.design.deadline import DeadlineExceeded
from regfit_worker.numerics.objective.problem import Problem
from regfit_worker.numerics.proximal.solver import ProximalNewton
from regfit_worker.numerics.solvers.base import Solver
from regfit_worker.selection.criteria import compute_criteria
from regfit_worker.selection.cross_validation import CrossValidation
from regfit_worker.selection.validation_plan import ValidationPlan

_MAX_GRID_EXTENSIONS = 2
_EXTENSION_DECADES = 3
_MAX_GRID_POINTS = 60
_LASSO_LAMBDAS_PER_DECADE = 20
_MIN_LASSO_DECADES, _MAX_LASSO_DECADES = 4, 10
# Applies to a solver that fits one λ at a time, in descending order.
_MAX_LAMBDAS_WITHOUT_IMPROVEMENT = 4
# Symmetric data gains nothing at every second degree, so one is not enough to stop.
_MAX_DEGREES_WITHOUT_IMPROVEMENT = 2
# The decrease in the loss that is required to extend a grid or to raise the degree.
_MIN_RELATIVE_IMPROVEMENT = 1e-3
# Beyond these sizes (rows, and rows × coefficients²), cross-validation alone chooses λ.
_MAX_REFINED_ROWS = 1_000
_MAX_REFINED_WORK = 5e6
# Up to this many rows, a held-out row of a curve is often an extrapolation.
_MAX_EVIDENCE_ROWS = 20
# The conventional Bayes factors for positive and for strong evidence, as logarithms.
_POSITIVE_EVIDENCE = math.log(3)
_STRONG_EVIDENCE = math.log(20)


class SearchObserver(Protocol):
    """Its methods may raise DeadlineExceeded, once an evaluation has finished."""

    def start_evaluation(self, fraction: float, **settings: object) -> None: ...

    def finish_evaluation(self) -> None: ...


@dataclass(frozen=True)
class Choice:
    """The best λ at one degree, and the loss at every λ tried.

    `evidence_loss` is finite only if marginal likelihood alone chose λ. A `saturated` model has
    at least as many terms as rows.
    """

    degree: int
    lambda_: float
    losses: dict[float, float]
    evidence_loss: float = math.inf
    saturated: bool = False
    is_interrupted: bool = False

    @property
    def loss(self) -> float:
        return self.losses[self.lambda_]

    def list_feasible_lambdas(self) -> list[float]:
        """Each λ > 0 with a finite loss, in descending order."""
        return [each for each in sorted(self.losses)[::-1] if each and self.losses[each] < math.inf]


def evaluate_lambdas(
    validation: CrossValidation, lambdas: list[float], observer: SearchObserver, fraction: float = 0
) -> dict[float, float]:
    degree = validation.problem.design.basis.polynomial.degree
    observer.start_evaluation(fraction, **{"degree": degree, "lambda": lambdas[0]})
    losses = validation.compute_losses(lambdas)
    if min(losses) < math.inf:
        observer.finish_evaluation()
    return dict(zip(lambdas, losses, strict=True))


def choose_lambda(
    validation: CrossValidation, plan: ValidationPlan, observer: SearchObserver
) -> Choice:
    losses: dict[float, float] = {}
    try:
        if validation.problem.l1_ratio:
            return _search_lasso_path(validation, losses, observer)
        return _refine_choice(_search_grid(validation, losses, observer), validation, plan)
    except DeadlineExceeded:
        if not losses:
            raise
        return replace(_choose_lowest_loss(validation, losses), is_interrupted=True)


def _choose_lowest_loss(validation: CrossValidation, losses: dict[float, float]) -> Choice:
    lambda_ = min(losses, key=lambda each: (losses[each], -each))
    return Choice(validation.problem.design.basis.polynomial.degree, lambda_, losses)


def _refine_choice(choice: Choice, validation: CrossValidation, plan: ValidationPlan) -> Choice:
    problem, groups = validation.problem, plan.copies
    design, is_quadratic = problem.design, problem.family.is_quadratic
    row_count = design.row_count if groups is None else int(groups.max()) + 1
    work = row_count * (design.basis.width * problem.family.output_count) ** 2
    # A weighted log likelihood has no known scale: the weights may be counts or relative.
    # Nor has a deviance, whose dispersion is unknown.
    is_unscaled = problem.family.has_log_link or (
        not is_quadratic and design.columns.weights is not None
    )
    is_large = row_count > _MAX_REFINED_ROWS or work > _MAX_REFINED_WORK
    # These criteria assume independent rows, but on a handful no validation is any better.
    is_dependent = plan.method != "shuffled" and row_count > _MAX_EVIDENCE_ROWS
    is_large |= not problem.is_smooth_and_dense
    if is_large or is_dependent or is_unscaled or choice.loss == math.inf:
        return choice

    lambdas = choice.list_feasible_lambdas()
    try:
        gammas = validation.solver.solve_path(validation.path, lambdas)
    except FitFailed:
        return choice
    groups = np.arange(row_count) if groups is None else groups
    evidence, leave_one_out = compute_criteria(problem, groups, np.array(lambdas), gammas)
    if is_quadratic and row_count <= _MAX_EVIDENCE_ROWS and evidence.min() < -_POSITIVE_EVIDENCE:
        saturated = design.basis.width >= row_count
        lambda_ = lambdas[evidence.argmin()]
        return Choice(choice.degree, lambda_, choice.losses, float(evidence.min()), saturated)
    plausible = np.compress(evidence <= evidence.min() + _STRONG_EVIDENCE, lambdas).tolist()
    # Too small a λ costs more than too large a one, so the larger of two estimates is taken.
    lambda_ = max(min(plausible, key=choice.losses.__getitem__), lambdas[leave_one_out.argmin()])
    return replace(choice, lambda_=lambda_)


def list_lasso_lambdas(validation: CrossValidation) -> list[float]:
    """In descending order, from the smallest λ at which every penalized coefficient is 0."""
    assert isinstance(validation.solver, ProximalNewton)
    highest = float(validation.solver.evaluate_start()[0].max()) / validation.problem.l1_ratio
    highest = 1.01 * highest if 1e-250 < highest < 1e250 else 1.0
    decades = np.arange(_MAX_LASSO_DECADES * _LASSO_LAMBDAS_PER_DECADE) / _LASSO_LAMBDAS_PER_DECADE
    return [float(f"{highest / 10**each:.3g}") for each in decades]


def _search_lasso_path(
    validation: CrossValidation, losses: dict[float, float], observer: SearchObserver
) -> Choice:
    """Adds to `losses` half a decade at a time, until the loss has risen or has stopped falling."""
    lambdas, size = list_lasso_lambdas(validation), _LASSO_LAMBDAS_PER_DECADE // 2
    for start in range(0, len(lambdas), size):
        decades = (start + size) / _LASSO_LAMBDAS_PER_DECADE
        previous = min(losses.values(), default=math.inf)
        batch = evaluate_lambdas(
            validation, lambdas[start : start + size], observer, decades / (decades + 2)
        )
        losses.update(batch)
        last, best = losses[min(batch)], min(losses.values())
        has_risen = decades >= 1 and _is_improvement(best, last, 10)
        min_decades = 2 if validation.problem.is_wide else _MIN_LASSO_DECADES
        is_flat = decades >= min_decades and not _is_improvement(best, previous)
        if has_risen or is_flat or last == math.inf:
            break
    return _choose_lowest_loss(validation, losses)


def _search_grid(
    validation: CrossValidation, losses: dict[float, float], observer: SearchObserver
) -> Choice:
    """Adds the loss at each λ to `losses` as soon as it is known."""
    problem = validation.problem
    is_batched = validation.solver.has_batched_path
    lowest, highest = _compute_lambda_range(problem, validation.solver)
    step = max(0.25 if is_batched else 0.5, (highest - lowest) / _MAX_GRID_POINTS)

    def find_best() -> float:
        return _choose_lowest_loss(validation, losses).lambda_

    def evaluate_grid(top: float, bottom: float, spacing: float = step) -> None:
        exponents = np.arange(top, bottom - spacing / 2, -spacing)
        grid = [each for each in (float(f"{10**e:.3g}") for e in exponents) if each not in losses]
        if is_batched and grid:
            losses.update(evaluate_lambdas(validation, grid, observer, float(bool(losses))))
            return
        for lambda_ in grid:
            fraction = (len(losses) + 0.5) * step / (highest - lowest + step)
            losses.update(evaluate_lambdas(validation, [lambda_], observer, fraction))
            if _has_passed_minimum(losses):
                break

    evaluate_grid(highest, lowest)
    for _ in range(_MAX_GRID_EXTENSIONS):
        ordered, best = sorted(losses), find_best()
        edge = math.log10(best)
        if best == ordered[0] and _is_improvement(losses[best], losses[ordered[1]], step):
            evaluate_grid(edge - step, edge - step - _EXTENSION_DECADES)
        elif best == ordered[-1] and _is_improvement(losses[best], losses[ordered[-2]], step / 10):
            evaluate_grid(edge + step + _EXTENSION_DECADES, edge + step)
    if step > 0.25 and min(losses) < find_best() < max(losses):
        evaluate_grid(math.log10(find_best()) + step / 2, math.log10(find_best()) - step / 2)
    return _choose_lowest_loss(validation, losses)


def choose_degree(
    degrees: Iterable[int], choose_at_degree: Callable[[int], Choice], rounding_error: float
) -> tuple[Choice, list[Choice]]:
    """The best choice and all that were tried. Differences below `rounding_error` are ignored."""
    tried: list[Choice] = []
    best = None
    for degree in degrees:
        try:
            tried.append(choice := choose_at_degree(degree))
        except DeadlineExceeded:
            if best is None:
                raise
            return replace(best, is_interrupted=True), tried
        if best is None or _is_better(tried, best, rounding_error):
            best = choice
        elif degree - best.degree >= _MAX_DEGREES_WITHOUT_IMPROVEMENT:
            break
        if choice.is_interrupted:
            break
    assert best is not None
    return replace(best, is_interrupted=tried[-1].is_interrupted), tried


def _is_better(tried: list[Choice], best: Choice, rounding_error: float) -> bool:
    """Whether the last of `tried` replaces `best`."""
    choice, best_evidence = tried[-1], min(each.evidence_loss for each in tried)
    if best_evidence < math.inf:
        # λ already shrinks unneeded terms, so it takes positive evidence to reject a degree.
        margin = 0.0 if choice.saturated else _POSITIVE_EVIDENCE
        return choice.evidence_loss <= best_evidence + margin
    return _is_improvement(min(choice.losses.values()) + rounding_error, min(best.losses.values()))


def _is_improvement(loss: float, other: float, factor: float = 1.0) -> bool:
    return loss < other * (1 - factor * _MIN_RELATIVE_IMPROVEMENT)


def _has_passed_minimum(losses: dict[float, float]) -> bool:
    """Whether the smallest λ tried only overfit, after larger ones did better than the largest."""
    descending = [losses[each] for each in sorted(losses, reverse=True)]
    before = descending[:-_MAX_LAMBDAS_WITHOUT_IMPROVEMENT]
    recent = descending[len(before) :]
    if not before or min(recent) < min(before) * (1 - 1e-6):
        return False
    return _is_improvement(min(before), max(recent[-1], before[0]), 10)


def _compute_lambda_range(problem: Problem, solver: Solver) -> tuple[float, float]:
    """As powers of ten: from where the weakest term is barely shrunk to where all are near zero.

    A term is shrunk by half when λ equals the curvature that the data gives its coefficient.
    """
    if isinstance(solver, ProximalNewton):
        curvatures = solver.evaluate_start()[1]
        return _round_lambda_range(np.log10(curvatures[curvatures > 0]), problem)
    coordinates = problem.get_coordinates(1.0)
    gram = coordinates.transform_hessian(problem.gram[None, :, None])
    variation = (gram.diagonal() - gram[0] ** 2 / gram[0, 0])[1:]
    varying = variation > 1e-12 * gram.diagonal()[1:]
    if not varying.any():
        return -1.0, 1.0
    curvatures = np.log10(variation[varying]) - 2 * np.log10(coordinates.penalty_scale[1:][varying])
    curvatures += np.log10(problem.family.compute_baseline_curvature(problem.baseline_prediction))
    return _round_lambda_range(curvatures, problem)


def _round_lambda_range(curvatures: Floats, problem: Problem) -> tuple[float, float]:
    lowest = curvatures.min() - 3 - math.log10(problem.design.row_count)
    highest = curvatures.max() + 1
    return math.floor(np.clip(lowest, -250, 240)), math.ceil(np.clip(highest, -240, 250))
