"""Turns `bounds`, `monotone` and `fit_intercept` into bounds on θ, and describes such a fit."""

import numpy as np
from scipy.linalg import solve

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_core.model.model import Document
from regfit_core.specs.fit import FitSpec
from regfit_core.tables.message_format import format_value, suggest_name
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.proximal.elastic_net import ElasticNet

_MAX_PLOTTED_TERMS = 30


def build_bounds(spec: FitSpec, basis: Basis, is_penalized: bool) -> Floats | None:
    """The lower and the upper bound of each term, a row each. None if there are none."""
    if not (spec.bounds or spec.monotone) and spec.fit_intercept:
        return None
    names = basis.list_names()
    indexes = {names[index]: index for index in basis.list_free_terms(is_penalized).tolist()}
    bounds = np.repeat([[-np.inf], [np.inf]], basis.width, axis=1)
    for term, low, high in spec.list_bounds():
        if term not in indexes:
            remedy = suggest_name(term, indexes, "terms")
            if term in names:
                remedy = "At λ = 0 it is a base level, whose θ is 0. Use λ > 0."
            message = f"`bounds` names {format_value(term)}, which is not a term. {remedy}"
            raise FitFailed("unknown_term", message)
        bounds[:, indexes[term]] = low, high
    return bounds


def count_free_coefficients(objective: Objective, gamma: Floats) -> float:
    """The trace of H (H + λP)⁻¹ over the coefficients that are not held at 0 or at a bound."""
    penalty = ElasticNet.from_objective(objective)
    hessian = objective.evaluate(gamma, with_hessian=True).hessian
    assert hessian is not None
    free = np.flatnonzero(penalty.find_free(gamma.ravel()) & (hessian.diagonal() > 0))
    scale = (hessian.diagonal() + penalty.ridge)[free] ** -0.5
    block = hessian[np.ix_(free, free)] * np.outer(scale, scale)
    # The damping makes a redundant term count as 0.
    damped = block + np.diag(penalty.ridge[free] * scale**2 + 1e-11)
    return round(float(np.trace(solve(damped, block, check_finite=False))), 4)


def describe_coefficient_path(
    lambdas: list[float], betas: Floats, terms: list[str], classes: list[str]
) -> Document:
    """`betas` is shaped (λ, scores, terms). The terms that become largest are kept."""
    slopes = betas[:, :, 1:].reshape(len(lambdas), -1)
    sizes = np.abs(slopes).max(axis=0)
    kept = np.argsort(-sizes, kind="stable")[
        : min(_MAX_PLOTTED_TERMS, np.count_nonzero(sizes) or 1)
    ]
    names = [
        terms[1 + term] + (f" ({classes[score]})" if betas.shape[1] > 1 else "")
        for score, term in (divmod(index, len(terms) - 1) for index in kept.tolist())
    ]
    return {"lambdas": lambdas, "terms": names, "theta": slopes[:, kept].tolist()}
