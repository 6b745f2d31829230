"""One plot of one model."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regfit_core.model.description import format_basis
from regfit_core.model.model import Document
from regfit_service.rendering import diagnostics, effects, model_plots
from regfit_service.rendering.axes import Legend, set_ticks
from regfit_service.rendering.labels import format_number, format_statistics, sanitize_label
from regfit_service.rendering.layout import FigureLayout

TITLES = {
    "curve": "Fitted curve",
    "boundary": "Decision boundary",
    "surface": "Fitted surface",
    "residuals": "Residuals",
    "roc": "ROC curve",
    "path": "Regularization path",
    "calibration": "Calibration by decile",
    "lift": "Cumulative lift",
    "coefficients": "Coefficient path",
    "cost": "Cost by iteration",
}
# The plots that need one pair of axes and nothing beside it.
DRAW_FUNCTIONS: dict[str, Callable[[Axes, Document], Legend]] = {
    "curve": model_plots.draw_curve,
    "boundary": model_plots.draw_boundary,
    "residuals": diagnostics.draw_residuals,
    "roc": diagnostics.draw_roc,
    "calibration": diagnostics.draw_calibration,
    "lift": diagnostics.draw_lift,
    "coefficients": diagnostics.draw_coefficients,
    "cost": diagnostics.draw_cost,
}

# In inches. The margins hold tick labels and an axis label.
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _BOTTOM = 7.2, 3.4, 1.0, 0.3, 0.6
_COLORBAR = 1.05
_DPI = 130


def build_figure(plot: Document) -> Figure:
    name, box_width = plot["plot"], _WIDTH - _LEFT - _RIGHT
    if name == "effect":
        layout, legend = effects.draw_effect(plot, _WIDTH, _DPI)
        return layout.finish(effects.format_title(plot), _format_subtitle(plot), legend)
    layout = FigureLayout(_WIDTH, _HEIGHT + _BOTTOM, _DPI)
    if name == "path":
        upper = layout.add_axes(_LEFT + 0.2, 0, box_width - 0.2, 0.58 * _HEIGHT)
        lower = layout.add_axes(_LEFT + 0.2, 0.65 * _HEIGHT, box_width - 0.2, 0.35 * _HEIGHT)
        legend = diagnostics.draw_path(upper, lower, plot)
    else:
        if name == "surface":
            axes = layout.add_axes(_LEFT, 0, box_width - _COLORBAR, _HEIGHT)
            legend, contours = model_plots.draw_surface(axes, plot)
            bar = layout.add_axes(_LEFT + box_width - _COLORBAR + 0.15, 0, 0.15, _HEIGHT)
            layout.figure.colorbar(contours, bar, label=sanitize_label(plot["z_label"]))
        else:
            axes = layout.add_axes(_LEFT, 0, box_width, _HEIGHT)
            legend = DRAW_FUNCTIONS[name](axes, plot)
        if name not in ("cost", "coefficients"):
            set_ticks(axes, plot, 7)
        axes.set(xlabel=sanitize_label(plot["x_label"]), ylabel=sanitize_label(plot["y_label"], 40))

    suffix = "" if plot["lambda"] is None else f", λ = {format_number(plot['lambda'])}"
    return layout.finish(TITLES[name] + suffix, _format_subtitle(plot), legend)


def _format_subtitle(plot: Document) -> str:
    details = [format_basis(plot)]
    if plot.get("l1_ratio"):
        details.append(f"L1 ratio {plot['l1_ratio']:g}")
    if "offset" in plot:
        details.append(f"at {sanitize_label(plot['offset'], 16)} = 0")
    if "rows" in plot:
        count, total = plot["row_count"], plot["total_row_count"]
        sample = f"a sample of {count:,} of " if count < total else ""
        details.append(f"{sample}{total:,} {plot['rows'].replace('_', '-')} rows")
    elif plot["plot"] == "effect":
        details.append(effects.format_reference(plot))
    else:
        details += format_statistics(plot, "cross-validated loss")
    if plot.get("auc") is not None:
        details.append(f"training AUC {plot['auc']:.3f}")
    return "  ·  ".join(details)
