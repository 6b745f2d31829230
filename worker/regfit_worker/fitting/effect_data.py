"""The standard errors behind the band of a polynomial model's `effect` plot."""

import math

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.model.model import Document
from regfit_core.plots.effect_terms import collect_main_coefficients
from regfit_worker.fitting.log_link import estimate_dispersion
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.linalg.factorization import Inverse
from regfit_worker.numerics.objective.objective import Objective

# Above this count, the covariance root would add noticeably to the time and memory of a fit.
_MAX_COEFFICIENTS = 1_000


def compute_effect_data(
    prepared: PreparedData,
    objective: Objective,
    inverse: Inverse | None,
    scores: Floats,
    degrees_of_freedom: float | None,
) -> Document:
    """Plot data from the posterior covariance, the dispersion times `inverse`. Empty without one.

    `scores` are of all rows, and `degrees_of_freedom` is the fit's effective number.
    """
    size, family = math.prod(objective.shape), prepared.family
    if inverse is None or degrees_of_freedom is None:
        return {}
    if size > _MAX_COEFFICIENTS or inverse.rank < size:
        return {}
    dispersion: float | None = 1.0
    if family.has_dispersion:
        dispersion = estimate_dispersion(prepared, scores, degrees_of_freedom)
    if dispersion is None:
        return {}
    basis = objective.problem.design.basis
    root = inverse.compute_root().T.reshape(-1, *objective.shape)
    root = objective.coordinates.compute_beta(root) * math.sqrt(dispersion)
    if len(family.to_scores) > 1:
        root = family.to_scores @ root
    powers, levels = collect_main_coefficients(basis, root)
    if basis.polynomial.degree == 1:
        powers = _compute_norms(powers).swapaxes(0, 1)[..., None]
    else:
        # Unlike the covariance, its triangular root keeps its precision at a high degree.
        powers = np.asarray(np.linalg.qr(powers.transpose(2, 1, 0, 3), mode="r"))
    errors = {
        "powers": powers.tolist(),
        "levels": [_compute_norms(each).tolist() for each in levels],
        "missing": [_compute_norms(root[..., term]).tolist() for term, _ in basis.missing_terms],
    }
    return {"effect_errors": errors}


def _compute_norms(root: Floats) -> Floats:
    """Along the first dimension."""
    return np.asarray(np.sqrt(np.einsum("i...,i...->...", root, root)))
