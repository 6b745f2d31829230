"""Getting, listing, deleting, exporting and importing models."""

from typing import Any

from flask import Response
from flask.typing import ResponseReturnValue

from regfit_core.errors import InvalidInput
from regfit_core.identifiers import check_name
from regfit_core.model.model import Model
from regfit_core.model.schema import ExportSchema, ModelSchema
from regfit_core.model.serialization import export_model, import_model
from regfit_core.readers.isolation import read_isolated
from regfit_core.store import Document, Page
from regfit_service.middleware.context import get_body, get_context
from regfit_service.routes.blueprint import Blueprint
from regfit_service.routes.idempotency import build_idempotency
from regfit_service.schemas.base import JSON
from regfit_service.schemas.resource_requests import (
    IdempotencyHeaders,
    ImportOptions,
    ModelPageOptions,
)
from regfit_service.schemas.resources import ModelSummarySchema, build_page_schema

blueprint = Blueprint(
    "models",
    __name__,
    description="`ref` is an id, `name`, `name@3`, `name@latest` or `name@alias`.",
)


@blueprint.get("/v1/models")
@blueprint.query(ModelPageOptions)
@blueprint.response(200, build_page_schema(ModelSummarySchema))
def list_models(**options: Any) -> Page:
    """List models, newest first"""
    return get_context().store.models.list_page(**options)


@blueprint.post("/v1/models")
@blueprint.query(ImportOptions)
@blueprint.arguments(IdempotencyHeaders, location="headers")
@blueprint.request_body({JSON: ExportSchema})
@blueprint.response(201, ModelSchema)
def add_model(headers: dict[str, str], name: str | None = None) -> ResponseReturnValue:
    """Import an exported model, under a new id"""
    if name is not None:
        check_name(name)
    content = get_body().read_bytes()
    idempotency = build_idempotency(headers.get("idempotency_key"), content, {"name": name})
    model = get_context().store.models.replay(idempotency) if idempotency else None
    if model is None:
        model = get_context().store.models.add(_read_export(content, name), name, idempotency)
    if name:
        get_context().models.wait_for_propagation()
    return model.document, {"Location": f"/v1/models/{model.id}"}


@blueprint.get("/v1/models/<ref>")
@blueprint.query()
@blueprint.response(200, ModelSchema)
def get_model(ref: str) -> Document:
    """Get a model"""
    return get_context().models.get(ref).document


@blueprint.delete("/v1/models/<ref>")
@blueprint.query()
@blueprint.response(204)
def delete_model(ref: str) -> None:
    """Delete a model, by id or as name@3, unless an alias points to it"""
    get_context().models.evict_model(get_context().store.models.delete(ref))
    get_context().models.wait_for_propagation(is_strict=True)


@blueprint.get("/v1/models/<ref>/export", endpoint="export")
@blueprint.query()
@blueprint.response(200, ExportSchema)
def download_model(ref: str) -> Response:
    """Export a model as one JSON file, which holds no training rows"""
    model = get_context().models.get(ref)
    response = Response(export_model(model), content_type=JSON)
    stem = f"{model.name}-{model.version}" if model.name else model.id
    response.headers.set("Content-Disposition", "attachment", filename=f"{stem}.json")
    return response


def _read_export(content: bytes, name: str | None) -> Model:
    model = read_isolated(import_model, content, get_context().limits)
    if name and not model.converged:
        raise InvalidInput(
            "not_converged",
            f"The model's fit did not converge, so it cannot be published as {name!r}. "
            "Import it without `name`, or fit it again.",
        )
    return model
