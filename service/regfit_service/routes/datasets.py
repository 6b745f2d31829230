"""Uploaded tables."""

from typing import Any

from flask import request
from flask.typing import ResponseReturnValue

from regfit_core.readers import read_table
from regfit_core.store import Document, Page
from regfit_service.middleware.context import get_body, get_context
from regfit_service.routes.blueprint import FILE_BODIES, Blueprint
from regfit_service.routes.idempotency import build_idempotency
from regfit_service.schemas.options import build_read_options
from regfit_service.schemas.resource_requests import (
    MAX_DATASET_NAME_LENGTH,
    IdempotencyHeaders,
    PageOptions,
    UploadOptions,
)
from regfit_service.schemas.resources import DatasetSchema, build_page_schema

blueprint = Blueprint("datasets", __name__, description="Tables, uploaded once for many fits.")


@blueprint.before_app_request
def start_reclaimer() -> None:
    """Not at start-up, since a WSGI server may fork after it has created the application."""
    get_context().store.reclaimer.start()


@blueprint.post("/v1/datasets")
@blueprint.query(UploadOptions)
@blueprint.arguments(IdempotencyHeaders, location="headers")
@blueprint.request_body(FILE_BODIES)
@blueprint.response(201, DatasetSchema)
def upload_dataset(headers: dict[str, str], temporary: bool, **options: Any) -> ResponseReturnValue:
    """Upload CSV, TSV, aligned text, a workbook, Parquet, Arrow or JSON, compressed or not"""
    context, body = get_context(), get_body()
    reading = build_read_options(options, request.mimetype_params.get("charset"))
    source = body.read_training_file()
    name = options.get("name", body.file_name and body.file_name[:MAX_DATASET_NAME_LENGTH])
    identity = {"name": name, "temporary": temporary, "reading": reading}
    idempotency = build_idempotency(headers.get("idempotency_key"), source, identity)
    dataset = context.store.datasets.replay(idempotency) if idempotency else None
    if dataset is None:
        table = read_table(source, reading, context.limits)
        dataset = context.store.datasets.add(table, name, temporary, idempotency)
    return dataset, {"Location": f"/v1/datasets/{dataset['id']}"}


@blueprint.get("/v1/datasets")
@blueprint.query(PageOptions)
@blueprint.response(200, build_page_schema(DatasetSchema))
def list_datasets(**options: Any) -> Page:
    """List datasets, newest first"""
    return get_context().store.datasets.list_page(**options)


@blueprint.get("/v1/datasets/<dataset_id>")
@blueprint.query()
@blueprint.response(200, DatasetSchema)
def get_dataset(dataset_id: str) -> Document:
    """Get a dataset's columns"""
    return get_context().store.datasets.get(dataset_id)


@blueprint.delete("/v1/datasets/<dataset_id>")
@blueprint.query()
@blueprint.response(204)
def delete_dataset(dataset_id: str) -> None:
    """Delete a dataset, which affects no model and no accepted job"""
    get_context().store.datasets.delete(dataset_id)
