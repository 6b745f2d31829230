"""Rewrites a polynomial in v as a polynomial in z, where v = offset + slope · z for each input."""

import math
from collections import Counter
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.monomials import Monomials
from regfit_core.basis.terms import Floats


class Divisors(NamedTuple):
    """Every factorization of a monomial as `kept` times `dropped`, as term indexes.

    By the binomial theorem, monomial(v) = Σ multiplicity · dropped(offset) · kept(slope) · kept(z).
    """

    monomial: NDArray[np.intp]
    kept: NDArray[np.intp]
    dropped: NDArray[np.intp]
    multiplicity: NDArray[np.intp]


@lru_cache(maxsize=32)
def list_divisors(monomials: Monomials) -> Divisors:
    index = {factors: term for term, factors in enumerate(monomials.factors)}
    entries = []
    for term, factors in enumerate(monomials.factors):
        powers = Counter(factors)
        for kept_powers in product(*(range(power + 1) for power in powers.values())):
            kept = Counter(dict(zip(powers, kept_powers, strict=True)))
            multiplicity = math.prod(map(math.comb, powers.values(), kept_powers, strict=True))
            parts = (index[tuple(part.elements())] for part in (kept, powers - kept))
            entries.append((term, *parts, multiplicity))
    return Divisors(*np.array(entries, np.intp).T.copy())


def build_substitution(monomials: Monomials, offset: Floats, slope: Floats) -> Floats:
    """The upper triangular matrix that takes coefficients over v to coefficients over z."""
    matrix = np.zeros((monomials.count, monomials.count))
    divisors = list_divisors(monomials)
    matrix[divisors.kept, divisors.monomial] = _compute_entries(monomials, offset, slope)
    return matrix


def substitute(monomials: Monomials, offset: Floats, slope: Floats, coefficients: Floats) -> Floats:
    """The same map, applied to the last axis. Terms past the monomials stay as they are."""
    divisors = list_divisors(monomials)
    contributions = coefficients[..., divisors.monomial] * _compute_entries(
        monomials, offset, slope
    )
    rewritten = coefficients.copy()
    for row in np.ndindex(coefficients.shape[:-1]):
        rewritten[row][: monomials.count] = np.bincount(divisors.kept, contributions[row])
    return rewritten


def _compute_entries(monomials: Monomials, offset: Floats, slope: Floats) -> Floats:
    divisors = list_divisors(monomials)
    return (
        divisors.multiplicity
        * monomials.evaluate(offset)[divisors.dropped]
        * monomials.evaluate(slope)[divisors.kept]
    )
