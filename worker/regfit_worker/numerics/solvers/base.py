"""The interface of a solver: one fit, or a path of fits over λ."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Family
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.objective.objective import Objective, Point
from regfit_worker.numerics.objective.problem import Problem

# Folds are only compared, so they need fewer digits than a model that is stored.
PATH_TOLERANCE = 1e-7


@dataclass(frozen=True)
class SolverOptions:
    """None selects the solver's default. `on_step` gets the fraction done, and J so far."""

    max_iterations: int | None = None
    tolerance: float | None = None
    on_step: Callable[[float, Sequence[float]], None] = lambda *_: None


@dataclass(frozen=True)
class Solution:
    """The coefficients have a row per output. `inverse` is the inverse Hessian, if computed."""

    gamma: Floats
    beta: Floats
    theta: Floats
    j_history: list[float]
    inverse: Inverse | None = None
    nonconvergence_reason: str | None = None


def build_solution(
    objective: Objective,
    gamma: Floats,
    j_history: list[float],
    inverse: Inverse | None = None,
    nonconvergence_reason: str | None = None,
) -> Solution:
    beta = objective.coordinates.compute_beta(gamma)
    theta = objective.problem.compute_theta(objective.lambda_, gamma)
    return Solution(gamma, beta, theta, j_history, inverse, nonconvergence_reason)


class RegularizationPath:
    """The optima of one problem found so far, by λ. A solver may warm-start from them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.gammas: dict[float, Floats] = {}
        self.last_point: tuple[float, Point] | None = None


class Solver(ABC):
    """Every method raises FitFailed where there is no optimum."""

    # Whether `solve_path` takes about the same time for many λ as for one.
    has_batched_path = False
    # Set by a solver that is chosen automatically, and is not in `specs.kinds`.
    name: str | None = None

    def supports(self, family: Family) -> bool:
        return True

    @abstractmethod
    def solve(self, objective: Objective, options: SolverOptions) -> Solution: ...

    def solve_path(self, path: RegularizationPath, lambdas: Sequence[float]) -> Floats:
        """γ for each of `lambdas`, which are in descending order. λ = 0 must be passed alone."""
        return np.array([self.solve_path_point(path, lambda_) for lambda_ in lambdas])

    def solve_path_point(self, path: RegularizationPath, lambda_: float) -> Floats:
        if lambda_ not in path.gammas:
            objective = Objective.from_lambda(path.problem, lambda_)
            path.gammas[lambda_] = self._extend_path(path, objective)
        return path.gammas[lambda_]

    def _extend_path(self, path: RegularizationPath, objective: Objective) -> Floats:
        return self.solve(objective, SolverOptions(tolerance=PATH_TOLERANCE)).gamma
