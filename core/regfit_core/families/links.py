"""From the scores θᵀφ to probabilities, classes and log losses.

Scores have one row for two classes, and a row per class for three or more.
"""

import numpy as np

from regfit_core.basis.terms import Codes, Floats

# Past this, exp is near overflow, and log(1 + exp(s)) is s to the last bit.
_SATURATED = 700.0


def compute_probabilities(scores: Floats) -> Floats:
    """Shaped like the scores: of the positive class, or of every class."""
    if len(scores) == 1:
        odds: Floats = np.minimum(scores, _SATURATED)
        np.exp(odds, out=odds)
        odds /= 1 + odds
    else:
        odds = np.exp(scores - scores.max(axis=0))
        odds /= odds.sum(axis=0)
    return odds


def predict_class_codes(scores: Floats) -> Codes:
    chosen: Codes = (scores[0] >= 0).view(np.int8) if len(scores) == 1 else scores.argmax(axis=0)
    return chosen


def compute_loss_signs(truth: Codes) -> Floats:
    """For two classes, the direction in which a row's score raises its loss: +1 or -1."""
    return 1.0 - 2.0 * truth


def compute_binary_losses(against: Floats) -> Floats:
    """log(1 + exp(s)), for the score s against each row's true class."""
    losses: Floats = np.minimum(against, _SATURATED)
    np.log1p(np.exp(losses, out=losses), out=losses)
    return np.maximum(losses, against, out=losses)


def compute_log_losses(scores: Floats, truth: Codes) -> Floats:
    """-log P(true class) for each row, exact even where that probability rounds to 0 or 1."""
    if len(scores) == 1:
        return compute_binary_losses(scores[0] * compute_loss_signs(truth))
    rows = np.arange(len(truth))
    odds = scores - scores.max(axis=0)
    losses: Floats = -odds[truth, rows]
    np.exp(odds, out=odds)
    odds[truth, rows] = np.expm1(-losses)
    losses += np.log1p(odds.sum(axis=0))
    return losses
