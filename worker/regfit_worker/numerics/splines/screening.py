"""Ranks the pairs of axes by the marginal likelihood that each would add to the current fit.

Each pair's slopes and curvatures are tallied on a coarse grid, and its modes count as independent.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regfit_core.basis.splines import SplineBasis
from regfit_core.basis.terms import Floats
from regfit_worker.numerics.design.deadline import check_deadline
from regfit_worker.numerics.splines.modes import Modes
from regfit_worker.numerics.splines.objective import SplineObjective
from regfit_worker.numerics.splines.smooth import Smooth

# Prior variances to try, in units of the sampling variance of the best determined mode.
_TRIAL_VARIANCES = np.logspace(-1, 3.5, 10)
# A gain is a log Bayes factor. With the prior odds, it must give a pair these log odds.
_MIN_LOG_ODDS = 1.5
# Pairs far behind the best are mostly its echo, so they wait for the next round.
_MIN_RELATIVE_GAIN = 0.03
_MAX_PAIRS_PER_AXIS = 6
_MIN_ROUGH_GAIN = 100.0


class PairScore(NamedTuple):
    """A pair `is_rough` if its roughest spectrum explains about as much as any."""

    smooth: Smooth
    gain: float
    is_rough: bool


def score_pairs(
    objective: SplineObjective,
    gamma: Floats,
    dispersion: float,
    pairs: Sequence[tuple[Modes, Modes]],
) -> list[PairScore]:
    family, columns, rows = objective.family, objective.columns, objective.rows
    outputs = objective.compute_outputs(objective.compute_beta(gamma))
    labels = columns.target[rows], None if columns.weights is None else columns.weights[rows]
    slopes = family.differentiate(outputs, *labels).slopes / dispersion
    curvatures = family.compute_information(outputs, *labels).mean(axis=0) / dispersion
    basis = SplineBasis(
        objective.basis.inputs, [(each.axis,) for each in {m: 0 for p in pairs for m in p}]
    )
    indexes, weights, _ = basis.locate_rows(columns.numbers, columns.codes, rows)
    nearest = {
        axis: indexes[i] if axis.knots is None else indexes[i] + (weights[1, i] > 0.5)
        for i, axis in enumerate(basis.axes)
    }
    # A row with an unknown level is in no cell.
    known = {
        axis: weights[0, i]
        for i, axis in enumerate(basis.axes)
        if axis.knots is None and not weights[0, i].all()
    }

    def score_pair(first: Modes, second: Modes) -> PairScore:
        check_deadline()
        smooth = Smooth.create((first, second), 0.0, len(gamma))
        cells = nearest[first.axis] * second.axis.width + nearest[second.axis]
        values = [curvatures, *slopes]
        for axis in known.keys() & (first.axis, second.axis):
            values = [each * known[axis] for each in values]
        tables = np.array([np.bincount(cells, each, smooth.width) for each in values])
        information = smooth.sum_squares(tables[:1])[0]
        squares = np.square(smooth.to_modes(tables[1:])).sum(axis=0)
        strengths = _TRIAL_VARIANCES / max(information.max(), 1e-300)
        # A line nearly repeats the first cosine, and would count twice.
        is_wave = np.outer(first.is_wave, second.is_wave).ravel()
        variances = strengths[:, None, None] * (smooth.spectra * is_wave)
        ratios = variances * information
        gains = (
            (variances / (1 + ratios)) @ squares - len(gamma) * np.log1p(ratios).sum(axis=2)
        ) / 2
        smooth.strengths = strengths[gains.argmax(axis=0)] * 2 / len(smooth.spectra) / dispersion
        gain = float(gains.max())
        return PairScore(smooth, gain, gains[:, -1].max() > max(_MIN_ROUGH_GAIN, 0.8 * gain))

    return [score_pair(*pair) for pair in pairs]


def select_pairs(scores: Sequence[PairScore], max_count: int, found_count: int) -> list[PairScore]:
    """The more pairs have been found, the likelier the others are."""
    min_gain = _MIN_LOG_ODDS + np.log(max(1, len(scores) / (found_count + 1)))
    ranked = sorted((each for each in scores if each.gain >= min_gain), key=lambda each: -each.gain)
    selected: list[PairScore] = []
    uses: Counter[Modes] = Counter()
    for score in ranked:
        if len(selected) == max_count or score.gain < _MIN_RELATIVE_GAIN * ranked[0].gain:
            break
        if all(uses[each] < _MAX_PAIRS_PER_AXIS for each in score.smooth.modes):
            uses.update(score.smooth.modes)
            selected.append(score)
    return selected
