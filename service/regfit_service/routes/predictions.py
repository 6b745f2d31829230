"""Applying a model to new rows."""

from typing import Any

from flask import Response, request

from regfit_core.errors import InvalidInput
from regfit_core.limits import MIB, Limits
from regfit_core.model import evaluation
from regfit_core.model.evaluation import EvaluationColumns
from regfit_core.model.model import Document
from regfit_core.model.schema import EvaluationSchema
from regfit_core.model.sliced_evaluation import MAX_SLICE_SCORES
from regfit_core.preparation.scoring_input import (
    conform_table,
    read_scoring_file,
    read_scoring_json,
)
from regfit_core.readers.isolation import read_isolated
from regfit_core.tables.column_matching import match_columns
from regfit_core.tables.table import Formats, Table, normalize_label
from regfit_service.middleware.context import get_body, get_context
from regfit_service.routes.blueprint import FILE, FILE_BODIES, Blueprint
from regfit_service.schemas import scoring as schemas
from regfit_service.schemas.base import JSON
from regfit_service.schemas.options import build_read_options, reject_read_options
from regfit_service.scoring.predict_codec import ARROW, CSV
from regfit_service.scoring.service import MAX_BUFFERED_RESPONSE_BYTES, ScoringRequest

blueprint = Blueprint("scoring", __name__, description="Predictions and metrics for new rows.")

_MEMORY_PER_RESPONSE_BYTE = 4
_MEMORY_PER_LEVEL = 64
_MEMORY_PER_SCORE = 40
# A slice's scores and their encodings, and the server's send buffer.
_STREAM_MEMORY_BYTES = 24 * MIB
# A stored column is decoded and converted, and evaluation has a few arrays of its own.
_MEMORY_PER_STORED_CELL, _MEMORY_PER_EVALUATED_ROW = 24, 64
_EVALUATE_EXAMPLE = {"x": [[0.25, 0.5], [1, -0.5]], "y": [1, 0]}


@blueprint.post("/v1/models/<ref>/predict")
@blueprint.query(schemas.PredictOptions)
@blueprint.request_body({JSON: schemas.PredictRequestSchema, **FILE_BODIES}, {"x": [[0.25, 0.5]]})
@blueprint.response(200, schemas.PredictionsSchema)
@blueprint.alt_response(200, schema={"type": "string"}, content_type=CSV)
@blueprint.alt_response(200, schema=FILE, content_type=ARROW)
def predict_rows(ref: str, **options: Any) -> Response:
    """Score rows, sent as JSON or as a table file

    `Accept` selects JSON, CSV or Arrow.
    """
    context, accept = get_context(), request.headers.get("Accept")
    model, body = context.models.get(ref), get_body(context.concurrency.large_batches)
    if body.is_json_request():
        decoded = context.scoring.decode_json(model, body.read_bytes(), options, accept)
    else:
        reading = build_read_options(options, request.mimetype_params.get("charset"))
        decoded = context.scoring.decode_file(model, body.read_file(), reading, options, accept)
    return build_scores_response(decoded)


def build_scores_response(decoded: ScoringRequest) -> Response:
    """Reserves memory by the size of the response, and streams a large one."""
    scoring, body = get_context().scoring, get_body()
    size = decoded.table.row_count * decoded.estimate_row_bytes()
    if size <= MAX_BUFFERED_RESPONSE_BYTES:
        body.reservation.reserve(_MEMORY_PER_RESPONSE_BYTE * size)
        headers, content = decoded.encode(scoring.score_request(decoded))
        return Response(content, headers=headers)
    table_bytes = sum(
        column.values.nbytes
        + _MEMORY_PER_LEVEL * len(column.levels)
        + (0 if column.verbatim is None else int(column.verbatim.estimated_size()))
        for column in decoded.table.columns
    )
    body.reservation.reserve_for_stream(table_bytes + _STREAM_MEMORY_BYTES)
    headers, chunks = decoded.stream(scoring.score_in_slices(decoded))
    response = Response(chunks, headers=headers)
    response.call_on_close(body.detach_reservation().release)
    return response


@blueprint.post("/v1/models/<ref>/evaluate")
@blueprint.query(schemas.EvaluateOptions)
@blueprint.request_body({JSON: schemas.EvaluateRequestSchema, **FILE_BODIES}, _EVALUATE_EXAMPLE)
@blueprint.response(200, EvaluationSchema)
def evaluate_model(ref: str, **options: Any) -> Document:
    """Measure a model on labelled rows: x and y, a dataset, or a table file"""
    model, limits, body = get_context().models.get(ref), get_context().limits, get_body()
    columns = EvaluationColumns.from_model(model)
    if body.is_json_request():
        reject_read_options(options)
        columns, rows = read_isolated(_load_rows, body.read_bytes(), columns, options, limits)
        if isinstance(rows, str):
            with columns.explain_missing_weights():
                rows = _load_dataset(rows, columns.formats)
    else:
        columns = columns.apply_options(options.get("target"), options.get("weights"))
        reading = build_read_options(options, request.mimetype_params.get("charset"))
        with columns.explain_missing_weights():
            source = body.read_file()
            rows = read_scoring_file(source, columns.formats, (), reading, limits, every_row=False)
    # A small body can still have many scores.
    score_count = min(len(model.coefficients) * rows.row_count, MAX_SLICE_SCORES)
    body.reservation.reserve(
        _MEMORY_PER_SCORE * score_count + _MEMORY_PER_EVALUATED_ROW * rows.row_count
    )
    return evaluation.evaluate_model(model, rows)


def _load_dataset(dataset_id: str, formats: Formats) -> Table:
    """Loads only the columns that `formats` can match by name, if each of them has a match."""
    datasets = get_context().store.datasets
    dataset, expected = datasets.get(dataset_id), {normalize_label(each.name) for each in formats}
    names = [column["name"] for column in dataset["columns"]]
    if expected <= set(map(normalize_label, names)):
        names = [name for name in names if normalize_label(name) in expected]
    elif len(names) != len(formats):
        # They cannot match by position either, so this raises before anything is loaded.
        match_columns(names, len(names), formats, ())
    row_bytes = _MEMORY_PER_STORED_CELL * len(names) + _MEMORY_PER_EVALUATED_ROW
    get_body().reservation.reserve(dataset["rows"] * row_bytes)
    return conform_table(datasets.load(dataset_id, names), formats)


def _load_rows(
    data: bytes, columns: EvaluationColumns, options: dict[str, Any], limits: Limits
) -> tuple[EvaluationColumns, Table | str]:
    """The columns to read, and their table or its dataset's id."""
    body = options | schemas.EvaluateRequestSchema.load_body(data, limits)
    weights = body.pop("weights", None)
    columns = columns.apply_options(body.pop("target", None), weights)
    inline_weights = None if isinstance(weights, str) else weights
    if body.keys() == {"dataset"} and inline_weights is None:
        return columns, body["dataset"]
    if body.keys() == {"x", "y"}:
        with columns.explain_missing_weights():
            x, y = body["x"], body["y"]
            return columns, read_scoring_json(x, columns.formats, (), y, limits, inline_weights)
    raise InvalidInput(
        "invalid_data",
        "Send either 'x' and 'y', or 'dataset', or a table file. A list of 'weights' needs 'x'.",
    )
