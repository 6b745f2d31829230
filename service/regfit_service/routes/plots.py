"""Plots, as data and as images."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from flask import Response, jsonify

from regfit_core.errors import Conflict, InvalidInput, NotFound
from regfit_core.limits import get_setting_name
from regfit_core.model.model import Document, Model
from regfit_core.plots.catalog import build_plot, list_available_plots
from regfit_service.middleware.context import get_context
from regfit_service.rendering import ImageFormat
from regfit_service.routes.blueprint import FILE, Blueprint
from regfit_service.schemas.resource_requests import GridOptions, PlotOptions
from regfit_service.schemas.resources import PlotListSchema, PlotSchema
from regfit_service.scoring.predict_codec import MODEL_ID_HEADER

blueprint = Blueprint("plots", __name__, description="Plots of a model, as data or images.")

_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
_DEFAULT_POINTS = 200
# A comparison's panels together get no more grid points than this many single plots.
_MAX_FULL_PANELS = 9

# The range and the number of points.
type _Grid = tuple[tuple[float, ...] | None, int]


@blueprint.get("/v1/models/<ref>/plots")
@blueprint.query()
@blueprint.response(200, PlotListSchema)
def list_plots(ref: str) -> Document:
    """List a model's plots, the most informative first"""
    model = get_context().models.get(ref)
    plot_data = get_context().store.models.get_plot_data(model.id)
    return {"model_id": model.id, "plots": list_available_plots(model, plot_data)}


@blueprint.get("/v1/models/<ref>/plots/<name>")
@blueprint.query(PlotOptions)
@blueprint.response(200, PlotSchema)
def get_plot(ref: str, name: str, **options: Any) -> Response:
    """Get a plot's data"""
    grid, limit = _resolve_grid(options), get_context().concurrency.plots
    with limit.acquire_slot(), limit.processing_semaphore:
        model = get_context().models.get(ref)
        return jsonify(_build_plot(model, name, grid, options.get("input", ())))


@blueprint.get("/v1/models/<ref>/plots/<name>.<any(png,svg):extension>")
@blueprint.query(PlotOptions)
@blueprint.response(200, FILE, content_type=_MEDIA_TYPES["png"])
@blueprint.alt_response(200, schema=FILE, content_type=_MEDIA_TYPES["svg"])
def draw_plot(ref: str, name: str, extension: ImageFormat, **options: Any) -> Response:
    """Draw a plot"""
    grid, model = _resolve_grid(options), get_context().models.get(ref)
    inputs = tuple(options.get("input", ()))
    build = partial(_build_plot, model, name, grid, inputs)
    response = _render_image((model.id, name, grid, inputs), extension, build)
    response.headers[MODEL_ID_HEADER] = model.id
    return response


@blueprint.get("/v1/jobs/<job_id>/plots/compare.<any(png,svg):extension>")
@blueprint.query(GridOptions)
@blueprint.response(200, FILE, content_type=_MEDIA_TYPES["png"])
@blueprint.alt_response(200, schema=FILE, content_type=_MEDIA_TYPES["svg"])
def compare_candidates(job_id: str, extension: ImageFormat, **options: Any) -> Response:
    """Draw a job's candidates side by side"""
    range_, points = _resolve_grid(options)
    job = get_context().store.jobs.get(job_id)
    if job["status"] != "succeeded":
        message = f"The job is {job['status']}. Only a succeeded job has models to compare."
        raise Conflict("job_not_succeeded", message)
    candidates = job["candidates"]
    if len(candidates) > _MAX_FULL_PANELS:
        points = max(2, int(points * (_MAX_FULL_PANELS / len(candidates)) ** 0.5))
    models = [_find_model(candidate["model_id"]) for candidate in candidates]
    best_id = (job["model"] or {}).get("id")

    def build_panel(candidate: Document, model: Model | None) -> Document:
        plot = model and _build_plot(model, None, (range_, points))
        return candidate | {"best": model is not None and model.id == best_id, "plot": plot}

    key = job_id, tuple(model and model.id for model in models), range_, points
    return _render_image(
        key, extension, lambda: list(map(build_panel, candidates, models, strict=True))
    )


def _resolve_grid(options: dict[str, Any]) -> _Grid:
    max_points = get_context().limits.plot_points
    points = options.get("points", min(_DEFAULT_POINTS, max_points))
    if points > max_points:
        raise InvalidInput(
            "too_many_points",
            f"The option 'points' is over the limit of {max_points} "
            f"({get_setting_name('plot_points')}). Request fewer.",
        )
    return tuple(options["range"]) if "range" in options else None, points


def _build_plot(
    model: Model, name: str | None, grid: _Grid, inputs: Sequence[str] = ()
) -> Document:
    """With no `name`, the model's first plot."""
    plot_data = get_context().store.models.get_plot_data(model.id)
    name = name or list_available_plots(model, plot_data)[0]
    return build_plot(model, plot_data, name, *grid, inputs)


def _find_model(model_id: str | None) -> Model | None:
    try:
        return get_context().models.get(model_id) if model_id else None
    except NotFound:
        return None


def _render_image(key: Hashable, extension: ImageFormat, build: Callable[[], object]) -> Response:
    with get_context().concurrency.plots.acquire_slot():
        image = get_context().renderer.render_image(key, extension, build)
    # An SVG that is opened directly is a document, and it contains user-supplied text.
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    headers = {"Content-Type": _MEDIA_TYPES[extension], "Content-Security-Policy": policy}
    return Response(image, headers=headers)
