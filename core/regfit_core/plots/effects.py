"""The plot `effect`: the contribution to θᵀφ of one input, or of a pair."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.axes import Axis
from regfit_core.basis.terms import Floats
from regfit_core.errors import InvalidInput
from regfit_core.model.model import Document, Model
from regfit_core.plots.effect_terms import Effect, PowerAxis, list_effects, list_pairs
from regfit_core.plots.grids import Range, compute_bounds, convert_to_nullable_list
from regfit_core.plots.training_data import CYCLE_LENGTHS
from regfit_core.tables.message_format import format_list, format_value

# The normal quantile of a two-sided 95% interval.
_BAND_QUANTILE = 1.959964
# The limit on the grid points of all surfaces of one plot together.
_MAX_SURFACE_POINTS = 1_000_000
_PART_LABELS = {
    "season": "day of the year",
    "weekday": "weekday",
    "hour": "hour",
    "missing": "missing cells",
}
_PART_LEVELS = {
    "missing": ["present", "missing"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
}


class _Grid(NamedTuple):
    """`positions` are values of `axis` or, if it has levels, their indexes."""

    axis: Axis | PowerAxis
    positions: Floats | NDArray[np.intp]
    fields: Document

    def evaluate(self, coefficients: Floats) -> Floats:
        """Replaces the last dimension of `coefficients` with the values at `positions`."""
        axis, positions = self.axis, self.positions
        if isinstance(axis, PowerAxis):
            return np.asarray(coefficients @ axis.expand(positions.astype(float)).T)
        if axis.knots is None:
            return coefficients[..., positions.astype(np.intp)]
        weights = [np.interp(positions, axis.knots, unit) for unit in np.eye(axis.width)]
        return np.asarray(coefficients @ np.array(weights))

    def describe(self, letter: str) -> Document:
        return {letter + suffix: value for suffix, value in self.fields.items()}


@np.errstate(all="ignore")
def build_effect(
    model: Model, plot_data: Document, names: Sequence[str], range_: Range, point_count: int
) -> Document:
    """The first panel's fields are at the top level, and the other panels are in `parts`."""
    entries = {each["name"]: each for each in model.inputs}
    names = list(names) or [max(entries, key=lambda name: model.importance.get(name, 0.0))]
    for name in names:
        if name not in entries:
            raise InvalidInput(
                "unknown_input",
                f"The model has no input {format_value(name)}. It has {format_list([*entries])}.",
            )
    if not (effects := list_effects(model, plot_data, names)):
        pairs = [":".join(pair) for pair in list_pairs(model)]
        raise InvalidInput(
            "no_interaction",
            f"The model has no term in both {format_value(names[0])} and {format_value(names[1])}."
            + (f" Its pairs are {format_list(pairs)}." if pairs else ""),
        )
    numeric = [entries[name] for name in dict.fromkeys(names) if "levels" not in entries[name]]
    bounds = {
        entry["name"]: pair
        for entry, pair in zip(numeric, compute_bounds(numeric, range_, 0.0), strict=True)
    }
    if len(names) == 2:
        surface_count = len(effects) * len(model.coefficients)
        point_count = min(point_count, math.isqrt(_MAX_SURFACE_POINTS // surface_count))
    panels = []
    for effect in effects:
        grids = [
            _build_grid(axis, entries[axis.input_name], bounds, point_count, len(names) == 1)
            for axis in effect.axes
        ]
        if len(grids) == 1:
            panels.append(_build_curve(model, plot_data, effect, grids[0], entries[names[0]]))
        else:
            panels += _build_surfaces(model, effect, *grids)
    return {"inputs": names, **panels[0], "parts": panels[1:]}


def _build_grid(
    axis: Axis | PowerAxis,
    entry: Document,
    bounds: dict[str, Floats],
    point_count: int,
    include_knots: bool,
) -> _Grid:
    """A category is limited to its `point_count` most frequent levels."""
    name, part = axis.input_name, axis.part
    fields: Document = {"_label": f"{name}: {_PART_LABELS[part]}" if part else name, "_part": part}
    if levels := _PART_LEVELS.get(part) if part else entry.get("levels"):
        indexes = np.arange(len(levels))
        if not part:
            indexes = np.sort(np.argsort(np.negative(entry["shares"]), stable=True)[:point_count])
            fields["_shares"] = np.take(entry["shares"], indexes).tolist()
        fields |= {"_type": "category", "_level_count": len(levels)}
        return _Grid(axis, indexes, fields | {"": [levels[i] for i in indexes]})
    low, high = (0, CYCLE_LENGTHS[part]) if part else bounds[name]
    values = np.linspace(low, high, point_count)
    if include_knots and isinstance(axis, Axis) and axis.knots is not None:
        # The knots of a skewed input can be closer together than the grid points.
        values = np.union1d(values, axis.knots[(low < axis.knots) & (axis.knots < high)])
    fields |= {"_type": "number" if part else entry["type"], "": values.tolist()}
    return _Grid(axis, values, fields)


def _build_curve(
    model: Model, plot_data: Document, effect: Effect, grid: _Grid, entry: Document
) -> Document:
    """For three or more classes, each item of `y`, `lower` and `upper` is a list by class."""
    values = grid.evaluate(effect.coefficients)
    series = {"y": values}
    if effect.errors is not None:
        # Between two knots, the interpolated standard error is an upper bound.
        errors = grid.evaluate(effect.errors)
        errors = np.linalg.norm(errors, axis=1) if errors.ndim == 3 else errors
        series["lower"] = values - _BAND_QUANTILE * errors
        series["upper"] = values + _BAND_QUANTILE * errors
    panel = grid.describe("x") | {"y_label": _format_effect_label(model)}
    for key, each in series.items():
        panel[key] = convert_to_nullable_list(each[0] if len(each) == 1 else each.T)
    part = grid.axis.part
    if counts := plot_data.get("histograms", {}).get(part or "value", {}).get(entry["name"]):
        shares = (np.array(counts) / max(1, sum(counts))).tolist()
        if panel["x_type"] == "category":
            panel["x_shares"] = shares
        else:
            low, high = (0, CYCLE_LENGTHS[part]) if part else (entry["min"], entry["max"])
            edges = np.linspace(low, high, len(counts) + 1)
            panel["histogram"] = {"edges": edges.tolist(), "shares": shares}
    return panel


def _build_surfaces(model: Model, effect: Effect, x: _Grid, y: _Grid) -> list[Document]:
    """`z[row of y][column of x]`. Three or more classes have a surface each."""
    surfaces = x.evaluate(y.evaluate(effect.coefficients).swapaxes(1, 2))
    fields = x.describe("x") | y.describe("y") | {"z_label": _format_effect_label(model)}
    labels: Sequence[object] = model.classes if len(surfaces) > 1 else [None]
    return [
        fields | {"class": label, "z": convert_to_nullable_list(z)}
        for label, z in zip(labels, surfaces, strict=True)
    ]


def _format_effect_label(model: Model) -> str:
    if len(model.classes) > 2:
        return "effect on the class score"
    if model.classes:
        return f"effect on log odds of {model.positive}"
    return f"effect on {'log ' * model.family.has_log_link}{model.target}"
