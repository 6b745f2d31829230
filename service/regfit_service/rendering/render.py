"""Renders plot data as PNG or SVG. Importing this module loads matplotlib, which is slow."""

import io
import threading
import warnings
from collections.abc import Callable

import matplotlib.style
from matplotlib.figure import Figure

from regfit_core.model.model import Document
from regfit_service.rendering import ImageFormat
from regfit_service.rendering.comparison import build_comparison_figure
from regfit_service.rendering.figures import build_figure
from regfit_service.rendering.style import get_rc_params

# No date and no version, so that the same plot gives the same bytes.
_SAVE_OPTIONS: dict[ImageFormat, Document] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 2}},
    "svg": {"metadata": dict.fromkeys(("Creator", "Date", "Format", "Type"))},
}

# matplotlib's settings and font objects belong to the whole process.
_render_lock = threading.Lock()


def render_plot(plot: Document, format: ImageFormat) -> bytes:
    """`plot` comes from regfit_core.plots.catalog."""
    return _render(lambda: build_figure(plot), format)


def render_comparison(panels: list[Document], format: ImageFormat) -> bytes:
    """Each panel is a job's candidate, with `best`, and its `plot` or None if it has no model."""
    return _render(lambda: build_comparison_figure(panels), format)


def _render(build: Callable[[], Figure], format: ImageFormat) -> bytes:
    image = io.BytesIO()
    style = matplotlib.style.context(get_rc_params(), after_reset=True)
    with _render_lock, style, warnings.catch_warnings():
        # A character that no installed font has is a box in a PNG, and still itself in an SVG.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        build().savefig(image, format=format, **_SAVE_OPTIONS[format])
    return image.getvalue()
