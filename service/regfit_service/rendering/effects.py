"""The plot `effect`: a panel for each curve, set of levels or surface."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Patch

from regfit_core.basis.terms import Floats
from regfit_core.model.model import Document
from regfit_service.rendering import style
from regfit_service.rendering.axes import Legend, pad_range, set_ticks, to_floats
from regfit_service.rendering.labels import sanitize_label
from regfit_service.rendering.layout import FigureLayout

# In inches.
_LEFT, _RIGHT, _BOTTOM, _GAP, _COLORBAR, _ROTATED_LABELS = 1.0, 0.3, 0.65, 0.3, 1.05, 0.7
_FULL_HEIGHT, _PART_HEIGHT = 3.35, 1.9
_MAX_LEVELS = 30
_MAX_SURFACES = 12
# Above this class count, overlapping bands would hide the curves.
_MAX_BANDS = 7
# The height of the tallest bar of the data's distribution, as a fraction of the panel's.
_DATA_HEIGHT = 0.14
_DIVERGING = LinearSegmentedColormap.from_list("effect", [style.BLUE, "white", style.VERMILION])


def format_title(plot: Document) -> str:
    names = " × ".join(sanitize_label(name, 40 // len(plot["inputs"])) for name in plot["inputs"])
    return f"Interaction of {names}" if "z" in plot else f"Effect of {names}"


def format_reference(plot: Document) -> str:
    """States what an effect of 0 means."""
    if "z" not in plot:
        is_spline = plot["basis"] == "spline"
        return "0 is the average effect" if is_spline else "relative to the center of every input"
    count = 1 + len(plot["parts"])
    suffix = f"; {_MAX_SURFACES} of {count} surfaces" if count > _MAX_SURFACES else ""
    return f"added to each input's own effect{suffix}"


def draw_effect(plot: Document, width: float, dpi: float) -> tuple[FigureLayout, Legend]:
    panels = [_limit_levels(each) for each in [plot, *plot["parts"]][:_MAX_SURFACES]]
    if "z" in plot:
        return _draw_surfaces(panels, width, dpi), []
    box_width = width - _LEFT - _RIGHT
    parts = panels[1:]
    height = _FULL_HEIGHT if not parts else 0.75 * _FULL_HEIGHT
    top = height + _BOTTOM + _ROTATED_LABELS * _needs_rotation(panels[0], box_width)
    layout = FigureLayout(width, top + math.ceil(len(parts) / 2) * (_PART_HEIGHT + _BOTTOM), dpi)
    all_axes = [layout.add_axes(_LEFT, 0, box_width, height)]
    part_width = (box_width - _GAP) / 2
    for index in range(len(parts)):
        row, column = divmod(index, 2)
        position = _LEFT + column * (part_width + _GAP), top + row * (_PART_HEIGHT + _BOTTOM)
        all_axes.append(layout.add_axes(*position, part_width, _PART_HEIGHT))
        all_axes[-1].tick_params(labelleft=not column)

    # One scale for all panels, so that their sizes can be compared.
    series = [each[key] for each in panels for key in ("y", "lower", "upper") if key in each]
    values = np.nan_to_num(np.concatenate([to_floats(each).ravel() for each in series]))
    low, high = pad_range(values.min(initial=0), values.max(initial=0))
    legends = []
    for axes, panel in zip(all_axes, panels, strict=True):
        legends.append(_draw_curves(axes, panel, plot["classes"]))
        axes.set_ylim(low - 1.1 * _DATA_HEIGHT * (high - low), high)
        _set_axes(axes, panel, box_width if axes is all_axes[0] else part_width)
    all_axes[0].set_ylabel(sanitize_label(plot["y_label"], 32))
    return layout, legends[0]


def _draw_curves(axes: Axes, panel: Document, classes: list[object] | None) -> Legend:
    x, is_category = _get_positions(panel, "x"), panel["x_type"] == "category"
    y, *band = (
        to_floats(panel[key]).reshape(len(x), -1).T
        for key in ("y", "lower", "upper")
        if key in panel
    )
    band = band if len(y) <= _MAX_BANDS else []
    axes.axhline(0, color=style.MUTED, linewidth=0.8)
    legend: Legend = []
    for index, values in enumerate(y):
        color, limits = style.get_color(index), [each[index] for each in band]
        if is_category:
            shifted = x + 0.6 * ((index + 0.5) / len(y) - 0.5)
            (line,) = axes.plot(shifted, values, style.get_marker(index), color=color, markersize=5)
            if limits:
                axes.vlines(shifted, limits[0], limits[1], color=color, linewidth=1.4)
        else:
            (line,) = axes.plot(x, values, **style.get_line_style(index))
            if limits:
                axes.fill_between(x, limits[0], limits[1], color=color, alpha=0.18, linewidth=0)
        label = sanitize_label(classes[index], 22) if classes and len(y) > 1 else "effect"
        legend.append((line, label))
    if band and is_category:
        legend.append((axes.plot([], [], "|", color=style.TEXT)[0], "95% interval"))
    elif band:
        legend.append((Patch(color=style.BLUE, alpha=0.18, linewidth=0), "95% interval"))
    axes.set_xlim((-0.5, len(x) - 0.5) if is_category else (x[0], x[-1]))

    if histogram := panel.get("histogram"):
        edges, shares = to_floats(histogram["edges"]), to_floats(histogram["shares"])
        centers, widths = edges[:-1] + np.diff(edges) / 2, 0.92 * np.diff(edges)
    elif "x_shares" in panel:
        centers, widths, shares = x, np.full(len(x), 0.6), to_floats(panel["x_shares"])
    else:
        return legend
    heights = _DATA_HEIGHT * shares / (shares.max() or 1)
    transform = axes.get_xaxis_transform()
    axes.bar(centers, heights, widths, color=style.BORDER, linewidth=0, transform=transform)
    return [*legend, (Patch(color=style.BORDER), "training rows")]


def _draw_surfaces(panels: list[Document], width: float, dpi: float) -> FigureLayout:
    columns = min(2, len(panels))
    left = _LEFT + 0.4 * any(each["y_type"] == "category" for each in panels)
    cell_width = (width - _RIGHT - _COLORBAR) / columns
    box_width, height = cell_width - left, _FULL_HEIGHT if columns == 1 else _PART_HEIGHT
    caption = 0.25 * (panels[0]["class"] is not None)
    is_rotated = any(_needs_rotation(each, box_width) for each in panels)
    cell_height = caption + height + _BOTTOM + _ROTATED_LABELS * is_rotated
    layout = FigureLayout(width, math.ceil(len(panels) / columns) * cell_height, dpi)
    surfaces = [to_floats(each["z"]) for each in panels]
    limit = max(np.abs(np.nan_to_num(z)).max() for z in surfaces) or 1.0
    norm = Normalize(-limit, limit)
    for index, (panel, z) in enumerate(zip(panels, surfaces, strict=True)):
        row, column = divmod(index, columns)
        position = left + column * cell_width, row * cell_height + caption
        axes = layout.add_axes(*position, box_width, height)
        axes.grid(False)
        x, y = _get_positions(panel, "x"), _get_positions(panel, "y")
        mesh = axes.pcolormesh(
            _get_edges(x), _get_edges(y), z, cmap=_DIVERGING, norm=norm, rasterized=True
        )
        _set_axes(axes, panel, box_width)
        axes.set_ylabel(sanitize_label(panel["y_label"], int(12 * height)))
        if panel["class"] is not None:
            axes.set_title(sanitize_label(panel["class"], 20), loc="left", fontsize=10)
    bar = layout.add_axes(columns * cell_width + 0.15, caption, 0.15, height)
    layout.figure.colorbar(mesh, bar, label=sanitize_label(panels[0]["z_label"], 32))
    return layout


def _limit_levels(panel: Document) -> Document:
    """Keeps the _MAX_LEVELS most frequent levels of each axis, and says so in its label."""
    panel = dict(panel)
    for letter in "xy":
        if (count := panel.get(f"{letter}_level_count", 0)) <= min(_MAX_LEVELS, len(panel[letter])):
            continue
        shares = to_floats(panel[f"{letter}_shares"])
        kept = np.sort(np.argsort(-shares, stable=True)[:_MAX_LEVELS])
        keys = [letter, f"{letter}_shares"]
        if "z" in panel:
            panel["z"] = to_floats(panel["z"]).take(kept, axis=int(letter == "x"))
        else:
            keys += [key for key in ("y", "lower", "upper") if key in panel]
        panel |= {key: [panel[key][i] for i in kept] for key in keys}
        name = sanitize_label(panel[f"{letter}_label"], 16)
        panel[f"{letter}_label"] = f"{name}: {len(kept)} most frequent of {count:,}"
    return panel


def _get_positions(panel: Document, letter: str) -> Floats:
    is_category = panel[f"{letter}_type"] == "category"
    return to_floats(range(len(panel[letter])) if is_category else panel[letter])


def _get_edges(centers: Floats) -> Floats:
    half_step = (centers[1] - centers[0]) / 2 if len(centers) > 1 else 0.5
    return np.append(centers - half_step, centers[-1] + half_step)


def _needs_rotation(panel: Document, width: float) -> bool:
    if panel["x_type"] != "category":
        return False
    length = max(len(sanitize_label(level, 14)) for level in panel["x"])
    return 0.08 * (length + 1) * len(panel["x"]) > width


def _set_axes(axes: Axes, panel: Document, width: float) -> None:
    def set_levels(axis: Axis, levels: list[object], length: int) -> None:
        axis.set_ticks(range(len(levels)), [sanitize_label(level, length) for level in levels])
        axis.grid(False)

    set_ticks(axes, panel, 7 if width > 4 else 4)
    if panel["x_type"] == "category":
        set_levels(axes.xaxis, panel["x"], 14)
        if _needs_rotation(panel, width):
            axes.tick_params("x", labelrotation=60, labelrotation_mode="xtick")
    if panel.get("y_type") == "category":
        set_levels(axes.yaxis, panel["y"], 12)
    axes.set_xlabel(sanitize_label(panel["x_label"], int(13 * width)))
