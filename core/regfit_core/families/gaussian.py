"""Least squares: the identity link, and the loss ½ (score − y)²."""

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Derivatives, Family, Target


class GaussianFamily(Family):
    is_quadratic = True
    has_dispersion = True
    cv_loss_label = "mean squared error"

    def compute_intercept(self, baseline: Floats) -> Floats:
        return baseline

    def compute_means(self, scores: Floats) -> Floats:
        return scores

    def compute_losses(self, outputs: Floats, target: Target) -> Floats:
        losses: Floats = (outputs[0] - target) ** 2 / 2
        return losses

    def differentiate(self, outputs: Floats, target: Target, weights: Floats | None) -> Derivatives:
        errors = outputs - target
        slopes = errors if weights is None else errors * weights
        return Derivatives(float(slopes[0] @ errors[0]) / 2, slopes, [weights])
