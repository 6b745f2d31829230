"""The loss over all rows, its gradient and its Hessian, in one pass.

Coefficients β are in the scaled basis, shaped (outputs, terms). Sums are not divided by m.
"""

from typing import NamedTuple

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families.base import Family
from regfit_worker.numerics.design.block import Block
from regfit_worker.numerics.design.gram import Gram
from regfit_worker.numerics.design.matrix import Design
from regfit_worker.numerics.linalg.factorization import compute_r_factor


class Sums(NamedTuple):
    """`hessian` is shaped (outputs, terms, outputs, terms)."""

    loss: float
    gradient: Floats
    hessian: Floats | None

    def add(self, other: Sums) -> Sums:
        first, second = self.hessian, other.hessian
        hessian = None if first is None or second is None else first + second
        return Sums(self.loss + other.loss, self.gradient + other.gradient, hessian)


def sum_derivatives(design: Design, family: Family, beta: Floats, with_hessian: bool) -> Sums:
    gram = Gram(design.basis, len(family.directions))
    is_constant = not np.count_nonzero(beta[:, 1:])

    def map_block(block: Block) -> Sums:
        scores = beta[:, :1] * block.terms[0] if is_constant else block.compute_scores(beta)
        total, slopes, curvatures = family.differentiate(
            block.add_offsets(scores), block.target, block.weights
        )
        partials = gram.compute_partials(block, curvatures) if with_hessian else None
        return Sums(total, block.sum_terms(slopes), partials)

    total, gradient, partials = design.sweep(map_block, Sums.add)
    if partials is None:
        return Sums(total, gradient, None)
    return Sums(total, gradient, _assemble_hessian(gram.unpack(partials), family))


def compute_hessian_root(design: Design, family: Family, beta: Floats) -> Floats:
    """R with RᵀR the Hessian, shaped (rows, outputs, terms).

    It comes from QR of the weighted rows, so it keeps twice the digits that the Hessian does.
    """

    def map_block(block: Block) -> list[Floats]:
        terms, scores = block.expand_all_terms(), block.compute_scores(beta)
        curvatures = family.differentiate(
            block.add_offsets(scores), block.target, block.weights
        ).curvatures
        return [compute_r_factor((terms * np.sqrt(1.0 if h is None else h)).T) for h in curvatures]

    def combine(first: list[Floats], second: list[Floats]) -> list[Floats]:
        return [compute_r_factor(np.vstack(pair)) for pair in zip(first, second, strict=True)]

    roots = design.sweep(map_block, combine)
    parts = zip(family.directions, roots, strict=True)
    stacked = np.empty((0, beta.size))
    for direction, root in parts:
        stacked = np.vstack([stacked, np.kron(direction, root)])
        if len(stacked) > 2 * beta.size:
            stacked = compute_r_factor(stacked)
    return stacked.reshape(-1, *beta.shape)


def _assemble_hessian(grams: Floats, family: Family) -> Floats:
    if family.output_count == 1:
        return grams[:, :, None, :]
    outer = family.directions[:, :, None] * family.directions[:, None, :]
    return np.tensordot(outer, grams, (0, 0)).transpose(0, 2, 1, 3)
