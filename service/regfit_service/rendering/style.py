"""Colors, markers and fonts."""

from functools import cache
from typing import Any

from matplotlib.font_manager import fontManager

TEXT = "#1c2430"
MUTED = "#5b6675"
BORDER = "#c9cfd8"
GRID = "#e9ecf0"

# The Okabe-Ito palette, which is distinguishable under the common kinds of color blindness.
BLUE, VERMILION, GREEN = "#0072b2", "#d55e00", "#009e73"
_COLORS = (BLUE, VERMILION, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#555555")
# Seven colors and eight markers give 56 distinct pairs.
_MARKERS = "o^sDvPX*"
_LINESTYLES = ("-", "--", "-.", ":")

_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")


def get_color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def get_marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def get_line_style(index: int) -> dict[str, Any]:
    return {"color": get_color(index), "linestyle": _LINESTYLES[index % len(_LINESTYLES)]}


@cache
def get_rc_params() -> dict[str, Any]:
    installed = set(fontManager.get_font_names())
    return {
        # Users' names are text: "$" starts no formula, and an SVG holds characters, not outlines.
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "regfit",
        "font.family": ["sans-serif", *(font for font in _CJK_FONTS if font in installed)],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
        "font.size": 10,
        "text.color": TEXT,
        "axes.labelcolor": TEXT,
        "axes.labelpad": 6,
        "axes.edgecolor": BORDER,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.formatter.limits": (-4, 7),
        "axes.formatter.offset_threshold": 5,
        # A fixed position avoids measuring every tick label.
        "axes.titley": 1.0,
        "grid.color": GRID,
        "legend.frameon": False,
        "legend.fontsize": 9.5,
        "legend.columnspacing": 1.6,
        "legend.handletextpad": 0.5,
        "lines.linewidth": 2,
        **{f"{axis}tick.major.size": 0 for axis in "xy"},
        **{f"{axis}tick.major.pad": 5 for axis in "xy"},
        **{f"{axis}tick.labelsize": 9 for axis in "xy"},
        **{f"{axis}tick.color": MUTED for axis in "xy"},
    }
