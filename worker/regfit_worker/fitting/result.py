"""What a fit reports while it runs, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from regfit_core.errors import FitFailed
from regfit_core.model.model import Model

# Called as often as every step, with the fraction done, J so far and the current candidate.
ReportProgress = Callable[[float, Sequence[float], dict[str, Any] | None], None]


@dataclass(frozen=True)
class Candidate:
    """One degree, λ and L1 share: a model with its plot data, or the reason there is none."""

    degree: int
    lambda_: float | None
    model: Model | None = None
    plot_data: dict[str, Any] | None = None
    cv_loss: float | None = None
    error: FitFailed | None = None
    l1_ratio: float = 0.0


@dataclass(frozen=True)
class FitResult:
    """The candidates in the order requested. The one at index `best` always has a model."""

    candidates: list[Candidate]
    best: int
    is_timed_out: bool = False
