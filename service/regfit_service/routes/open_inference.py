"""The Open Inference Protocol (KServe V2) over REST."""

from contextlib import suppress
from importlib import metadata

from flask import Response, request

from regfit_core.errors import StoreUnavailable
from regfit_core.store import Document
from regfit_core.store.encoding import MAX_PAGE_SIZE
from regfit_service.middleware.context import get_body, get_context
from regfit_service.routes.blueprint import BINARY, FILE, Blueprint
from regfit_service.routes.health import check_liveness
from regfit_service.routes.predictions import build_scores_response
from regfit_service.schemas import open_inference as schemas
from regfit_service.schemas.base import JSON
from regfit_service.scoring.infer_codec import JSON_LENGTH_HEADER, build_reference, describe_tensors

blueprint = Blueprint(
    "protocol", __name__, description="The Open Inference Protocol, with binary tensors."
)
blueprint.get("/v2/health/live", endpoint="server_live")(check_liveness)

_EXAMPLE = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [0.25, 0.5]}]}


@blueprint.get("/v2", endpoint="server_metadata", strict_slashes=False)
@blueprint.response(200, schemas.ServerMetadataSchema)
def get_server_metadata() -> Document:
    """Get the server's name, version and extensions"""
    version = metadata.version("regfit")
    return {"name": "regfit", "version": version, "extensions": ["binary_tensor_data"]}


@blueprint.get("/v2/health/ready", endpoint="server_ready")
@blueprint.response(200, schemas.ReadySchema)
def check_server_readiness() -> Document:
    """Check that this process can score: it has cached models, or Redis is available"""
    if get_context().models.is_empty:
        get_context().store.read_statistics()
    return {"ready": True}


@blueprint.get("/v2/models/<name>/versions/<version>", endpoint="model_metadata_at_version")
@blueprint.get("/v2/models/<name>", endpoint="model_metadata")
@blueprint.response(200, schemas.ModelMetadataSchema)
def get_model_metadata(name: str, version: str | None = None) -> Document:
    """Get a model's versions, inputs and outputs"""
    model = get_context().models.get(build_reference(name, version))
    document = {"name": model.name or name, "platform": "regfit", **describe_tensors(model)}
    if model.name:
        # `versions` is optional, so it is omitted while Redis is unavailable.
        with suppress(StoreUnavailable):
            page = get_context().store.models.list_page(MAX_PAGE_SIZE, name=model.name)
            document["versions"] = [str(each["version"]) for each in reversed(page["items"])]
    return document


@blueprint.get("/v2/models/<name>/versions/<version>/ready", endpoint="model_ready_at_version")
@blueprint.get("/v2/models/<name>/ready", endpoint="model_ready")
@blueprint.response(200, schemas.ReadySchema)
def check_model_readiness(name: str, version: str | None = None) -> Document:
    """Check that a model can score, loading it if necessary"""
    get_context().models.get(build_reference(name, version))
    return {"name": name, "ready": True}


@blueprint.post("/v2/models/<name>/versions/<version>/infer", endpoint="model_infer_at_version")
@blueprint.post("/v2/models/<name>/infer", endpoint="model_infer")
@blueprint.request_body({JSON: schemas.InferRequestSchema, BINARY: FILE}, _EXAMPLE)
@blueprint.response(200, schemas.InferResponseSchema)
@blueprint.alt_response(200, schema=FILE, content_type=BINARY)
def infer_outputs(name: str, version: str | None = None) -> Response:
    """Score one tensor `x` of shape [rows, inputs], or a tensor for each named input"""
    context, json_length = get_context(), request.headers.get(JSON_LENGTH_HEADER)
    model = context.models.get(build_reference(name, version))
    body = get_body(context.concurrency.large_batches)
    data = body.read_bytes("json_bytes" if json_length is None else "upload_bytes")
    return build_scores_response(context.scoring.decode_tensors(model, data, json_length))
