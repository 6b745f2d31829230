"""A polynomial model's equation, from a solver's solution."""

import numpy as np

from regfit_worker.fitting import diagnostics
from regfit_worker.fitting.constraints import count_free_coefficients
from regfit_worker.fitting.effect_data import compute_effect_data
from regfit_worker.fitting.importance import compute_importance
from regfit_worker.fitting.inference import (
    compute_effective_degrees_of_freedom,
    estimate_uncertainty,
    invert_information,
    invert_without_intercept,
)
from regfit_worker.fitting.model_builder import Equation, convert_to_lists
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective
from regfit_worker.numerics.solvers.base import Solution


def build_polynomial_equation(
    prepared: PreparedData, objective: Objective, solution: Solution
) -> Equation:
    spec, family, history = prepared.spec, objective.problem.family, solution.j_history
    design, free = objective.problem.design, objective.coordinates.free
    polynomial, terms = design.basis.polynomial, design.basis.list_names()
    beta = family.to_scores @ solution.beta
    theta = (family.to_scores @ solution.theta)[:, free]
    scores = np.empty((len(beta), design.row_count))
    design.write_scores(beta, scores)
    inverse, freedom, reason, warnings = None, None, solution.nonconvergence_reason, []
    if objective.problem.is_smooth_and_dense:
        inverse = solution.inverse or objective.invert_hessian(
            objective.evaluate(solution.gamma, True)
        )
        ill_scaled = prepared.find_ill_scaled_inputs(polynomial.degree)
        reason = diagnostics.explain_nonconvergence(solution, inverse.rank, ill_scaled)
        freedom = compute_effective_degrees_of_freedom(objective, inverse)
        warnings = diagnostics.list_rank_warnings(objective, inverse.rank)
    elif not objective.problem.is_wide:
        freedom = count_free_coefficients(objective, solution.gamma)
        if objective.lambda_ == 0 and not (spec.bounds or spec.monotone):
            inverse = invert_without_intercept(objective, solution.gamma)
    fields = {
        "basis_name": "polynomial",
        "interactions": spec.named_pairs,
        "degree": polynomial.degree,
        "lambda_": objective.lambda_,
        "standardize": prepared.standardize,
        "bounds": spec.bounds or None,
        "fit_intercept": None if spec.fit_intercept else False,
        "terms": [terms[term] for term in free.tolist()],
        "scaled": {
            "center": polynomial.center.tolist(),
            "scale": polynomial.scale.tolist(),
            "theta": convert_to_lists(beta[:, free]),
        },
        "effective_degrees_of_freedom": freedom,
    }
    is_biased = prepared.columns.has_missing or spec.class_weight or spec.degree == "auto"
    if inverse and objective.lambda_ == 0 and not is_biased and reason is None:
        squares = 2 * history[-1] * design.total_weight
        if family.has_log_link:
            squares = family.sum_pearson_squares(
                scores, design.columns.target, design.columns.weights
            )
            inverse = invert_information(objective, solution.gamma)
        uncertainty = inverse and estimate_uncertainty(
            objective, inverse, theta, squares, spec.weight_type
        )
        if uncertainty:
            fields |= {
                "standard_errors": convert_to_lists(uncertainty.standard_errors),
                "p_values": convert_to_lists(uncertainty.p_values),
                "residual": uncertainty.residual,
                "covariance_root": uncertainty.covariance_root,
            }
    importance = compute_importance(prepared, objective.problem, beta)
    plot_data = compute_effect_data(prepared, objective, inverse, scores, freedom)
    return Equation(theta, history, reason, importance, scores, warnings, fields, plot_data)
