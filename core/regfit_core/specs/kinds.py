"""The registry of model kinds. It names each family without importing it, or NumPy."""

from typing import NamedTuple


class Registration(NamedTuple):
    """`family` is a Family subclass, as `module:name`. The first of `solvers` is the default."""

    family: str
    solvers: tuple[str, ...]


_NEWTON_SOLVERS = ("newton", "gradient_descent")

KINDS = {
    "linear": Registration(
        "regfit_core.families.gaussian:GaussianFamily", ("normal_equations", "gradient_descent")
    ),
    "logistic": Registration("regfit_core.families.binomial:BinomialFamily", _NEWTON_SOLVERS),
    "poisson": Registration("regfit_core.families.tweedie:PoissonFamily", _NEWTON_SOLVERS),
    "gamma": Registration("regfit_core.families.tweedie:GammaFamily", _NEWTON_SOLVERS),
    "tweedie": Registration("regfit_core.families.tweedie:TweedieFamily", _NEWTON_SOLVERS),
}


def list_solvers() -> tuple[str, ...]:
    return tuple(sorted({solver for entry in KINDS.values() for solver in entry.solvers}))
