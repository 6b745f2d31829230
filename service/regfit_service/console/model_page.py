"""The page of one model."""

import math
from contextlib import suppress
from urllib.parse import urlencode

from flask import Blueprint, render_template

from regfit_core.errors import NotFound
from regfit_core.families import get_family
from regfit_core.families.base import Family
from regfit_core.model.model import Document, Model
from regfit_core.plots.catalog import list_available_plots
from regfit_core.plots.effect_terms import list_pairs
from regfit_core.specs.kinds import KINDS
from regfit_service.console.filters import format_cell
from regfit_service.middleware.context import get_context

METRICS = {
    "rmse": ("RMSE", "Typical error; lower is better"),
    "mae": ("MAE", "Mean error; lower is better"),
    "r2": ("R²", "Fraction of variance explained"),
    "deviance": ("Deviance", "Mean deviance; lower is better"),
    "d2": ("D²", "Fraction of deviance explained"),
    "gini": ("Gini", "How well the predictions rank the rows; 0 is a random order"),
    "accuracy": ("Accuracy", "Fraction of correct predictions"),
    "log_loss": ("Log loss", "Lower is better"),
    "auc": ("AUC", "1 is a perfect ranking"),
    "precision": ("Precision", "True positives over predicted positives"),
    "recall": ("Recall", "True positives over actual positives"),
}
PLOT_CAPTIONS = {
    "curve": "The fitted curve over the training rows",
    "boundary": "Where the predicted class changes",
    "residuals": "Errors by fitted value",
    "roc": "True against false positive rate, at every threshold",
    "surface": "The model over both inputs",
    "effect": "The effect of the most important input",
    "calibration": "Observed against predicted, by decile",
    "lift": "The share of the target among the highest predictions",
    "coefficients": "θ along the λ path",
    "path": "Cross-validated loss and the size of θ along the search",
    "cost": "J at each step of the solver",
}
# Above this count, the page links to the effect plots instead of embedding them.
_MAX_EFFECT_IMAGES = 16
_MAX_TABLE_ROWS = 5_000

blueprint = Blueprint("model", __name__)


@blueprint.app_template_global()
def list_families() -> list[Family]:
    return [get_family(kind) for kind in KINDS]


@blueprint.get("/models/<ref>")
def show_model(ref: str) -> str:
    model = get_context().models.get(ref)
    job = _find_job(model)
    metric_names = [key for key in model.metrics["train"] if key != "confusion_matrix"]
    return render_template(
        "model.html",
        model=model.document,
        plots=list_available_plots(model, get_context().store.models.get_plot_data(model.id)),
        captions=PLOT_CAPTIONS,
        family=model.family,
        metrics={key: METRICS.get(key, (key, key)) for key in metric_names},
        importances=sorted(model.importance.items(), key=lambda pair: -pair[1]),
        default_point=_build_default_point(model),
        effects=_list_effect_queries(model),
        max_effect_images=_MAX_EFFECT_IMAGES,
        max_table_rows=_MAX_TABLE_ROWS,
        job=job,
        slider_candidates=_list_slider_candidates(job) if job else [],
    )


def _list_effect_queries(model: Model) -> list[tuple[str, str]]:
    """The label and the query string of each effect plot: inputs by importance, then pairs."""
    names = sorted(model.importance, key=lambda name: -model.importance[name])
    return [
        (" × ".join(inputs), "?" + urlencode({"input": inputs}, doseq=True))
        for inputs in [*([name] for name in names[:_MAX_TABLE_ROWS]), *list_pairs(model)]
    ]


def _find_job(model: Model) -> Document | None:
    """Returns the job that fitted `model`, unless it has expired or been deleted."""
    store = get_context().store
    if job_id := store.models.get_job_id(model.id):
        with suppress(NotFound):
            return store.jobs.get(job_id)
    return None


def _list_slider_candidates(job: Document) -> list[Document]:
    """The job's candidates whose models exist, by descending degree and ascending λ."""
    exists = get_context().store.models.exists
    candidates = [c for c in job["candidates"] if c["model_id"] and exists(c["model_id"])]
    return sorted(candidates, key=lambda item: (-item["degree"], item["lambda"]))


def _build_default_point(model: Model) -> list[object]:
    """Each input's mean or most frequent level: the initial values of the scoring form."""
    point: list[object] = []
    for column in model.inputs:
        if column["type"] == "category":
            point.append(column["levels"][column["shares"].index(max(column["shares"]))])
            continue
        mean, span = column["mean"], column["max"] - column["min"]
        if 0 < span < math.inf:
            mean = round(mean, 1 - math.floor(math.log10(span)))
        value = min(max(mean, column["min"]), column["max"]) + 0.0
        point.append(format_cell(value, column["type"], 15))
    return point
