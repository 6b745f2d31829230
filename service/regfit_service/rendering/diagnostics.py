"""Diagnostic plots: residuals, ROC curve, calibration, lift, cost and the paths along λ."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter

from regfit_core.model.description import format_basis
from regfit_core.model.model import Document
from regfit_service.rendering import style
from regfit_service.rendering.axes import Legend, choose_y_scale, draw_points, pad_range, to_floats
from regfit_service.rendering.labels import format_number, sanitize_label

_MAX_MARKED_STEPS = 40
_MAX_LAMBDA_TICKS = 7
_MAX_LABELED_TERMS = 11


def draw_residuals(axes: Axes, plot: Document) -> Legend:
    fitted, errors = np.nan_to_num(to_floats(plot["points"])).reshape(-1, 2).T
    axes.set_xlim(pad_range(fitted.min(), fitted.max()))
    axes.set_ylim(pad_range(errors.min(initial=0), errors.max(initial=0)))
    zero_line = axes.axhline(0, color=style.VERMILION, linewidth=1.5, zorder=3)
    points = draw_points(axes, fitted, errors, len(errors))
    return [(points, "training rows"), (zero_line, "no error")]


def draw_roc(axes: Axes, plot: Document) -> Legend:
    axes.axis((-0.02, 1.02, -0.02, 1.02))
    (diagonal,) = axes.plot([0, 1], [0, 1], color=style.MUTED, linewidth=1, linestyle=":")
    legend: Legend = [(diagonal, "guessing")]
    for index, curve in enumerate(plot["curves"]):
        rates = curve["false_positive_rate"], curve["true_positive_rate"]
        (line,) = axes.plot(*rates, **style.get_line_style(index))
        prefix = f"{sanitize_label(plot['target'], 22)} = " if len(plot["curves"]) == 1 else ""
        legend.append((line, prefix + sanitize_label(curve["label"], 22)))
    return legend


def draw_calibration(axes: Axes, plot: Document) -> Legend:
    values = np.nan_to_num(to_floats([plot["x"], plot["y"]]))
    limits = pad_range(values.min(), values.max())
    axes.axis((*limits, *limits))
    (diagonal,) = axes.plot(limits, limits, color=style.MUTED, linewidth=1, linestyle=":")
    (line,) = axes.plot(*values, color=style.BLUE, marker="o", linewidth=1.5)
    return [(line, "deciles of the prediction"), (diagonal, "observed = predicted")]


def draw_lift(axes: Axes, plot: Document) -> Legend:
    axes.axis((-0.02, 1.02, -0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    (diagonal,) = axes.plot([0, 1], [0, 1], color=style.MUTED, linewidth=1, linestyle=":")
    (line,) = axes.plot(plot["x"], plot["y"], color=style.BLUE)
    top_lift = np.interp(0.1, plot["x"], plot["y"]) / 0.1
    return [(line, f"model: lift {top_lift:.2f} in the top 10%"), (diagonal, "random order")]


def draw_coefficients(axes: Axes, plot: Document) -> Legend:
    """The terms with the largest |θ| have a color and a label. The intercept is left out."""
    positions, ticks = _build_lambda_axis([plot, *({"lambda": each} for each in plot["lambdas"])])
    x = np.array([positions[each] for each in plot["lambdas"]])
    theta = np.nan_to_num(to_floats(plot["theta"]))[x.argsort()].T
    x.sort()
    sizes = np.abs(theta).max(axis=1)
    ranked = [i for i in np.argsort(-sizes) if sizes[i] and plot["terms"][i] != "1"]
    current_line = axes.axvline(positions[plot["lambda"]], c=style.TEXT, lw=1, linestyle="--")
    legend: Legend = [(current_line, "this model")]
    for index, term in enumerate(ranked[:_MAX_LABELED_TERMS]):
        (line,) = axes.plot(x, theta[term], linewidth=1.5, **style.get_line_style(index))
        legend.append((line, sanitize_label(plot["terms"][term], 18)))
    if others := [np.column_stack([x, theta[term]]) for term in ranked[_MAX_LABELED_TERMS:]]:
        lines = LineCollection(others, colors=style.BORDER, linewidths=0.8, zorder=1)
        legend.append((axes.add_collection(lines), f"{len(others):,} more"))
    axes.set_xlim(pad_range(min(positions.values()), max(positions.values())))
    axes.set_xticks(list(ticks), list(ticks.values()))
    return legend


def draw_cost(axes: Axes, plot: Document) -> Legend:
    history = to_floats(plot["y"])
    marker = "o" if len(history) <= _MAX_MARKED_STEPS else ""
    (line,) = axes.plot(plot["x"], history, color=style.BLUE, marker=marker, markersize=5)
    choose_y_scale(axes, history)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return [(line, f"J, from {format_number(history[0])} to {format_number(history[-1])}")]


def draw_path(loss_axes: Axes, norm_axes: Axes, plot: Document) -> Legend:
    """A line for each degree against λ; where only the degree was varied, one line against it."""
    steps = sorted(plot["path"], key=lambda step: (step["degree"], step["lambda"]))
    degrees = sorted({step["degree"] for step in steps})
    if len(degrees) == len(steps) > 1:
        x_key, positions = "degree", {degree: float(degree) for degree in degrees}
        ticks = {position: str(degree) for degree, position in positions.items()}
        lines = {"each degree": steps}
    else:
        x_key, (positions, ticks) = "lambda", _build_lambda_axis([plot, *steps])
        lines = {}
        for step in steps:
            suffix = f", L1 ratio {step['l1_ratio']:g}" if step.get("l1_ratio") else ""
            lines.setdefault(format_basis(plot | step) + suffix, []).append(step)

    current_x = positions[plot[x_key]]
    legend: Legend = []
    for axes, y_key in ((norm_axes, "norm_theta"), (loss_axes, "cv_loss")):
        current_line = axes.axvline(current_x, color=style.TEXT, linewidth=1, linestyle="--")
        legend = [(current_line, "this model")]
        for index, (name, line_steps) in enumerate(lines.items()):
            (line,) = axes.plot(
                [positions[step[x_key]] for step in line_steps],
                to_floats([step[y_key] for step in line_steps]),
                color=style.get_color(index),
                marker=style.get_marker(index),
                markersize=4,
                linewidth=1.5,
            )
            legend.append((line, name))
        axes.plot(current_x, to_floats(plot[y_key]), "o", ms=11, mfc="none", c=style.TEXT)
        choose_y_scale(axes, to_floats([step[y_key] for step in steps]))
        axes.margins(y=0.12)
        axes.set_xlim(pad_range(min(positions.values()), max(positions.values())))
        axes.set_xticks(list(ticks), list(ticks.values()))
    loss_axes.tick_params(labelbottom=False)
    loss_axes.set_ylabel(plot["y_label"].replace(" ", "\n", 1))
    norm_axes.set(xlabel=plot["x_label"] if x_key == "lambda" else x_key, ylabel="‖θ‖")
    return legend


def _build_lambda_axis(steps: list[Document]) -> tuple[dict[float, float], dict[float, str]]:
    """Returns each λ's position on a log axis with a slot for 0 at its left, and the ticks."""
    lambdas = {step["lambda"] for step in steps}
    positions = {value: math.log10(value) for value in lambdas if value > 0}
    low, high = min(positions.values(), default=0), max(positions.values(), default=0)
    if high - low >= 2:
        stride = math.ceil((high - low) / _MAX_LAMBDA_TICKS)
        powers = range(math.ceil(low), math.floor(high) + 1, stride)
        ticks = {float(power): f"{10.0**power:g}" for power in powers}
    else:
        marked = sorted(positions)[:: math.ceil(len(lambdas) / _MAX_LAMBDA_TICKS)]
        ticks = {positions[value]: f"{value:.3g}" for value in marked}
    if 0 in lambdas:
        positions[0] = low - max(1, (high - low) / 6)
        ticks[positions[0]] = "0"
    return positions, ticks
