"""Decomposes θᵀφ into functions of one input and of two, for either basis.

A spline model's are its smooths. In a polynomial, an input's function holds every other input at
its center or its level shares, and a pair's is what the two add beyond their own functions.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import Axis
from regfit_core.basis.basis import Basis
from regfit_core.basis.monomials import get_monomials
from regfit_core.basis.splines import SplineBasis
from regfit_core.basis.terms import Floats
from regfit_core.model.model import Document, Model


class PowerAxis(NamedTuple):
    """A function along it is a combination of z, z², … z^degree, for z = (x − center) / scale."""

    input_name: str
    center: float
    scale: float
    degree: int
    part: None = None

    def expand(self, values: Floats) -> Floats:
        return ((values - self.center) / self.scale)[:, None] ** np.arange(1, self.degree + 1)


class Effect(NamedTuple):
    """`coefficients` has a dimension for the scores, then one for each of `axes`.

    `errors` are their standard errors or, on a PowerAxis, a root R of their covariance RᵀR.
    """

    axes: tuple[Axis | PowerAxis, ...]
    coefficients: Floats
    errors: Floats | None = None


def list_pairs(model: Model) -> list[list[str]]:
    """The pairs that are named or were selected. Two cycles of one date repeat its name."""
    if model.smooths is None:
        return model.interactions or []
    pairs = ([axis["input"] for axis in each["axes"]] for each in model.smooths)
    return list({frozenset(pair): pair for pair in pairs if len(pair) == 2}.values())


def list_effects(model: Model, plot_data: Document, names: Sequence[str]) -> list[Effect]:
    """The functions of exactly the one or two inputs in `names`, with their axes in that order."""
    if isinstance(model.basis, SplineBasis):
        effects = _list_smooths(model.basis, model.coefficients, plot_data, names)
    elif len(names) == 1:
        effects = _list_main_effects(model.basis, model.coefficients, plot_data, names[0])
    else:
        effects = _list_products(model.basis, model.coefficients, names)
    return [
        each
        if each.axes[0].input_name == names[0]
        else Effect(each.axes[::-1], each.coefficients.swapaxes(1, 2))
        for each in effects
    ]


def collect_main_coefficients(basis: Basis, beta: Floats) -> tuple[Floats, list[Floats]]:
    """A linear map of the last dimension of `beta`, so it also applies to a covariance root.

    Returns the coefficients of each numeric input's powers, and each category's centered levels.
    """
    polynomial = basis.polynomial
    powers = beta[..., _list_power_terms(len(polynomial.input_names), polynomial.degree)]
    levels = [beta[..., terms].copy() for terms, _ in basis.categories]
    for terms, group in basis.products:
        table = beta[..., terms].reshape(*beta.shape[:-1], *(f.width for f in group.factors))
        for factor, other in (group.factors, group.factors[::-1]):
            if other.indicators and factor.indicators:
                levels[factor.position] += table @ other.indicators.frequencies
            elif other.indicators:
                powers[..., factor.position, :1] += table @ other.indicators.frequencies
            table = table.swapaxes(-1, -2)
    for values, (_, indicators) in zip(levels, basis.categories, strict=True):
        values -= (values @ indicators.frequencies)[..., None]
    return powers, levels


@lru_cache(32)
def _list_power_terms(input_count: int, degree: int) -> NDArray[np.intp]:
    """The index of each input's powers among the monomials, shaped (inputs, degree)."""
    higher = [destination.start for *_, destination in get_monomials(input_count, degree).products]
    return np.array([*range(1, 1 + input_count), *higher], np.intp).reshape(degree, input_count).T


def _list_smooths(
    basis: SplineBasis, theta: Floats, plot_data: Document, names: Sequence[str]
) -> list[Effect]:
    errors = plot_data.get("theta_errors") if len(names) == 1 else None
    effects = [
        Effect(
            axes,
            theta[:, terms].reshape(-1, *(axis.width for axis in axes)),
            np.array([each[terms] for each in errors], float) if errors else None,
        )
        for axes, terms in zip(basis.smooths, basis.slices, strict=True)
        if sorted(axis.input_name for axis in axes) == sorted(names)
    ]
    if len(names) == 1 and all(each.axes[0].part for each in effects):
        # An input without a smooth of its own contributes 0.
        entry = next(each for each in basis.inputs if each["name"] == names[0])
        knots = None if "levels" in entry else np.zeros(1)
        axis = Axis(names[0], knots=knots, levels=entry.get("levels", ()))
        effects.append(Effect((axis,), np.zeros((len(theta), axis.width))))
    return sorted(effects, key=lambda each: sum(bool(axis.part) for axis in each.axes))


def _list_main_effects(basis: Basis, beta: Floats, plot_data: Document, name: str) -> list[Effect]:
    def get_errors(key: str, index: int) -> Floats | None:
        stored = plot_data.get("effect_errors")
        return np.array(stored[key][index], float) if stored else None

    powers, levels = collect_main_coefficients(basis, beta)
    axis = _build_axis(basis, name, basis.polynomial.degree)
    if isinstance(axis, PowerAxis):
        index = basis.polynomial.input_names.index(name)
        effects = [Effect((axis,), powers[:, index], get_errors("powers", index))]
    else:
        index = [group.input_name for _, group in basis.categories].index(name)
        effects = [Effect((axis,), levels[index], get_errors("levels", index))]
    for index, (term, factor) in enumerate(basis.missing_terms):
        if factor.name == name:
            errors = get_errors("missing", index)
            errors = None if errors is None else np.outer(errors, [0, 1])
            effects.append(Effect((Axis(name, "missing"),), beta[:, [term]] * [0, 1], errors))
    return effects


def _list_products(basis: Basis, beta: Floats, names: Sequence[str]) -> list[Effect]:
    for terms, group in basis.products:
        if {factor.name for factor in group.factors} == set(names):
            table = beta[:, terms].reshape(-1, *(factor.width for factor in group.factors))
            for factor in reversed(group.factors):
                if factor.indicators:
                    table = table - (table @ factor.indicators.frequencies)[..., None]
                table = table.swapaxes(1, 2)
            return [Effect(tuple(_build_axis(basis, f.name, 1) for f in group.factors), table)]
    numeric, degree = basis.polynomial.input_names, basis.polynomial.degree - 1
    if not degree or len(set(names) & set(numeric)) < 2:
        return []
    first, second = map(numeric.index, names)
    table = np.zeros((len(beta), degree, degree))
    for term, factors in enumerate(basis.polynomial.factors):
        if set(factors) == {first, second}:
            table[:, factors.count(first) - 1, factors.count(second) - 1] = beta[:, term]
    return [Effect(tuple(_build_axis(basis, name, degree) for name in names), table)]


def _build_axis(basis: Basis, name: str, degree: int) -> Axis | PowerAxis:
    for _, group in basis.categories:
        if group.input_name == name:
            return Axis(name, levels=group.levels)
    polynomial = basis.polynomial
    index = polynomial.input_names.index(name)
    return PowerAxis(name, polynomial.center[index], polynomial.scale[index], degree)
