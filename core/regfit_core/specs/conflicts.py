"""Combinations of a fit's options that make no sense."""

from collections.abc import Iterator

from regfit_core.errors import InvalidInput
from regfit_core.specs.fit import FitSpec


def check_option_conflicts(spec: FitSpec) -> None:
    for is_conflict, message in _list_conflicts(spec):
        if is_conflict:
            raise InvalidInput("conflicting_options", message)


def _list_conflicts(spec: FitSpec) -> Iterator[tuple[object, str]]:
    lambdas = spec.lambda_ if isinstance(spec.lambda_, list) else [spec.lambda_]
    if spec.basis == "polynomial":
        yield (
            spec.interactions == "auto",
            '`interactions: "auto"` needs `basis` "spline" or "auto". Or name the pairs.',
        )
        paired = {name for pair in spec.named_pairs for name in pair}
        yield (
            spec.monotone and (spec.degree != 1 or paired.intersection(spec.monotone)),
            '`monotone` needs `basis` "spline" or "auto", or degree 1 with the input in no pair.',
        )
        yield (
            spec.solver and (any(spec.l1_ratios) or spec.list_bounds()),
            "`solver` cannot be combined with `l1_ratio`, `bounds`, `monotone` or "
            "`fit_intercept: false`, which have their own. Remove `solver`.",
        )
        yield (
            any(spec.l1_ratios) and not any(lambdas),
            '`l1_ratio` has no effect at `lambda` 0. Use `lambda` above 0, or "auto".',
        )
        yield (
            not spec.fit_intercept and "1" in (spec.bounds or ()),
            '`bounds` names the intercept "1", and `fit_intercept` is false. Remove one of them.',
        )
        for term, low, high in spec.list_bounds():
            yield (
                low > high,
                f"`bounds` and `monotone` leave no value for {term[:60]!r}: the lower "
                f"bound {low:g} is above the upper bound {high:g}.",
            )
    else:
        polynomial_options = {
            "degree": spec.degree != 1,
            "solver": spec.solver,
            "l1_ratio": any(spec.l1_ratios) or len(spec.l1_ratios) > 1,
            "bounds": spec.bounds,
            "fit_intercept": not spec.fit_intercept,
        }
        for name, is_given in polynomial_options.items():
            yield is_given, f"`{name}` belongs to the polynomial basis. Remove it, or `basis`."
        yield 0 in lambdas, 'A spline model needs a penalty. Use `lambda` above 0, or "auto".'
    yield (
        spec.basis == "spline" and spec.standardize is not None,
        "`standardize` belongs to the polynomial basis: a spline model has no scale. Remove it.",
    )
    yield (
        spec.time_column and (spec.group_column or spec.shuffle),
        "`time_column` cannot be combined with `group_column` or `shuffle`. Remove one of them.",
    )
    yield (
        spec.shuffle is False and not spec.time_column,
        "`shuffle` can only be true. To validate on later rows, set `time_column`.",
    )
    yield (
        any(first == second for first, second in spec.named_pairs),
        "Each pair in `interactions` needs two different inputs.",
    )
    yield spec.power is not None and spec.kind != "tweedie", '`power` needs `kind: "tweedie"`.'
    yield (
        spec.power in (1, 2),
        '`power` must lie between 1 and 2. Use "poisson" for 1, and "gamma" for 2.',
    )
