"""A figure laid out in inches: a heading, a body and a legend.

matplotlib's automatic layouts draw everything twice to measure it.
"""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from regfit_service.rendering import style
from regfit_service.rendering.axes import Legend

_HEADING = 0.85
_MARGIN = 0.2
_LEGEND_ROW = 0.23
_LEGEND_KEY = 0.55
_CHARACTER_WIDTH = 0.08
_MAX_LEGEND_ROWS = 4


class FigureLayout:
    def __init__(self, width: float, body_height: float, dpi: float) -> None:
        self.figure = Figure((width, _HEADING + body_height), dpi)
        self._width, self._body_height = width, body_height
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}

    def add_axes(self, left: float, top: float, width: float, height: float) -> Axes:
        """`top` is measured down from the top of the body."""
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._boxes[axes] = left, _HEADING + top + height, width, height
        return axes

    def finish(self, title: str, subtitle: str, legend: Legend) -> Figure:
        """The figure grows by what the legend needs, so that it never covers the data."""
        max_length = max((len(label) for _, label in legend), default=0)
        entry_width = _LEGEND_KEY + max_length * _CHARACTER_WIDTH
        columns = max(1, int((self._width - 2 * _MARGIN) / entry_width))
        if len(legend) > (capacity := columns * _MAX_LEGEND_ROWS):
            overflow = Line2D([], [], linestyle="none"), f"{len(legend) - capacity + 1} more"
            legend = [*legend[: capacity - 1], overflow]
        rows = math.ceil(len(legend) / columns)
        width, height = self._width, _HEADING + self._body_height + rows * _LEGEND_ROW + _MARGIN

        figure = self.figure
        figure.set_size_inches(width, height)
        for axes, (left, bottom, box_width, box_height) in self._boxes.items():
            axes.set_position(
                (left / width, 1 - bottom / height, box_width / width, box_height / height)
            )
        figure.text(_MARGIN / width, 1 - 0.34 / height, title, fontsize=12.5, fontweight="bold")
        figure.text(_MARGIN / width, 1 - 0.58 / height, subtitle, fontsize=9.5, color=style.MUTED)
        if legend:
            handles, labels = zip(*legend, strict=True)
            columns = math.ceil(len(legend) / rows)
            box = figure.legend(handles, labels, loc="lower center", ncols=columns, borderpad=0.7)
            # Legend markers keep their full size and opacity, whatever the point count.
            for key in box.get_lines():
                key.set(markersize=6, alpha=1)
        return figure
