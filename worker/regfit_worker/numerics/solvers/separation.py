"""Whether an unpenalized logistic fit has an optimum at all.

It has none exactly when some direction lowers no row's margin and raises at least one (Albert and
Anderson, 1984). Large coefficients prove nothing, so the direction itself is searched for.
"""

import math
import operator
from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_core.families.binomial import BinomialFamily
from regfit_worker.numerics.design.block import Block
from regfit_worker.numerics.design.matrix import Design
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.objective.objective import Objective, Point

_MAX_ROUNDS = 50
# A margin this small, relative to the products that it sums, is a tie.
_TIE = 1e-9
_MESSAGE = (
    "The terms separate the classes (in all rows, or in some), so at λ = 0 the coefficients "
    'grow without end and no optimum exists. Use λ > 0, or "auto".'
)


class SeparationCheck(NamedTuple):
    """The `check` methods raise FitFailed if the classes are separable."""

    objective: Objective
    family: BinomialFamily

    def check_loss(self, point: Point) -> None:
        """Detects that every row is classified: one error would cost its weight times log 2."""
        design = self.objective.problem.design
        if (
            design.columns.offsets is None
            and point.loss < math.log(2) * design.total_weight / design.row_count
        ):
            weights = (design.columns.weights, self.family.class_weights)
            min_weight = math.prod(float(each.min()) for each in weights if each is not None)
            if point.loss < 0.99 * math.log(2) * min_weight:
                raise FitFailed("separable", _MESSAGE)

    def check_directions(self, point: Point) -> None:
        beta = self.objective.coordinates.compute_beta(point.gamma)
        if _is_separable(self.objective.problem.design, self.family, beta):
            raise FitFailed("separable", _MESSAGE)

    def has_full_rank(self, inverse: Inverse) -> bool:
        """Separated rows contribute nothing to the Hessian, which can lower its rank."""
        output_count, term_count = self.objective.shape
        return inverse.rank >= (term_count - self.objective.problem.rank_deficiency) * output_count


def create_separation_check(objective: Objective) -> SeparationCheck | None:
    family = objective.problem.family
    if objective.lambda_ == 0 and isinstance(family, BinomialFamily):
        return SeparationCheck(objective, family)
    return None


def _is_separable(design: Design, family: BinomialFamily, beta: Floats) -> bool:
    """By a linear program that maximizes the summed margins and keeps each from going negative.

    It starts with the rows that `beta` fits worst, and adds those that its solution violates.
    """
    # Importing SciPy's optimizers costs more time and memory than most fits do.
    from scipy.optimize import linprog

    class_scores = family.class_scores

    def sum_margins(block: Block) -> Floats:
        contrasts = len(class_scores) * class_scores[block.target] - class_scores.sum(axis=0)
        return block.sum_terms(contrasts.T)

    gain = design.sweep(sum_margins, operator.add).ravel() / design.row_count
    batch_size = max(500, 4 * beta.size)
    constraints = _find_constraints(design, family, beta, batch_size, below=np.inf)
    for _ in range(_MAX_ROUNDS):
        result = linprog(-gain, -constraints, np.zeros(len(constraints)), bounds=(-1, 1))
        if not result.success:
            return False
        direction = np.where(np.abs(result.x) > 1e-11, result.x, 0.0)
        if gain @ direction <= 1e-12 * (np.abs(gain) @ np.abs(direction)):
            return False
        violated = _find_constraints(
            design, family, direction.reshape(beta.shape), batch_size, below=-_TIE
        )
        if not len(violated):
            reverse = -direction.reshape(beta.shape)
            return len(_find_constraints(design, family, reverse, 1, -1e3 * _TIE)) > 0
        extended = np.unique(np.vstack([constraints, violated]), axis=0)
        if len(extended) == len(constraints):
            return False
        constraints = extended
    return False


def _find_constraints(
    design: Design, family: BinomialFamily, beta: Floats, count: int, below: float
) -> Floats:
    """Up to `count` of the lowest relative margins under `below`, as rows of the linear program."""

    def map_block(block: Block) -> tuple[Floats, Floats]:
        absolute = block._replace(terms=np.abs(block.terms))
        size = absolute.compute_scores(np.abs(beta)).sum(axis=0) + np.finfo(float).tiny
        margins = family.compute_margins(block.compute_scores(beta), block.target) / size
        margins[block.target, np.arange(len(size))] = np.inf
        indexes = margins.ravel().argsort()[:count]
        other_class, row = np.divmod(indexes[margins.take(indexes) < below], len(size))
        contrast = family.class_scores[block.target[row]] - family.class_scores[other_class]
        terms = block.expand_all_terms()[:, row].T
        terms /= np.abs(terms).max(axis=1, keepdims=True)
        return margins[other_class, row], (contrast[:, :, None] * terms[:, None]).reshape(
            -1, beta.size
        )

    def combine(*results: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        margins, rows = map(np.concatenate, zip(*results, strict=True))
        lowest = margins.argsort()[:count]
        return margins[lowest], rows[lowest]

    return design.sweep(map_block, combine)[1]
