"""The plots that show a model over its inputs, with the training rows."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from regfit_core.basis.terms import Floats
from regfit_core.model.model import Document
from regfit_service.rendering import style
from regfit_service.rendering.axes import Legend, draw_points, get_point_style, pad_range, to_floats
from regfit_service.rendering.labels import sanitize_label

# How far a curve may extend the y limits on each side, as a fraction of the data's range.
_CURVE_MARGIN = 0.4
_REGION_ALPHA = 0.11
# Fixed levels make models comparable. Beyond ±8 the probability is within 0.001 of 0 or 1.
_LOG_ODDS_LEVELS = (-8, -4, -2, -1, 0, 1, 2, 4, 8)


def draw_curve(axes: Axes, plot: Document) -> Legend:
    x, y = to_floats(plot["x"]), to_floats(plot["y"])
    axes.set_xlim(x[0], x[-1])
    if plot["classes"]:
        return _draw_probability_curves(axes, plot, x, y)
    points = to_floats(plot["points"]).reshape(-1, 2)
    low, high = _compute_y_limits(points[:, 1], y[~np.isnan(y)])
    axes.set_ylim(low, high)
    # Far outside the view, coordinates overflow the renderer.
    overshoot = 1000 * (high - low)
    y = y.clip(low - overshoot, high + overshoot)
    (line,) = axes.plot(x, y, color=style.VERMILION, zorder=3)
    if not len(points):
        return [(line, "fit")]
    return [
        (draw_points(axes, points[:, 0], points[:, 1], len(points)), "training rows"),
        (line, "fit"),
    ]


def draw_boundary(axes: Axes, plot: Document) -> Legend:
    left, right, bottom, top = _set_grid_limits(axes, plot)
    colors = to_rgba_array([style.get_color(i) for i in range(len(plot["classes"]))], _REGION_ALPHA)
    axes.imshow(
        (colors * 255).astype(np.uint8)[np.array(plot["regions"])],
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    lines = LineCollection(plot["lines"], colors=style.TEXT, linewidths=1.6, zorder=3)
    axes.add_collection(lines, autolim=False)
    return [(lines, "boundary"), *_draw_class_points(axes, plot)]


def draw_surface(axes: Axes, plot: Document) -> tuple[Legend, ScalarMappable]:
    """Returns the legend, and the mappable for the colorbar."""
    _set_grid_limits(axes, plot)
    x, y, z = plot["x"], plot["y"], np.ma.masked_invalid(to_floats(plot["z"]))
    classes = plot["classes"] or []
    if not classes:
        return _draw_target_surface(axes, plot, z)
    if len(classes) > 2:
        levels = np.arange(10 // len(classes), 11) / 10
        greys = LinearSegmentedColormap.from_list("confidence", ["#8d97a5", "#fafbfc"])
        contours = axes.contourf(x, y, z, levels, cmap=greys)
        return _draw_class_points(axes, plot), contours
    end_colors = [style.get_color(0), "white", style.get_color(1)]
    colors = LinearSegmentedColormap.from_list(
        "odds", end_colors[:: 1 if _get_positive_index(plot) else -1]
    )
    shades = 0.5 + 0.5 * colors(np.linspace(0, 1, len(_LOG_ODDS_LEVELS) + 1))
    contours = axes.contourf(x, y, z, _LOG_ODDS_LEVELS, colors=shades, extend="both")
    if z.count() and z.min() < 0 < z.max():
        axes.contour(x, y, z, [0], colors=style.TEXT, linewidths=1.6, zorder=3)
    boundary_key = Line2D([], [], color=style.TEXT, linewidth=1.6)
    return [(boundary_key, "boundary"), *_draw_class_points(axes, plot)], contours


def _draw_target_surface(axes: Axes, plot: Document, z: Floats) -> tuple[Legend, ScalarMappable]:
    points = to_floats(plot["points"]).reshape(-1, 3)
    # The colormap spans the data's range, because a polynomial diverges in the corners.
    z_values = points[:, 2] if len(points) else np.ma.compressed(z)
    span = pad_range(z_values.min(), z_values.max()) if len(z_values) else (0.0, 1.0)
    levels = MaxNLocator(12).tick_values(*span)
    contours = axes.contourf(plot["x"], plot["y"], z, levels, cmap="viridis", extend="both")
    legend: Legend = [(Patch(color=contours.cmap(0.5)), "fit")]
    if len(points):
        properties = get_point_style(len(points))
        rows = axes.scatter(
            points[:, 0],
            points[:, 1],
            c=points[:, 2],
            s=properties["markersize"] ** 2,
            cmap=contours.cmap,
            vmin=levels[0],
            vmax=levels[-1],
            edgecolors="white",
            linewidths=0.5,
            rasterized=properties["rasterized"],
        )
        legend.append((rows, "rows, by actual value"))
    return legend, contours


def _compute_y_limits(data: Floats, fitted: Floats) -> tuple[float, float]:
    """The limits include all of `data`, and `fitted` up to _CURVE_MARGIN beyond it."""
    values = np.concatenate([data, fitted])
    if not len(values):
        return 0.0, 1.0
    low, high = values.min(), values.max()
    if len(data) and (margin := _CURVE_MARGIN * np.ptp(data)):
        low, high = max(low, data.min() - margin), min(high, data.max() + margin)
    return pad_range(low, high)


def _draw_probability_curves(axes: Axes, plot: Document, x: Floats, y: Floats) -> Legend:
    count, classes = len(plot["points"]), plot["classes"]
    legend: Legend = []
    if y.ndim == 1:
        legend.append((axes.plot(x, y, color=style.TEXT, zorder=3)[0], "fit"))
        for index, rows in _group_by_class(plot):
            height = np.full(len(rows), float(index == _get_positive_index(plot)))
            legend.append(
                (draw_points(axes, rows[:, 0], height, count, index), _format_class(plot, index))
            )
        axes.set_ylim(-0.06, 1.06)
        return legend
    for index in range(len(classes)):
        properties = style.get_line_style(index)
        axes.plot(x, y[:, index], **properties)
        key = Line2D([], [], marker=style.get_marker(index), **properties)
        legend.append((key, _format_class(plot, index)))
    # Each class's points are drawn at their own offset below the curves.
    for index, rows in _group_by_class(plot):
        offsets = np.full(len(rows), -0.05 - 0.12 * index / len(classes))
        draw_points(axes, rows[:, 0], offsets, count, index)
    axes.set_ylim(-0.19 if count else -0.04, 1.04)
    return legend


def _draw_class_points(axes: Axes, plot: Document) -> Legend:
    """The legend entry of a class without points is a patch in its region's color."""
    count = len(plot["points"])
    drawn = {
        index: draw_points(axes, rows[:, 0], rows[:, 1], count, index)
        for index, rows in _group_by_class(plot)
    }
    return [
        (
            drawn.get(index) or Patch(color=style.get_color(index), alpha=0.3),
            _format_class(plot, index),
        )
        for index in range(len(plot["classes"]))
    ]


def _group_by_class(plot: Document) -> list[tuple[int, Floats]]:
    rows = defaultdict(list)
    for *inputs, label in plot["points"]:
        rows[label].append(inputs)
    return [(i, to_floats(rows[label])) for i, label in enumerate(plot["classes"]) if label in rows]


def _format_class(plot: Document, index: int) -> str:
    label = plot["classes"][index]
    if isinstance(label, str) and len(plot["classes"]) > 2:
        return sanitize_label(label, 22)
    return f"{sanitize_label(plot['target'], 12)} = {sanitize_label(label, 14)}"


def _get_positive_index(plot: Document) -> int:
    return int(plot["classes"].index(plot["positive"]))


def _set_grid_limits(axes: Axes, plot: Document) -> tuple[float, float, float, float]:
    limits = plot["x"][0], plot["x"][-1], plot["y"][0], plot["y"][-1]
    axes.axis(limits)
    axes.grid(False)
    return limits
