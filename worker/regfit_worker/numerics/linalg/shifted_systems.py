"""Solves (A + s B) x = b for many shifts s, for about the cost of ten Cholesky factors.

With A = L Lᵀ and L⁻¹ B L⁻ᵀ = Q T Qᵀ, each system is I + s T, which is tridiagonal.
"""

import numpy as np
from scipy.linalg import lapack

from regfit_core.basis.terms import Floats

_WORKSPACE_COLUMNS = 64


def solve_shifted(a: Floats, b: Floats, shifts: Floats, right_hand_side: Floats) -> Floats | None:
    """A row for each shift. None if rounding has made A, or a shifted system, singular."""
    lower, failed = lapack.dpotrf(a, lower=1)
    if failed or len(a) < 2:
        return None
    work = _WORKSPACE_COLUMNS * max(len(a), len(shifts))
    reduced = lapack.dsygst(b, lower, lower=1)[0]
    packed, diagonal, off_diagonal, scales, _ = lapack.dsytrd(reduced, lower=1, lwork=work)
    reflectors = np.asfortranarray(packed[1:, :-1])

    def multiply_by_q(columns: Floats, transposed: str) -> Floats:
        rest = lapack.dormqr("L", transposed, reflectors, scales, columns[1:], work)[0]
        return np.vstack([columns[:1], rest])

    rotated = multiply_by_q(lapack.dtrtrs(lower, right_hand_side[:, None], lower=1)[0], "T")
    # The systems are concatenated into one, with zero coupling between them.
    couplings = np.outer(shifts, np.append(off_diagonal, 0.0)).ravel()[:-1]
    diagonals = 1 + np.outer(shifts, diagonal).ravel()
    *_, solved, failed = lapack.dgtsv(
        couplings, diagonals, couplings, np.tile(rotated, (len(shifts), 1))
    )
    if failed or not np.isfinite(solved).all():
        return None
    columns = multiply_by_q(solved.reshape(len(shifts), -1).T, "N")
    solutions: Floats = lapack.dtrtrs(lower, columns, lower=1, trans=1)[0].T
    return solutions
