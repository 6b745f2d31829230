"""A design, a family and the scaling of the penalty: what is the same for every λ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.families import get_family
from regfit_core.families.base import Family
from regfit_worker.numerics.design.matrix import Design
from regfit_worker.numerics.linalg.factorization import invert_by_cholesky, invert_by_qr
from regfit_worker.numerics.objective.coordinates import (
    Coordinates,
    anchor_intercept,
    build_identity_coordinates,
    build_rotated_coordinates,
)
from regfit_worker.numerics.objective.derivatives import Sums, compute_hessian_root, sum_derivatives

# Cholesky leaves 16 − log10(condition) digits. Iteration corrects a solution, but standard errors,
# given at λ = 0, come directly from the inverse.
MAX_CONDITION = 1e11
MAX_UNPENALIZED_CONDITION = 1e6
_LEAST_SQUARES = get_family("linear")


@dataclass(frozen=True, eq=False)
class Problem:
    """`baseline_prediction` is the target's mean or class frequencies.

    `extent` is the largest |z| of each input. A problem with `parts` is a fold's training set,
    and is standardized on those rows alone, unless it `is_wide`: solved without its Hessian.
    `bounds` has the lower and the upper bound of each term's θ, a row each.
    """

    design: Design
    family: Family
    standardize: bool
    baseline_prediction: Floats
    extent: Floats
    parts: Sequence[Problem] = ()
    l1_ratio: float = 0.0
    bounds: Floats | None = None
    is_wide: bool = False
    _coordinates: dict[bool, Coordinates] = field(default_factory=dict, init=False)

    def restrict_to(self, design: Design) -> Problem:
        return replace(self, design=design)

    def concatenate(self, parts: Sequence[Problem]) -> Problem:
        design = self.design.concatenate([part.design for part in parts])
        fold = replace(self, design=design, parts=parts)
        if self.is_wide:
            fold._coordinates[True] = self.get_coordinates(1.0)
        return fold

    @property
    def is_constrained(self) -> bool:
        """Whether a coefficient can be held at 0 or at a bound."""
        return self.l1_ratio > 0 or self.bounds is not None

    @property
    def is_smooth_and_dense(self) -> bool:
        """Whether the optimum is described by the inverse of the whole Hessian."""
        return not (self.is_constrained or self.is_wide)

    @cached_property
    def baseline_beta(self) -> Floats:
        """The coefficients at which `moments` are taken: the target's mean, and no slopes."""
        beta = np.zeros((1, self.design.basis.width))
        beta[0, 0] = self.baseline_prediction[0]
        return beta

    @cached_property
    def moments(self) -> Sums:
        """The sums of squared loss. They determine a linear fit, and hold ΦᵀΦ for any fit."""
        if self.parts:
            return reduce(Sums.add, (part.moments for part in self.parts))
        return sum_derivatives(self.design, _LEAST_SQUARES, self.baseline_beta, with_hessian=True)

    def reuse_moments(self, parts: Sequence[Problem]) -> None:
        """Saves a pass, given `parts` that hold each row once."""
        vars(self)["moments"] = self.concatenate(parts).moments

    @property
    def gram(self) -> Floats:
        assert self.moments.hessian is not None
        return self.moments.hessian[0, :, 0]

    @cached_property
    def term_extent(self) -> Floats:
        """The largest magnitude of each dense term."""
        basis = self.design.basis
        extent = np.ones(basis.dense_width)
        extent[: basis.polynomial.width] = basis.polynomial.evaluate(self.extent)
        for terms, group in basis.products:
            extent[terms] = np.prod(
                [self.extent[f.position] for f in group.factors if not f.indicators]
            )
        return extent

    @cached_property
    def noise(self) -> float:
        """The relative rounding error of a term. It grows with |center / scale|."""
        polynomial = self.design.basis.polynomial
        offsets = np.abs(polynomial.center / polynomial.scale)[self.extent > 0]
        return min(1e-9, 1e-13 + 1e-15 * float(offsets.max(initial=0.0)))

    @cached_property
    def rank_deficiency(self) -> int:
        """The number of terms at λ = 0 that are linear combinations of the others."""
        free = self.design.basis.list_free_terms(with_base_levels=False)
        identity = build_identity_coordinates(self.design.basis.width, free)
        gram = identity.transform_hessian(self.gram[None, :, None])
        if invert_by_cholesky(gram, np.zeros(len(free)), MAX_CONDITION):
            return 0
        root = compute_hessian_root(self.design, _LEAST_SQUARES, self.baseline_beta)
        root = identity.transform_gradient(root)[:, 0]
        return len(free) - invert_by_qr(root, 0.0, identity.penalty_scale, self.noise).rank

    def get_coordinates(self, lambda_: float) -> Coordinates:
        is_penalized = lambda_ > 0
        if is_penalized not in self._coordinates:
            basis = self.design.basis
            free = basis.list_free_terms(with_base_levels=is_penalized)
            coordinates = build_identity_coordinates(basis.width, free)
            if self._depends_on_norm(lambda_):
                variables = self._compute_penalized_variables()
                may_rotate = not self.is_constrained
                coordinates = build_rotated_coordinates(basis, free, *variables, may_rotate)
                if self._has_bounded_intercept():
                    coordinates = anchor_intercept(coordinates, basis, *variables)
            self._coordinates[is_penalized] = coordinates
        return self._coordinates[is_penalized]

    def compute_gamma_bounds(self, coordinates: Coordinates) -> Floats:
        if self.bounds is None:
            return np.repeat([[-np.inf], [np.inf]], len(coordinates.free), axis=1)
        return self.bounds[:, coordinates.free] / self._compute_units(coordinates)

    def compute_theta(self, lambda_: float, gamma: Floats) -> Floats:
        """The coefficients in the inputs' own units."""
        basis, coordinates = self.design.basis, self.get_coordinates(lambda_)
        beta = coordinates.compute_beta(gamma)
        if self.bounds is not None:
            return self._compute_bounded_theta(coordinates, gamma, self.bounds)
        if self.standardize or not self._depends_on_norm(lambda_):
            return basis.unscale(beta)
        # The penalty has cancelled digits out of β that γ still holds.
        theta = coordinates.compute_penalized(gamma)
        polynomial = basis.polynomial
        if basis.products:
            at_center = basis.build_substitution(polynomial.center, polynomial.scale)[0]
        else:
            at_center = polynomial.evaluate(polynomial.center)
        theta[..., 0] = beta[..., 0] - theta[..., : len(at_center)] @ at_center
        return theta

    def _compute_bounded_theta(
        self, coordinates: Coordinates, gamma: Floats, bounds: Floats
    ) -> Floats:
        """A coefficient at its bound equals it exactly."""
        values = gamma * self._compute_units(coordinates)
        limits = bounds[:, coordinates.free]
        for limit, gamma_limit in zip(limits, self.compute_gamma_bounds(coordinates), strict=True):
            values = np.where(gamma == gamma_limit, limit, values)
        theta = np.zeros((*gamma.shape[:-1], coordinates.width))
        theta[..., coordinates.free] = np.clip(values, *limits)
        if not self._has_bounded_intercept():
            theta[..., 0] = self.design.basis.unscale(coordinates.compute_beta(gamma))[..., 0]
        return theta

    def _compute_units(self, coordinates: Coordinates) -> Floats:
        """θ / γ of each free term. With bounds, the penalized variables are multiples of x."""
        basis, transform = self.design.basis, coordinates.transform
        inverse_scale, units = 1 / basis.polynomial.scale, np.ones(basis.width)
        units[: basis.polynomial.width] = basis.polynomial.evaluate(inverse_scale)
        for terms, group in basis.products:
            units[terms] = np.prod(
                [inverse_scale[f.position] for f in group.factors if not f.indicators]
            )
        units = units[coordinates.free]
        if transform is not None:
            units[: len(transform)] *= transform.diagonal()
        return units

    def _has_bounded_intercept(self) -> bool:
        return self.bounds is not None and bool(np.isfinite(self.bounds[:, 0]).any())

    def _depends_on_norm(self, lambda_: float) -> bool:
        return lambda_ > 0 or self.is_constrained or self.rank_deficiency > 0

    def _compute_penalized_variables(self) -> tuple[Floats, Floats]:
        """The offset and slope that turn z into the variables whose coefficients are penalized."""
        polynomial = self.design.basis.polynomial
        if not self.standardize:
            return polynomial.center, polynomial.scale
        offset, slope = self._compute_z_scores()
        # Centering would mix the terms, so that a bound on one θ involved several coordinates.
        is_centered = self.bounds is None
        return (offset if is_centered else slope * polynomial.center / polynomial.scale), slope

    def _compute_z_scores(self) -> tuple[Floats, Floats]:
        polynomial = self.design.basis.polynomial
        if not self.parts:
            return -polynomial.mean_z, np.ones_like(polynomial.scale)
        mean = self.gram[0, polynomial.linear_terms] / self.gram[0, 0]
        square = self.gram.diagonal()[polynomial.linear_terms] / self.gram[0, 0]
        variance = square - mean**2
        deviation = np.sqrt(np.where(variance > 1e-12 * square, variance, 1.0))
        return -mean / deviation, 1 / deviation
