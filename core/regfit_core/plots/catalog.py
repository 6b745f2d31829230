"""Which plots a model has, and the data of each."""

from collections.abc import Sequence

from regfit_core.errors import InvalidInput, NotFound
from regfit_core.model.description import has_single_lambda
from regfit_core.model.model import Document, Model
from regfit_core.plots import calibration, effects, grids

_GRID_PLOTS = {
    "curve": grids.build_curve,
    "boundary": grids.build_boundary,
    "surface": grids.build_surface,
}


def list_available_plots(model: Model, plot_data: Document | None) -> list[str]:
    """The first is the default. An imported model has no `plot_data`."""
    axis_count = 0 if model.level_indexes else len(model.inputs)
    stored = plot_data or {}
    available = {
        "curve": axis_count == 1,
        "boundary": axis_count == 2 and model.family.has_classes,
        "residuals": "residuals" in stored,
        "roc": "roc" in stored,
        "surface": axis_count == 2,
        "effect": True,
        "calibration": "cumulative" in stored,
        "lift": calibration.has_lift(model, stored.get("cumulative")),
        "path": bool(model.path),
        "coefficients": "coefficient_path" in stored,
        "cost": True,
    }
    return [name for name, is_available in available.items() if is_available]


def build_plot(
    model: Model,
    plot_data: Document | None,
    name: str,
    range_: grids.Range = None,
    points: int = 200,
    inputs: Sequence[str] = (),
) -> Document:
    """The data to render. Raises NotFound for a plot that the model does not have."""
    available = list_available_plots(model, plot_data)
    if name not in available:
        raise NotFound(
            "plot_not_found",
            f"This model has no {name!r:.40} plot. It has: {', '.join(available)}.",
        )
    if inputs and name != "effect":
        raise InvalidInput("invalid_option", f"'input' applies to the plot effect, not to {name}.")
    document, sample = model.document, plot_data or {}
    header_keys = (
        "kind",
        "target",
        "degree",
        "lambda",
        "norm_theta",
        "cv_loss",
        "classes",
        "positive",
    )
    header = {"plot": name, "model_id": model.id} | {key: document[key] for key in header_keys}
    header |= {"basis": model.basis_name or "polynomial", "l1_ratio": model.l1_ratio}
    if not has_single_lambda(document):
        header["lambda"] = None
    if name == "effect":
        return header | effects.build_effect(model, sample, inputs, range_, points)
    if name == "calibration":
        return header | calibration.build_calibration(model, sample["cumulative"])
    if name == "lift":
        return header | calibration.build_lift(model, sample["cumulative"])
    if name == "coefficients":
        return header | {"x_label": "λ", "y_label": "θ"} | dict(sample["coefficient_path"])
    if name in _GRID_PLOTS:
        return header | _GRID_PLOTS[name](model, sample, range_, points)
    if name == "residuals":
        labels = {"x_label": f"fitted {model.target}", "y_label": "actual − fitted"}
        return header | labels | {"points": sample["residuals"]}
    if name == "roc":
        labels = {"x_label": "false positive rate", "y_label": "true positive rate"}
        auc = model.metrics["train"]["auc"]
        return header | labels | {"curves": sample["roc"], "auc": auc}
    if name == "path":
        labels = {"x_label": "λ", "y_label": f"cross-validated {model.family.cv_loss_label}"}
        return header | labels | {"path": model.path}
    history = model.j_history
    labels = {"x_label": "iteration", "y_label": "J"}
    return header | labels | {"x": list(range(len(history))), "y": history}
