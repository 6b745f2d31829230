"""Searches for a polynomial model's degree and λ, and fits it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from regfit_core.errors import FitFailed
from regfit_core.families.metrics import replace_nonfinite
from regfit_core.limits import Limits
from regfit_core.model.model import Document, PathPoint
from regfit_worker.fitting.constraints import describe_coefficient_path
from regfit_worker.fitting.log_link import check_levels_have_optimum, check_zeros_have_optimum
from regfit_worker.fitting.model_builder import Selection, build_candidate, compute_norm
from regfit_worker.fitting.polynomial_equation import build_polynomial_equation
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.fitting.progress import Progress
from regfit_worker.fitting.result import Candidate
from regfit_worker.numerics.design.deadline import DeadlineExceeded
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.proximal.solver import select_solver
from regfit_worker.numerics.solvers.base import PATH_TOLERANCE, SolverOptions
from regfit_worker.numerics.solvers.registry import create_solver
from regfit_worker.selection.cross_validation import CrossValidation, CrossValidationResult
from regfit_worker.selection.search import (
    Choice,
    choose_degree,
    choose_lambda,
    evaluate_lambdas,
    list_lasso_lambdas,
)
from regfit_worker.selection.validation_plan import ValidationPlan

Auto = Literal["auto"]

# The value of "auto" when there are too few rows to cross-validate.
_FALLBACK_LAMBDA = 1.0
# A search over the degree stops here; a larger model can be requested by its degree.
_MAX_SEARCHED_COEFFICIENTS = 1_500
# A fit that stops early keeps its path only if their held-out losses are this close (relative).
_MAX_PATH_DISCREPANCY = 1e-3
# A search over the degree is expected to spend this fraction of its remaining time on each.
_DEGREE_SHARE = 0.25
# On few rows, the search stops at this many coefficients for each row, or at the minimum.
_MAX_COEFFICIENTS_PER_ROW, _MIN_SEARCHED_COEFFICIENTS = 20, 200
_TRACED_LAMBDAS = 20


def build_path_point(
    degree: int, lambda_: float, loss: float | None, norm: float | None, l1_ratio: float | None
) -> PathPoint:
    point: PathPoint = {
        "degree": degree,
        "lambda": float(lambda_),
        "cv_loss": loss,
        "norm_theta": norm,
    }
    if l1_ratio:
        point["l1_ratio"] = l1_ratio
    return point


class PolynomialFitter:
    """With no `plan`, nothing is validated."""

    def __init__(
        self,
        prepared: PreparedData,
        plan: ValidationPlan | None,
        limits: Limits,
        progress: Progress,
    ) -> None:
        self._prepared = prepared
        self._limits = limits
        self._progress = progress
        self._is_validating = plan is not None
        self._plan = plan or ValidationPlan()
        self._split = self._plan.split
        self._validations: dict[int, CrossValidation] = {}
        # The current candidate's L1 share, and whether its λ is above 0.
        self._l1_ratio, self._is_penalized = 0.0, True
        self.is_timed_out = False

    def fit_candidate(
        self, degree: int | Auto, lambda_: float | Auto, l1_ratio: float
    ) -> tuple[Candidate, CrossValidationResult | None]:
        if (l1_ratio, lambda_ != 0) != (self._l1_ratio, self._is_penalized):
            self._l1_ratio, self._is_penalized = float(l1_ratio), lambda_ != 0
            self._validations.clear()
        choice, path = self._search(degree, lambda_)
        self._progress.finish_search()
        self.is_timed_out |= choice.is_interrupted
        try:
            return self._fit_choice(choice, path)
        except FitFailed as error:
            return Candidate(choice.degree, choice.lambda_, error=error), None

    def _fit_choice(
        self, choice: Choice, path: list[PathPoint]
    ) -> tuple[Candidate, CrossValidationResult | None]:
        prepared, spec, lambda_ = self._prepared, self._prepared.spec, choice.lambda_
        if lambda_ == 0 and not spec.list_bounds():
            check_levels_have_optimum(prepared)
        validation = self._get_validation(choice.degree)
        result = validation.validate(lambda_, prepared.score_order) if self._split else None
        objective = Objective.from_lambda(validation.problem, lambda_)
        solver = create_solver(prepared.family, spec.solver) if spec.solver else validation.solver
        options = SolverOptions(spec.max_iterations, spec.tolerance, self._progress.record_step)
        solution = solver.solve(objective, options)
        self._progress.record_step(1.0, solution.j_history)
        if (
            lambda_ == 0
            and solution.inverse
            and (solution.nonconvergence_reason or solution.inverse.rank < solution.gamma.size)
        ):
            check_zeros_have_optimum(objective)
        discard_path = False
        if result and (solution.nonconvergence_reason or (spec.tolerance or 0) > PATH_TOLERANCE):
            options = replace(options, on_step=lambda *_: self._progress.record_fold())
            solve = partial(solver.solve, options=options)
            result = validation.validate(lambda_, prepared.score_order, solve)
            loss = result.loss if result else math.inf
            if path:
                discard_path = not math.isclose(loss, choice.loss, rel_tol=_MAX_PATH_DISCREPANCY)
        selection = Selection(
            self._is_validating,
            self._plan.describe(),
            result,
            [] if discard_path else path,
            choice.evidence_loss < math.inf and not discard_path,
            discard_path,
        )
        equation = build_polynomial_equation(prepared, objective, solution)
        equation.fields["solver"] = spec.solver or solver.name or prepared.family.solvers[0]
        equation.fields["l1_ratio"] = self._l1_ratio or None
        if validation.problem.l1_ratio and not self.is_timed_out:
            with suppress(FitFailed, DeadlineExceeded):
                equation.plot_data["coefficient_path"] = self._trace_coefficients(choice)
        return build_candidate(prepared, equation, selection), result

    def _trace_coefficients(self, choice: Choice) -> Document:
        """Over the λ that were searched, or else from where all are 0 down to the one given."""
        validation, lambdas = self._get_validation(choice.degree), choice.list_feasible_lambdas()
        if len(lambdas) < 2:
            highest = max(list_lasso_lambdas(validation)[0], 2 * choice.lambda_)
            lambdas = np.geomspace(highest, choice.lambda_, _TRACED_LAMBDAS).tolist()
        problem, classes = validation.problem, list(map(str, self._prepared.classes))
        gammas = validation.solver.solve_path(validation.path, lambdas)
        betas = problem.get_coordinates(1.0).compute_beta(gammas)
        return describe_coefficient_path(lambdas, betas, problem.design.basis.list_names(), classes)

    def _search(self, degree: int | Auto, lambda_: float | Auto) -> tuple[Choice, list[PathPoint]]:
        """The degree and λ to fit, and the losses of all that were tried."""
        first_degree = 1 if degree == "auto" else degree
        if self._split is None or "auto" not in (degree, lambda_):
            lambda_ = _FALLBACK_LAMBDA if lambda_ == "auto" else float(lambda_)
            self._progress.start_evaluation(0.0, **{"degree": first_degree, "lambda": lambda_})
            return Choice(first_degree, lambda_, {}), []
        share = _DEGREE_SHARE if degree == "auto" else 1.0

        def choose_at_degree(degree: int) -> Choice:
            self._progress.start_stage(share)
            validation = self._get_validation(degree)
            if lambda_ == "auto":
                return choose_lambda(validation, self._plan, self._progress)
            losses = evaluate_lambdas(validation, [float(lambda_)], self._progress)
            return Choice(degree, float(lambda_), losses)

        problem, rounding_error = self._get_validation(first_degree).problem, 0.0
        if degree == "auto" and not problem.is_wide:
            rounding_error = 1e-12 * problem.moments.loss / problem.design.total_weight
        degrees = self._iterate_degrees() if degree == "auto" else [degree]
        best, tried = choose_degree(degrees, choose_at_degree, rounding_error)
        norms = {}
        with suppress(DeadlineExceeded):
            norms = self._compute_norms(best)
        return best, [
            build_path_point(
                choice.degree,
                each,
                replace_nonfinite(loss),
                norms.get((choice.degree, each)),
                self._l1_ratio,
            )
            for choice in tried
            for each, loss in sorted(choice.losses.items())
        ]

    def _compute_norms(self, choice: Choice) -> dict[tuple[int, float], float | None]:
        """‖θ‖ on all rows, by degree and λ."""
        if not (lambdas := choice.list_feasible_lambdas()):
            return {}
        validation = self._get_validation(choice.degree)
        gammas = validation.solver.solve_path(validation.path, lambdas)
        thetas = validation.problem.compute_theta(lambdas[0], gammas)
        pairs = zip(lambdas, map(compute_norm, thetas), strict=True)
        return {(choice.degree, each): replace_nonfinite(norm) for each, norm in pairs}

    def _iterate_degrees(self) -> Iterator[int]:
        yield 1
        limit = min(
            self._limits.coefficients, self._limits.dense_coefficients, _MAX_SEARCHED_COEFFICIENTS
        )
        row_count = len(self._prepared.columns.target)
        limit = min(limit, max(_MIN_SEARCHED_COEFFICIENTS, _MAX_COEFFICIENTS_PER_ROW * row_count))
        for degree in range(2, self._limits.degree + 1):
            if not self._prepared.numeric or self._prepared.count_coefficients(degree) > limit:
                return
            yield degree

    def _get_validation(self, degree: int) -> CrossValidation:
        if degree not in self._validations:
            # Each holds blocks and matrices, and a search goes back by at most two degrees.
            for earlier in list(self._validations)[:-2]:
                del self._validations[earlier]
            problem = self._prepared.build_problem(
                degree, self._l1_ratio, self._is_penalized, self._limits
            )
            # A search compares converged fits, so it uses the family's default solver.
            self._validations[degree] = CrossValidation(
                problem, select_solver(problem), self._split, self._progress.record_fold
            )
        return self._validations[degree]
