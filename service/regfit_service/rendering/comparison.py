"""A job's candidates side by side, on the same axes."""

import math
import textwrap
from collections import Counter

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regfit_core.model.description import format_basis
from regfit_core.model.model import Document
from regfit_service.rendering import style
from regfit_service.rendering.axes import Legend, set_ticks
from regfit_service.rendering.figures import DRAW_FUNCTIONS, TITLES
from regfit_service.rendering.labels import format_number, format_statistics, sanitize_label
from regfit_service.rendering.layout import FigureLayout

# In inches: a panel's axes, the gaps between panels, and the margins.
_PANEL_WIDTH, _PANEL_HEIGHT, _GAP, _CAPTION, _LEFT, _BOTTOM = 3.1, 2.6, 0.25, 0.55, 1.0, 0.3
_MIN_WIDTH = 7.2
_MAX_GRID_SIDE = 8
_DPI, _MAX_WIDTH_PIXELS = 120, 2600
# The limit on the points of all panels together.
_MAX_TOTAL_POINTS = 12_000
_SUBTITLE = "Too little λ overfits, too much underfits. Lower cross-validated (CV) loss is better."


def build_comparison_figure(panels: list[Document]) -> Figure:
    # A candidate without a model may not name its basis.
    described = [panel["plot"] for panel in panels if panel["plot"]] or panels
    bases = set(map(format_basis, described))
    degrees = {panel["degree"] for panel in panels}
    has_several_bases = len(bases) > 1 or len(degrees) > 1
    columns = _count_columns(len(panels), len(degrees))
    cell_width, cell_height = _PANEL_WIDTH + _GAP, _CAPTION + _PANEL_HEIGHT + _GAP
    width = max(_MIN_WIDTH, _LEFT + columns * cell_width)
    height = math.ceil(len(panels) / columns) * cell_height + _BOTTOM
    layout = FigureLayout(width, height, min(_DPI, _MAX_WIDTH_PIXELS / width))

    drawn: dict[int, Axes] = {}
    legend: Legend = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left, top = _LEFT + column * cell_width, row * cell_height + _CAPTION
        axes = layout.add_axes(left, top, _PANEL_WIDTH, _PANEL_HEIGHT)
        _draw_caption(axes, panel, with_basis=has_several_bases)
        if plot := panel["plot"]:
            subsample = _subsample_points(plot, _MAX_TOTAL_POINTS // len(panels))
            legend = DRAW_FUNCTIONS[plot["plot"]](axes, subsample)
            drawn[index] = axes
        else:
            _draw_error(axes, panel)

    subject = "Candidates"
    if drawn:
        plot = panels[min(drawn)]["plot"]
        subject = TITLES[plot["plot"]]
        _share_axes(drawn, plot, columns)
    if has_several_bases:
        title = f"{subject} by {'degree' if len(degrees) > 1 else 'basis'} and λ"
    else:
        title = f"{subject} by λ, {'spline' if 'spline' in bases else f'at {min(bases)}'}"
    return layout.finish(title, _SUBTITLE, legend)


def _count_columns(count: int, degrees: int) -> int:
    """A row for each degree where that makes a grid, and otherwise close to a square."""
    if 1 < degrees <= _MAX_GRID_SIDE and 1 < count // degrees <= _MAX_GRID_SIDE:
        return count // degrees
    return count if count <= 3 else math.ceil(math.sqrt(count))


def _draw_caption(axes: Axes, panel: Document, with_basis: bool) -> None:
    fit = panel["plot"] or panel
    settings = [format_basis(fit)] if with_basis else []
    if fit["lambda"] is not None:
        settings.append(f"λ = {format_number(fit['lambda'])}")
    if fit.get("l1_ratio"):
        settings.append(f"L1 {fit['l1_ratio']:g}")
    details = format_statistics(panel, "CV loss")
    if panel["plot"] and panel["cv_loss"] is None:
        details.append("no CV loss")
    color = style.BLUE if panel["best"] else style.TEXT
    title = ", ".join(settings) + ("  ★ best" if panel["best"] else "")
    axes.set_title(title, loc="left", pad=23, fontsize=11, fontweight="bold", color=color)
    axes.text(0, 1.04, "  ·  ".join(details), transform=axes.transAxes, size=9.5, color=style.MUTED)
    if panel["best"]:
        for spine in axes.spines.values():
            spine.set(visible=True, color=color, linewidth=1.5)


def _draw_error(axes: Axes, panel: Document) -> None:
    reason = panel["error"]["message"] if panel["error"] else "This model has been deleted."
    lines = textwrap.fill(sanitize_label(reason, 280), 30)
    axes.text(0, 1, lines, va="top", linespacing=1.5, size=9.5, color=style.MUTED)
    axes.set_axis_off()


def _subsample_points(plot: Document, max_count: int) -> Document:
    """Keeps every nth point of each class, so that a rare class remains visible."""
    stride = math.ceil(len(plot.get("points", ())) / max_count)
    if stride <= 1:
        return plot
    seen: Counter[object] = Counter()
    kept = []
    for point in plot["points"]:
        label = point[-1] if plot["classes"] else None
        if seen[label] % stride == 0:
            kept.append(point)
        seen[label] += 1
    return plot | {"points": kept}


def _share_axes(drawn: dict[int, Axes], plot: Document, columns: int) -> None:
    """Sets equal limits, because matplotlib's axis sharing is quadratic in the panel count."""
    lefts, rights, bottoms, tops = zip(*(axes.axis() for axes in drawn.values()), strict=True)
    for index, axes in drawn.items():
        axes.axis((min(lefts), max(rights), min(bottoms), max(tops)))
        set_ticks(axes, plot, 5)
        if index + columns in drawn:
            axes.tick_params(labelbottom=False)
        elif index + columns > max(drawn):
            axes.set_xlabel(sanitize_label(plot["x_label"], 34))
        if index % columns and index - 1 in drawn:
            axes.tick_params(labelleft=False)
            axes.yaxis.offsetText.set_visible(False)
        else:
            axes.set_ylabel(sanitize_label(plot["y_label"], 32))
