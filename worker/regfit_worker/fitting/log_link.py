"""What only a model with a log link has: its dispersion, its relativities, and levels of zeros."""

import math

import numpy as np

from regfit_core.basis.partitions import sum_partitions
from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_core.families.metrics import replace_nonfinite, sum_class_weights
from regfit_core.families.tweedie import TweedieFamily
from regfit_core.model.model import Document
from regfit_core.tables.message_format import format_list, format_value
from regfit_worker.fitting.preprocessing import PreparedData
from regfit_worker.numerics.objective.objective import Objective


def estimate_dispersion(prepared: PreparedData, scores: Floats, freedom: float) -> float | None:
    """Pearson's statistic over the residual degrees of freedom, of which the fit uses `freedom`."""
    target, weights = prepared.columns.target, prepared.columns.weights
    is_counted = weights is not None and prepared.spec.weight_type == "frequency"
    count = float(weights.sum()) if weights is not None and is_counted else len(target)
    squares = float(sum_partitions(prepared.family.sum_pearson_squares, scores, target, weights))
    return replace_nonfinite(squares / (count - freedom)) if count > freedom + 1e-9 else None


def describe_log_link(
    prepared: PreparedData, scores: Floats, theta: Floats, fields: Document
) -> Document:
    """The model's fields. `fields` are those of its equation."""
    family = prepared.family
    if not isinstance(family, TweedieFamily):
        return {}
    by_term = dict(zip(fields["terms"], theta[0].tolist(), strict=True))
    names = (f"{each.name}={level}" for each in prepared.categories for level in each.levels)
    freedom = fields["effective_degrees_of_freedom"]
    return {
        "power": family.power if family.kind == "tweedie" else None,
        "dispersion": None if freedom is None else estimate_dispersion(prepared, scores, freedom),
        # A base level has no term, and exp overflows above 709.
        "relativities": {name: math.exp(min(by_term.get(name, 0.0), 709)) for name in names},
    }


def check_levels_have_optimum(prepared: PreparedData) -> None:
    """Without a penalty, the θ of a level whose target is always 0 falls without end."""
    if not prepared.family.has_log_link:
        return
    for column in prepared.categories:
        totals = sum_class_weights(
            column.values + 1, prepared.columns.target, len(column.levels) + 1
        )
        if levels := [column.levels[code] for code in np.flatnonzero(totals[1:] == 0)]:
            raise FitFailed(
                "separable",
                f"The target is 0 in every row where {format_value(column.name)} is "
                f"{format_list(levels)}, so at λ = 0 no optimum exists. Merge that level with "
                'another, or use λ > 0 or "auto".',
            )


def check_zeros_have_optimum(objective: Objective) -> None:
    """At λ = 0 there is none if a direction lowers only the scores of rows whose target is 0."""
    # Importing SciPy's optimizers costs more time and memory than most fits do.
    from scipy.optimize import linprog

    problem, free = objective.problem, objective.coordinates.free
    design, target = problem.design, problem.design.columns.target
    if not problem.family.has_log_link or target.all():
        return
    gram = problem.restrict_to(design.select_rows(np.flatnonzero(target))).gram[np.ix_(free, free)]
    scale = np.maximum(problem.gram.diagonal()[free], 1e-300) ** -0.5
    values, vectors = np.linalg.eigh(gram * np.outer(scale, scale))
    directions = np.zeros((np.count_nonzero(values < 1e-13), design.basis.width))
    directions[:, free] = vectors[:, : len(directions)].T * scale
    zeros = design.select_rows(np.flatnonzero(target == 0))
    if not len(directions):
        return
    blocks = zeros.iterate_blocks(zeros.partitions)
    changes = np.hstack([block.compute_scores(directions) for block in blocks]).T
    result = linprog(changes.sum(axis=0), changes, np.zeros(len(changes)), bounds=(-1, 1))
    if result.success and result.fun < -1e-4:
        raise FitFailed(
            "separable",
            "The terms separate rows whose target is 0 from the others, so at λ = 0 the "
            'coefficients grow without end and no optimum exists. Use λ > 0, or "auto".',
        )
