"""Scorers: one calls the server, and one runs the server's code in this process."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import httpx
import numpy as np
import orjson
from numpy.typing import NDArray

from regfit.connection import Connection, Document, parse_response
from regfit.data.payloads import RequestPayload
from regfit.data.sources import to_query
from regfit.data.upload import ARROW_MEDIA_TYPE
from regfit_core.limits import Limits
from regfit_core.model import evaluation, scoring
from regfit_core.model.model import Model as CoreModel
from regfit_core.preparation.scoring_input import read_scoring_file, read_scoring_json
from regfit_core.tables.table import ColumnFormat, Table
from regfit_core.warning_records import WarningRecord

Floats = NDArray[np.float64]

# Limits protect a shared server and do not apply in the user's process.
UNLIMITED = Limits(upload_bytes=2**62, cells=2**62, degree=2**30, coefficients=2**30)


@dataclass(frozen=True)
class Scores:
    """A row that could not be scored is NaN, or None among labels; `warnings` says why.

    `probabilities` is of the positive class, or a row per point for three or more classes.
    """

    model_id: str
    predictions: NDArray[Any]
    warnings: list[WarningRecord]
    probabilities: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None


class ServerScorer:
    def __init__(self, connection: Connection, ref: str) -> None:
        self._connection = connection
        self._ref = ref

    def score(
        self, payload: RequestPayload, threshold: float | None, interval: float | None
    ) -> Scores:
        response = self._post("predict", payload, threshold=threshold, interval=interval)
        if response.headers["Content-Type"] == ARROW_MEDIA_TYPE:
            return _parse_arrow_scores(response)
        document = parse_response(response)
        numbers = {
            name: np.array(document[name], float)
            for name in ("probabilities", "lower", "upper")
            if name in document
        }
        values = document["predictions"]
        predictions = _to_label_array(values) if "classes" in document else np.array(values, float)
        return Scores(document["model_id"], predictions, document["warnings"], **numbers)

    def evaluate(self, payload: RequestPayload, columns: evaluation.EvaluationColumns) -> Document:
        target = columns.target.name
        weights = columns.weights.name if columns.weights else evaluation.NO_WEIGHTS
        if payload.file is None:
            inputs = dict(payload.fields["x"])
            payload = RequestPayload({"y": inputs.pop(target), "x": inputs})
        return parse_response(self._post("evaluate", payload, target=target, weights=weights))

    def _post(self, action: str, payload: RequestPayload, **options: object) -> httpx.Response:
        body, query = payload.file or payload.fields, to_query(payload.reading) | options
        accept = ARROW_MEDIA_TYPE if payload.file and action == "predict" else "*/*"
        return self._connection.post_rows(self._ref, action, body, query, accept)


class OfflineScorer:
    def __init__(self, model: CoreModel) -> None:
        self._model = model

    def score(
        self, payload: RequestPayload, threshold: float | None, interval: float | None
    ) -> Scores:
        table = _read_table(payload, self._model.formats, every_row=True)
        scores = scoring.score_table(self._model, table, threshold, interval)
        optional_arrays = scores.probabilities, scores.lower, scores.upper
        return Scores(self._model.id, scores.predictions, scores.warnings, *optional_arrays)

    def evaluate(self, payload: RequestPayload, columns: evaluation.EvaluationColumns) -> Document:
        with columns.explain_missing_weights():
            table = _read_table(payload, columns.formats, every_row=False)
        return evaluation.evaluate_model(self._model, table)


def _read_table(payload: RequestPayload, formats: Sequence[ColumnFormat], every_row: bool) -> Table:
    if payload.file is None:
        return read_scoring_json(payload.fields["x"], formats, limits=UNLIMITED)
    content = payload.file.read_all()
    return read_scoring_file(content, formats, (), payload.reading, UNLIMITED, every_row)


def _parse_arrow_scores(response: httpx.Response) -> Scores:
    import polars as pl

    frame = pl.read_ipc_stream(io.BytesIO(response.content))
    numbers = {
        name: frame[name].to_numpy(writable=True) for name in {"lower", "upper"} & {*frame.columns}
    }
    probabilities = frame.select(pl.selectors.starts_with("probability"))
    if probabilities.width:
        matrix = probabilities.to_numpy(order="c", writable=True)
        numbers["probabilities"] = matrix[:, 0] if probabilities.width == 1 else matrix
    column = frame["prediction"]
    if probabilities.width and column.has_nulls():
        predictions = _to_label_array(column.to_list())
    else:
        predictions = column.to_numpy(writable=True)
    warnings = orjson.loads(response.headers.get("Regfit-Warnings", "[]"))
    return Scores(response.headers["Regfit-Model-Id"], predictions, warnings, **numbers)


def _to_label_array(labels: list[Any]) -> NDArray[Any]:
    """Numbers and booleans keep their dtype. Strings, and labels with None, are objects."""
    is_homogeneous = set(map(type, labels)) in ({int}, {float}, {bool}, {int, float})
    return np.array(labels, dtype=None if is_homogeneous else object)
