"""The coordinates γ in which the solvers work, chosen so that the penalty is diagonal.

The loss depends on β, the coefficients of the scaled inputs z. The penalty is on those of other
variables, v = offset + slope · z: the raw inputs, or the z-scores of one fold. Written over β it
can span fifty orders of magnitude (years at degree 8), and adding it to the Hessian would round
the loss away. In γ both are well conditioned, up to a diagonal scale that Cholesky ignores.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.terms import Floats
from regfit_core.errors import FitFailed
from regfit_worker.numerics.linalg.factorization import factorize_graded

# Up to this much cancellation in the change of basis, no rotation is needed.
_MAX_UNROTATED_GROWTH = 100.0


@dataclass(frozen=True)
class Coordinates:
    """γ has an entry per free term, the intercept first. The penalty is on ‖γ · penalty_scale‖².

    Over the monomials, β = transform γ, and the penalized coefficients are
    rotation (γ · penalty_scale). For other terms, or if None, these matrices are the identity.
    """

    width: int
    free: NDArray[np.intp]
    penalty_scale: Floats
    transform: Floats | None = None
    rotation: Floats | None = None

    def compute_beta(self, gamma: Floats) -> Floats:
        return self._scatter(
            _multiply_leading(gamma, None if self.transform is None else self.transform.T)
        )

    def compute_penalized(self, gamma: Floats) -> Floats:
        """The coefficients that the penalty applies to, with 0 for the intercept."""
        rotation = None if self.rotation is None else self.rotation.T
        return self._scatter(_multiply_leading(gamma * self.penalty_scale, rotation))

    def transform_gradient(self, over_beta: Floats) -> Floats:
        """A derivative by β, along the last axis, as one by γ."""
        selected = over_beta if len(self.free) == self.width else over_beta[..., self.free]
        return _multiply_leading(selected, self.transform)

    def transform_hessian(self, hessian: Floats) -> Floats:
        """As a square matrix over the flattened γ."""
        size = len(hessian) * len(self.free)
        by_columns = self.transform_gradient(hessian.reshape(-1, self.width)).reshape(-1, size)
        return self.transform_gradient(by_columns.T.reshape(-1, self.width)).reshape(size, size)

    def _scatter(self, over_free: Floats) -> Floats:
        if len(self.free) == self.width:
            return over_free
        scattered = np.zeros((*over_free.shape[:-1], self.width))
        scattered[..., self.free] = over_free
        return scattered


def build_identity_coordinates(width: int, free: NDArray[np.intp]) -> Coordinates:
    """γ = β, with the penalty on β itself."""
    return Coordinates(width, free, _build_unit_scale(free))


def build_rotated_coordinates(
    basis: Basis, free: NDArray[np.intp], offset: Floats, slope: Floats, may_rotate: bool = True
) -> Coordinates:
    polynomial = basis.polynomial
    transform = rotation = None
    if not basis.products and (polynomial.degree == 1 or not np.count_nonzero(offset)):
        sizes = polynomial.evaluate(slope)[1:]
    else:
        transform = basis.build_substitution(offset, slope)
        transform = transform[np.ix_(free[1:], free[1:])] if basis.products else transform[1:, 1:]
        growth = (1 + 2 * np.abs(offset / slope).max(initial=0)) ** max(1, polynomial.degree - 1)
        if may_rotate and growth > _MAX_UNROTATED_GROWTH and np.isfinite(transform).all():
            transform, rotation = factorize_graded(transform)
        sizes = np.abs(transform).max(axis=0)
    if not sizes.max(initial=0.0) < np.inf:
        raise FitFailed(
            "overflow",
            f"At degree {polynomial.degree} the inputs' powers pass the range of a float. "
            "Rescale the inputs, or lower the degree.",
        )
    # A term this small is held at zero either way, and its squared penalty_scale stays finite.
    sizes = np.maximum(sizes, 1e-140)
    penalty_scale = _build_unit_scale(free)
    penalty_scale[1 : 1 + len(sizes)] /= sizes
    transform = None if transform is None else transform / sizes
    return Coordinates(
        basis.width, free, penalty_scale, *map(_add_intercept, (transform, rotation))
    )


def anchor_intercept(
    coordinates: Coordinates, basis: Basis, offset: Floats, slope: Floats
) -> Coordinates:
    """Unrotated `coordinates`, changed so that γ₀ is the score at v = 0."""
    transform, scale = basis.build_substitution(offset, slope), coordinates.penalty_scale
    if basis.products:
        transform = transform[np.ix_(coordinates.free, coordinates.free)]
    transform[:, 1:] *= scale[1 : len(transform)]
    return replace(coordinates, transform=transform)


def _build_unit_scale(free: NDArray[np.intp]) -> Floats:
    """1 for every term but the intercept."""
    return (free > 0).astype(float)


def _multiply_leading(values: Floats, matrix: Floats | None) -> Floats:
    if matrix is None:
        return values
    if values.ndim != 2:
        return _multiply_leading(values.reshape(-1, values.shape[-1]), matrix).reshape(values.shape)
    if (size := len(matrix)) < values.shape[1]:
        return np.hstack([_multiply_leading(values[:, :size], matrix), values[:, size:]])
    product: Floats = values.dot(matrix)
    return product


def _add_intercept(matrix: Floats | None) -> Floats | None:
    if matrix is None:
        return None
    bordered = np.zeros((1 + len(matrix), 1 + len(matrix)))
    bordered[0, 0], bordered[1:, 1:] = 1.0, matrix
    return bordered
