"""Shared by the plots: scatter points, limits, scales and ticks."""

from datetime import date
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from regfit_core.basis.terms import Floats
from regfit_core.model.model import Document
from regfit_service.rendering import style
from regfit_service.rendering.labels import format_number

Legend = list[tuple[Artist, str]]

# matplotlib's arithmetic on limits overflows near the largest float.
_MAX_MAGNITUDE = 1e300
# Above this count, points are rasterized instead of written as SVG elements.
_MAX_VECTOR_POINTS = 600
# Days since 1970, with room for the ticks that a locator puts beyond the limits.
_FIRST_DAY, _LAST_DAY = ((date(year, 1, 1) - date(1970, 1, 1)).days for year in (1000, 5000))


def to_floats(values: Any) -> Floats:
    """Converts None to NaN, and clips to ±_MAX_MAGNITUDE."""
    clipped: Floats = np.clip(np.array(values, float), -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
    return clipped


def get_point_style(count: int) -> Document:
    """Marker size and opacity decrease with `count`."""
    size, alpha = (7, 1) if count <= 40 else (5.5, 0.9) if count <= 250 else (3.6, 0.65)
    return {
        "linestyle": "none",
        "markersize": size,
        "alpha": alpha,
        "markeredgecolor": "white",
        "markeredgewidth": 0.5 if count <= 250 else 0,
        "rasterized": count > _MAX_VECTOR_POINTS,
        "zorder": 2,
    }


def draw_points(axes: Axes, x: Floats, y: Floats, total_count: int, index: int = 0) -> Artist:
    """Draws the points of class `index`. The plot has `total_count` points."""
    color, marker = style.get_color(index), style.get_marker(index)
    return axes.plot(x, y, color=color, marker=marker, **get_point_style(total_count))[0]


def pad_range(low: float, high: float) -> tuple[float, float]:
    width = high - low if high - low > 1e-12 * abs(high) else abs(high) or 1.0
    return low - 0.06 * width, high + 0.06 * width


def choose_y_scale(axes: Axes, values: Floats) -> None:
    finite = values[~np.isnan(values)]
    if len(finite) > 2 and 1e-100 < 20 * finite.min() < finite.max() < 1e100:
        axes.set_yscale("log")
        if finite.max() < 200 * finite.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=9))
        # The default labels are formulas, which are switched off.
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
        axes.yaxis.set_minor_locator(NullLocator())


def set_ticks(axes: Axes, plot: Document, max_count: int) -> None:
    """For axes that show an input, which may be a date."""
    _set_ticks(axes.xaxis, plot.get("x_type"), max_count)
    _set_ticks(axes.yaxis, plot.get("y_type"), max_count)


def _set_ticks(axis: Axis, column_type: str | None, max_count: int) -> None:
    low, high = axis.get_view_interval()
    if column_type == "date" and _FIRST_DAY < low < high - 1e-4 < _LAST_DAY:
        locator = AutoDateLocator(minticks=2, maxticks=max_count + 1)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axis.set_major_locator(MaxNLocator(max_count, steps=[1, 2, 2.5, 5, 10]))
