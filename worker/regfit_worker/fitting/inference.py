"""Statistics from the Hessian at the optimum: degrees of freedom, standard errors and p-values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from regfit_core.basis.terms import Floats
from regfit_core.model.model import Residual
from regfit_core.specs.fit import WeightType
from regfit_worker.numerics.design.matrix import Design
from regfit_worker.numerics.linalg.factorization import Inverse, QrInverse, invert_by_cholesky
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.objective.problem import MAX_CONDITION

# Intervals need a matrix of terms × terms in every copy of the model.
_MAX_INTERVAL_TERMS = 1_000


class Uncertainty(NamedTuple):
    standard_errors: Floats
    p_values: Floats
    residual: Residual | None
    covariance_root: Floats | None


def compute_effective_degrees_of_freedom(objective: Objective, inverse: Inverse) -> float:
    """The trace of H (H + λP)⁻¹."""
    if objective.lambda_ == 0:
        return float(inverse.rank)
    root = inverse.compute_root().reshape(*objective.shape, -1)
    penalized = root * np.sqrt(objective.penalty.diagonal)[:, None]
    return float(inverse.rank - np.vdot(penalized, penalized))


def invert_information(objective: Objective, gamma: Floats) -> Inverse | None:
    """The expected Hessian's inverse. It is the Hessian if every row's target equals its mean."""
    design = objective.problem.design
    scores = np.empty((1, design.row_count))
    design.write_scores(objective.coordinates.compute_beta(gamma), scores)
    columns = replace(design.columns, target=objective.problem.family.compute_means(scores)[0])
    problem = objective.problem.restrict_to(Design.from_columns(columns, design.basis))
    expected = Objective(problem, objective.penalty)
    if not design.basis.has_intercept:
        return invert_without_intercept(expected, gamma)
    return expected.invert_hessian(expected.evaluate(gamma, with_hessian=True))


def invert_without_intercept(objective: Objective, gamma: Floats) -> Inverse | None:
    """The inverse over the slopes, with zeros for the intercepts. None if it is ill-conditioned."""
    hessian = objective.evaluate(gamma, with_hessian=True).hessian
    assert hessian is not None
    slopes = np.flatnonzero(np.arange(len(hessian)) % objective.shape[1])
    block, root = np.ix_(slopes, slopes), np.zeros_like(hessian)
    inverse = invert_by_cholesky(hessian[block], np.zeros(len(slopes)), MAX_CONDITION)
    if inverse is None:
        return None
    root[block] = inverse.compute_root()
    return QrInverse(root)


def estimate_uncertainty(
    objective: Objective, inverse: Inverse, theta: Floats, squares: float, weight_type: WeightType
) -> Uncertainty | None:
    """For λ = 0, shaped like `theta`. None without full rank or residual degrees of freedom.

    `squares` is Pearson's statistic. It and `weight_type` matter only for a dispersion.
    """
    design, family = objective.problem.design, objective.problem.family
    output_count, term_count = objective.shape
    if inverse.rank < output_count * term_count:
        return None
    root = inverse.compute_root().T.reshape(-1, *objective.shape)
    beta_root = family.to_scores @ objective.coordinates.compute_beta(root)
    interval_root = beta_root[:, 0, objective.coordinates.free]
    errors = _compute_standard_errors(objective, beta_root)
    if not design.basis.has_intercept:
        errors[:, 0], term_count = 0.0, term_count - 1
    residual = covariance_root = None
    if family.has_dispersion:
        # Frequency weights count repeated rows. Of precision weights, only the ratios matter.
        count = design.total_weight if weight_type == "frequency" else float(design.row_count)
        if (freedom := count - term_count) <= 0:
            return None
        deviation = np.sqrt(squares / freedom)
        errors *= deviation
        p_values = np.where(theta == 0, 1.0, 2 * stdtr(freedom, -np.abs(theta / errors)))
        row_deviation = float(deviation / np.sqrt(design.total_weight / count))
        residual = Residual(standard_deviation=row_deviation, degrees_of_freedom=freedom)
        if family.is_quadratic and theta.size <= _MAX_INTERVAL_TERMS:
            covariance_root = np.ascontiguousarray(interval_root * deviation)
    else:
        p_values = np.where(theta == 0, 1.0, 2 * ndtr(-np.abs(theta / errors)))
    if not np.isfinite(errors + p_values).all():
        return None
    return Uncertainty(errors, p_values, residual, covariance_root)


def _compute_standard_errors(objective: Objective, root: Floats) -> Floats:
    """`root` is overwritten."""
    basis = objective.problem.design.basis
    if basis.products:
        return np.asarray(
            np.linalg.norm(basis.unscale(root), axis=0)[:, objective.coordinates.free]
        )
    polynomial = basis.polynomial
    offset = -polynomial.center / polynomial.scale
    # The scales are applied last, so that squaring cannot overflow or underflow.
    shift = polynomial.build_substitution(offset, np.ones_like(offset))
    part = root[..., : polynomial.width]
    part[...] = (part.reshape(-1, polynomial.width) @ shift.T).reshape(part.shape)
    errors: Floats = np.linalg.norm(root, axis=0)
    errors[:, : polynomial.width] *= polynomial.evaluate(1 / polynomial.scale)
    return errors[:, objective.coordinates.free]
