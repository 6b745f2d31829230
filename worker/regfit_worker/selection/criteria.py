"""Criteria for λ that need only the fit on all rows: marginal likelihood and leave-one-out loss."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.terms import Floats
from regfit_worker.numerics.objective.problem import Problem


class Criteria(NamedTuple):
    """One entry per λ, lower being better; infinite where rounding prevents it.

    `evidence_loss` is −log of the marginal likelihood. For squared loss it is exact, with the
    variance profiled out, and 0 for a constant model. Otherwise it is Laplace's approximation.
    """

    evidence_loss: Floats
    leave_one_out_loss: Floats


def compute_criteria(
    problem: Problem, groups: NDArray[np.intp], lambdas: Floats, gammas: Floats
) -> Criteria:
    """`gammas` are the optima at `lambdas`. The rows of one of `groups` are one observation."""
    rows = np.unique(groups, return_index=True)[1]
    family, columns = problem.family, problem.design.columns
    coordinates, design = problem.get_coordinates(1.0), problem.design.select_rows(rows)
    blocks = [block.expand_all_terms().copy() for block in design.iterate_blocks(design.partitions)]
    terms = coordinates.transform_gradient(np.hstack(blocks).T)
    weights = np.bincount(groups, columns.weights).astype(float)

    # Arrays are indexed by λ, row, then output. The family gets all λ as one block of rows.
    scores = terms @ gammas.mT
    if columns.offsets is not None:
        scores += columns.offsets[rows, None]
    target = np.tile(columns.target[rows], len(lambdas))

    def sum_losses() -> Floats:
        outputs = scores.reshape(-1, family.output_count).T
        return family.compute_losses(outputs, target).reshape(len(lambdas), -1) @ weights

    outputs = scores.reshape(-1, family.output_count).T
    derivatives = family.differentiate(outputs, target, np.tile(weights, len(lambdas)))
    slopes = derivatives.slopes.T.reshape(scores.shape)
    outer = family.directions[:, :, None] * family.directions[:, None, :]
    by_direction = np.array(list(derivatives.curvatures)).reshape(len(outer), len(lambdas), -1)
    curvatures = np.tensordot(by_direction, outer, (0, 0))

    ridges = np.tile(np.outer(lambdas, coordinates.penalty_scale**2), family.output_count)
    costs = sum_losses() + (ridges * gammas.reshape(ridges.shape) ** 2).sum(1) / 2
    occam_terms = np.full(len(lambdas), np.inf)
    identity, size = np.eye(family.output_count), ridges.shape[1]
    for index, (ridge, curvature) in enumerate(zip(ridges, curvatures, strict=True)):
        products = np.tensordot(curvature[..., None] * terms[:, None, None], terms, (0, 0))
        hessian = products.transpose(0, 2, 1, 3).reshape(size, size) + np.diag(ridge)
        try:
            lower = np.linalg.cholesky(hessian)
            root = terms @ np.linalg.inv(lower).T.reshape(family.output_count, -1, size)
            leverage = root.transpose(1, 0, 2) @ root.transpose(1, 2, 0)
            # One Newton step without the row, which is exact for squared loss.
            step = leverage @ slopes[index, ..., None]
            scores[index] += np.linalg.solve(identity - leverage @ curvature, step)[..., 0]
            occam_terms[index] = np.log(lower.diagonal()).sum() - np.log(ridge[ridge > 0]).sum() / 2
        except np.linalg.LinAlgError:
            scores[index] = np.nan

    if not family.is_quadratic:
        misfits = costs * len(rows) / family.apply_class_weights(target[: len(rows)], weights).sum()
    else:
        misfits = (len(rows) - 1) / 2 * np.log(costs / problem.moments.loss)
        misfits -= np.log(weights.sum()) / 2
    results = (misfits + occam_terms, sum_losses())
    return Criteria(*(np.where(np.isfinite(each), each, np.inf) for each in results))
