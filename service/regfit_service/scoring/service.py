"""Decodes and scores a request, for the Flask views and the accelerator alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from regfit_core.limits import MIB, Limits
from regfit_core.model.model import Model
from regfit_core.model.scoring import Scores, score_table
from regfit_core.preparation.scoring_input import read_scoring_file
from regfit_core.readers.isolation import read_isolated
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.table import Table
from regfit_service.schemas.options import reject_read_options
from regfit_service.scoring.infer_codec import decode_infer, encode_infer, split_body, stream_infer
from regfit_service.scoring.predict_codec import (
    EncodedResponse,
    StreamedResponse,
    decode_predict,
    encode_predict,
    stream_predict,
)
from regfit_service.scoring.sliced_scores import SLICE_BYTES, SlicedScores

MAX_BUFFERED_RESPONSE_BYTES = 8 * MIB
_NUMBER_BYTES = 24

type _Options = dict[str, Any]


@dataclass(slots=True)
class ScoringRequest:
    """`encode` and `stream` serialize the scores in the format that the caller requested."""

    model: Model
    table: Table
    threshold: float | None
    interval: float | None
    encode: Callable[[Scores], EncodedResponse]
    stream: Callable[[SlicedScores], StreamedResponse]

    def estimate_row_bytes(self) -> int:
        """The encoded size of one row of the response."""
        classes, kept_count = self.model.classes, len(self.table.columns) - len(self.model.formats)
        number_count = len(classes) if len(classes) > 2 else 3 if self.interval else 1
        label_bytes = max([len(ascii(label)) for label in classes], default=0)
        return _NUMBER_BYTES * (number_count + kept_count) + label_bytes


class ScoringService:
    """`options` come from PredictOptions, and `accept` is the Accept header."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def decode_json(
        self, model: Model, data: bytes, options: _Options, accept: str | None
    ) -> ScoringRequest:
        reject_read_options(options)
        table = read_isolated(decode_predict, data, model.formats, options["keep"], self._limits)
        return _build_predict_request(model, table, options, accept)

    def decode_file(
        self,
        model: Model,
        source: bytes | Path,
        reading: ReadOptions,
        options: _Options,
        accept: str | None,
    ) -> ScoringRequest:
        table = read_scoring_file(source, model.formats, options["keep"], reading, self._limits)
        return _build_predict_request(model, table, options, accept)

    def decode_tensors(self, model: Model, data: bytes, json_length: str | None) -> ScoringRequest:
        header, binary = split_body(data, json_length, self._limits.json_bytes)
        options, table = read_isolated(decode_infer, header, binary, model.formats, self._limits)
        encoders = partial(encode_infer, options), partial(stream_infer, options)
        return ScoringRequest(model, table, options.threshold, options.interval, *encoders)

    def score_request(self, request: ScoringRequest) -> Scores:
        return score_table(request.model, request.table, request.threshold, request.interval)

    def score_in_slices(self, request: ScoringRequest) -> SlicedScores:
        row_count = max(SLICE_BYTES // request.estimate_row_bytes(), 1)
        options = request.threshold, request.interval
        return SlicedScores(request.model, request.table, *options, row_count)


def _build_predict_request(
    model: Model, table: Table, options: _Options, accept: str | None
) -> ScoringRequest:
    keep = options["keep"]
    kept = dict(zip(keep, table.columns[len(model.formats) :], strict=True)) if keep else {}
    encoders = partial(encode_predict, kept, accept), partial(stream_predict, kept, accept)
    return ScoringRequest(
        model, table, options.get("threshold"), options.get("interval"), *encoders
    )
