"""The request and response bodies of POST /v1/models/{ref}/predict."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.model.scoring import Scores
from regfit_core.preparation.scoring_input import conform_table, read_scoring_json
from regfit_core.tables.column_transforms import slice_column
from regfit_core.tables.size_limits import check_shape
from regfit_core.tables.table import Column, Formats, Table
from regfit_core.warning_records import WarningRecord, create_warning
from regfit_core.writers.tables import (
    Output,
    convert_to_series,
    stream_arrow,
    stream_csv,
    to_arrow,
    to_csv,
    to_list,
    to_lists,
)
from regfit_service.schemas.base import JSON, dump_json, parse_json
from regfit_service.schemas.scoring import check_predict_fields
from regfit_service.scoring.numeric_json import parse_numeric_json
from regfit_service.scoring.sliced_scores import SlicedScores, stream_json

CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
MODEL_ID_HEADER = "Regfit-Model-Id"
# Proxies commonly allow 4 KiB for all the headers of a response.
_MAX_WARNINGS_HEADER_BYTES = 3000
_PER_ROW_FIELDS = ("predictions", "probabilities", "lower", "upper")

type Headers = list[tuple[str, str]]
type EncodedResponse = tuple[Headers, bytes]
type StreamedResponse = tuple[Headers, Iterator[bytes]]


def decode_predict(data: bytes, formats: Formats, keep: Sequence[str], limits: Limits) -> Table:
    if not keep and (table := parse_numeric_json(data, formats)):
        check_shape(table.row_count, len(formats), limits)
        return conform_table(table, formats)
    document = parse_json(data)
    check_predict_fields(document)
    return read_scoring_json(document["x"], formats, keep, limits=limits)


def encode_predict(
    kept: Mapping[str, Column], accept: str | None, scores: Scores
) -> EncodedResponse:
    media_type = _negotiate_media_type(accept)
    if media_type == JSON:
        document = scores.document()
        if kept:
            document["keep"] = to_lists(kept)
        return _build_headers(scores, JSON), dump_json(document)
    write = to_csv if media_type == CSV else to_arrow
    return _build_headers(scores, media_type), write(_join_columns(kept, scores))


def stream_predict(
    kept: Mapping[str, Column], accept: str | None, scores: SlicedScores
) -> StreamedResponse:
    """As `encode_predict`, one slice at a time."""
    media_type = _negotiate_media_type(accept)
    headers = _build_headers(scores.head, media_type)
    if media_type == JSON:
        return headers, stream_json(_build_lazy_document(kept, scores))
    _join_columns(kept, scores.head)
    # A kept column's type depends on all of its cells.
    series = {name: convert_to_series(column) for name, column in kept.items()}
    parts = (
        {name: each[rows] for name, each in series.items()} | outputs
        for rows, outputs in zip(scores.slices, scores.map_slices(_get_typed_outputs), strict=True)
    )
    return headers, stream_csv(parts) if media_type == CSV else stream_arrow(parts)


def _build_lazy_document(kept: Mapping[str, Column], scores: SlicedScores) -> dict[str, Any]:
    def iterate_field(key: str) -> Iterator[Any]:
        return scores.map_slices(lambda part: part.document()[key])

    def iterate_cells(column: Column) -> Iterator[Any]:
        return (to_list(slice_column(column, rows)) for rows in scores.slices)

    document = scores.head.document()
    document |= {key: iterate_field(key) for key in _PER_ROW_FIELDS if key in document}
    if kept:
        document["keep"] = {name: iterate_cells(column) for name, column in kept.items()}
    return document


def _get_typed_outputs(scores: Scores) -> dict[str, Any]:
    """The predictions get the type of all the model's labels, whichever of them occur."""
    outputs: dict[str, Any] = scores.columns()
    if scores.predictions.dtype == object:
        labels = scores.model.labels.astype(object)
        padded = convert_to_series(np.concatenate([labels, scores.predictions]))
        outputs["prediction"] = padded[len(labels) :]
    return outputs


def _join_columns(kept: Mapping[str, Column], scores: Scores) -> dict[str, Output]:
    outputs = scores.columns()
    for name in kept.keys() & outputs:
        raise InvalidInput(
            "invalid_option",
            f"'keep' lists {name!r}, which is also an output's name. Rename that column.",
        )
    return {**kept, **outputs}


def _build_headers(scores: Scores, media_type: str) -> Headers:
    headers = [(MODEL_ID_HEADER, scores.model.id)]
    if media_type != JSON and len(scores.model.classes) == 2:
        headers.append(("Regfit-Positive", json.dumps(scores.model.positive)))
    if media_type != JSON and scores.warnings:
        headers.append(("Regfit-Warnings", _format_warnings_header(scores.warnings)))
    return [
        *headers,
        ("Content-Type", f"{CSV}; charset=utf-8" if media_type == CSV else media_type),
    ]


@lru_cache(maxsize=64)
def _negotiate_media_type(accept: str | None) -> str:
    """Ignores parameters such as `charset`, which Werkzeug would require to match."""
    ranges = ((value.partition(";")[0], quality) for value, quality in parse_accept_header(accept))
    return MIMEAccept(ranges).best_match((JSON, CSV, ARROW), JSON)


def _format_warnings_header(warnings: list[WarningRecord]) -> str:
    """JSON in printable ASCII, so that a column name cannot inject a header."""
    for count in range(len(warnings)):
        if len(json.dumps(warnings[: count + 1])) > _MAX_WARNINGS_HEADER_BYTES:
            rest = warnings[count:]
            codes = ", ".join(dict.fromkeys(each["code"] for each in rest))
            message = f"{len(rest)} more ({codes}) do not fit in a header. Request JSON to see all."
            return json.dumps([*warnings[:count], create_warning("more_warnings", message)])
    return json.dumps(warnings)
