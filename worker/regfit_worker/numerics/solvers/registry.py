"""The solvers, by the names that `specs.kinds` lists."""

from collections.abc import Callable

from regfit_core.families.base import Family
from regfit_worker.numerics.solvers.base import Solver
from regfit_worker.numerics.solvers.gradient_descent import GradientDescent
from regfit_worker.numerics.solvers.newton import Newton
from regfit_worker.numerics.solvers.normal_equations import NormalEquations

SOLVERS: dict[str, Callable[[Family], Solver]] = {
    "normal_equations": lambda _: NormalEquations(),
    "newton": lambda _: Newton(),
    "gradient_descent": lambda family: GradientDescent(reference=create_solver(family)),
}


def create_solver(family: Family, name: str | None = None) -> Solver:
    """By default, the family's first solver."""
    name = name or family.solvers[0]
    solver = SOLVERS[name](family)
    if not solver.supports(family):
        raise ValueError(f"The solver {name!r} does not support the kind {family.kind!r}.")
    return solver
