"""What to fit. The service validates a request into a FitSpec; the worker carries it out."""

import math
from dataclasses import MISSING, dataclass
from typing import Literal

from regfit_core.specs.kinds import KINDS, list_solvers
from regfit_core.specs.options import declare_option

# The valid values of both are in the registry.
Kind = str
Solver = str
MissingPolicy = Literal["impute", "indicator", "drop", "error"]
Direction = Literal["increasing", "decreasing"]
WeightType = Literal["precision", "frequency"]
Label = str | bool | int | float


@dataclass(frozen=True)
class FitSpec:
    """Plain JSON values throughout, so that it survives the store.

    It describes a table without holding one: inline `x`, `y` and `weights` become columns first.
    """

    kind: Kind = declare_option(
        MISSING, "The family of the target's distribution.", choices=tuple(KINDS)
    )
    target: str = declare_option(MISSING, "The column to predict.", role="reserved")
    features: list[str] | None = declare_option(
        None, "The columns to use. By default, every usable one.", role="input"
    )
    exclude: list[str] | None = declare_option(None, "Columns to leave out.", role="input")
    categorical: list[str] | None = declare_option(
        None, "Columns to read as categories.", role="input"
    )
    basis: Literal["polynomial", "spline", "auto"] = declare_option(
        "polynomial", 'The terms. "auto" is the spline model if validation prefers it to degree 1.'
    )
    interactions: list[list[str]] | Literal["auto"] | None = declare_option(
        None,
        'Pairs of inputs, as in bmi:smoker,age:sex, or "auto", the default for splines.',
        structure="pairs",
    )
    monotone: dict[str, Direction] | None = declare_option(
        None, "The direction of an input's effect, as in age:increasing.", structure="directions"
    )
    degree: int | list[int] | Literal["auto"] = declare_option(
        1, "The highest total power.", minimum=1
    )
    lambda_: float | list[float] | Literal["auto"] = declare_option(
        "auto", "The strength of the penalty.", minimum=0
    )
    l1_ratio: float | list[float] = declare_option(
        0.0, "The L1 share of the penalty, from 0 (ridge) to 1 (lasso).", minimum=0, maximum=1
    )
    bounds: dict[str, list[float | None]] | None = declare_option(
        None, "Limits on θ by term, as in age:0:5 or age:0: for no upper one.", structure="ranges"
    )
    fit_intercept: bool = declare_option(True, "False fits through the origin.")
    standardize: bool | None = declare_option(
        None, 'Penalize z-scored inputs. By default, only if λ is "auto".'
    )
    solver: Solver | None = declare_option(None, "How to minimize J.", choices=list_solvers())
    max_iterations: int | None = declare_option(
        None, "Stop after this many steps.", minimum=1, maximum=100_000
    )
    tolerance: float | None = declare_option(
        None, "Stop when this close to the optimum.", minimum=0, is_minimum_exclusive=True
    )
    timeout_s: float = declare_option(
        3600.0,
        "Fail after this many seconds.",
        minimum=0,
        is_minimum_exclusive=True,
        maximum=30 * 24 * 3600,
    )
    folds: int | None = declare_option(
        None, "Folds of the cross-validation. By default, 5.", minimum=2, maximum=100
    )
    seed: int = declare_option(0, "Seeds the shuffle of the folds.", minimum=0, maximum=2**32 - 1)
    group_column: str | None = declare_option(
        None, "Rows that share its value stay in one fold.", role="reserved"
    )
    time_column: str | None = declare_option(
        None, "Validate on later rows. By default, a date that sorts the rows.", role="auxiliary"
    )
    shuffle: bool | None = declare_option(None, "Shuffle the folds of rows sorted by a date.")
    missing: MissingPolicy | None = declare_option(
        None, "What to do about a missing cell. By default, impute; indicator for splines."
    )
    missing_values: list[str | float] | None = declare_option(
        None, "Further words or numbers that mean missing."
    )
    literal_values: list[str | float] | None = declare_option(
        None, "Far-out numbers that are real."
    )
    weights: str | None = declare_option(None, "The column of row weights.", role="reserved")
    weight_type: WeightType = declare_option(
        "precision", "What a weight means for standard errors and intervals."
    )
    exposure: str | None = declare_option(
        None, "The column whose logarithm is added to θᵀφ. Scoring needs it.", role="reserved"
    )
    offset: str | None = declare_option(
        None, "The column that is added to θᵀφ. Scoring needs it.", role="reserved"
    )
    power: float | None = declare_option(
        None, "Tweedie's variance power. By default, 1.5.", minimum=1, maximum=2
    )
    class_weight: Literal["balanced"] | None = declare_option(
        None, "Give all classes the same total weight.", needs_classes=True
    )
    positive: Label | None = declare_option(
        None, "The class that probabilities are for.", needs_classes=True
    )
    name: str | None = declare_option(None, "Publish the model as the next version of this name.")

    @property
    def missing_policy(self) -> MissingPolicy:
        return self.missing or ("impute" if self.basis == "polynomial" else "indicator")

    @property
    def named_pairs(self) -> list[list[str]]:
        """The listed `interactions`, each once."""
        pairs = self.interactions if isinstance(self.interactions, list) else []
        return list({frozenset(pair): pair for pair in pairs}.values())

    @property
    def l1_ratios(self) -> list[float]:
        return self.l1_ratio if isinstance(self.l1_ratio, list) else [self.l1_ratio]

    def list_bounds(self) -> list[tuple[str, float, float]]:
        """Each bounded term with its range, from `bounds`, `monotone` and `fit_intercept`."""
        ranges = {
            term: (-math.inf if low is None else low, math.inf if high is None else high)
            for term, (low, high) in (self.bounds or {}).items()
        }
        for name, direction in (self.monotone or {}).items():
            low, high = ranges.get(name, (-math.inf, math.inf))
            is_increasing = direction == "increasing"
            ranges[name] = (max(low, 0.0), high) if is_increasing else (low, min(high, 0.0))
        if not self.fit_intercept:
            ranges["1"] = 0.0, 0.0
        return [(term, low, high) for term, (low, high) in ranges.items()]
