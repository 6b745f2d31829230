"""Scores small requests on the event loop, because Flask costs more than scoring a row.

It sends only successful responses. Any other request goes to Flask with its body unread, so
Flask alone loads models, waits for memory and reports errors. A small Arrow body is decoded on a
thread, which waits for the reader's subprocess.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

from flask import Flask

from regfit_core.basis.splines import SplineBasis
from regfit_core.limits import MIB
from regfit_core.model.model import Model
from regfit_core.model.scoring import Scores
from regfit_core.readers.common.signatures import ARROW
from regfit_core.readers.isolation import SMALL_READER_COUNT, admission_hook, needs_isolation
from regfit_service.fastpath.batcher import Batcher
from regfit_service.fastpath.model_resolver import ModelResolver
from regfit_service.gateway.request import GatewayRequest
from regfit_service.gateway.wsgi import WsgiGateway
from regfit_service.middleware.body import is_json_request
from regfit_service.middleware.request_lifecycle import SECURITY_HEADERS
from regfit_service.schemas.options import build_read_options
from regfit_service.schemas.scoring import PredictOptions
from regfit_service.scoring.infer_codec import build_reference
from regfit_service.scoring.service import MAX_BUFFERED_RESPONSE_BYTES, ScoringRequest

MAX_BODY_BYTES = MIB // 2
# For a model with a category or date input, whose cells are much slower to parse than numbers.
MAX_TEXT_BODY_BYTES = MIB // 32
MAX_ROWS_TIMES_TERMS = 1_000_000

_SPLINE_ENTRY_COST = 8
_ARROW_MEDIA_TYPES = ("application/vnd.apache.arrow.", "application/octet-stream")
_PREDICT, _INFER = "/v1/models/<ref>/predict", "/v2/models/<name>/infer"
_PREDICT_PATH = re.compile(r"/v1/models/([^/]+)/predict")
_INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")


class ScoringAccelerator(WsgiGateway):
    def __init__(self, app: Flask) -> None:
        super().__init__(app)
        self._max_body_bytes = min(MAX_BODY_BYTES, self.small_body_bytes)
        self._resolver = ModelResolver(self.context.models)
        self._batcher = Batcher()
        self._arrow_threads = ThreadPoolExecutor(SMALL_READER_COUNT)

    def handle_prefetched(self, request: GatewayRequest) -> None:
        is_small = request.body.has_ended and len(request.body.buffer) <= self._max_body_bytes
        if is_small and request.method == "POST" and (match := _match_route(request)):
            route, ref = match
            callback = partial(self._score_request, request, route)
            self.loop.call_soon_threadsafe(self._resolver.resolve_model, ref, callback)
        else:
            self.call_app(request)

    def _score_request(self, request: GatewayRequest, route: str, model: Model | None) -> None:
        if model and request.body.buffer.startswith(ARROW):
            self._arrow_threads.submit(self._score_arrow_request, request, model)
        elif decoded := model and self._decode_if_cheap(request, route, model):
            self._batcher.submit(decoded, partial(self._send_scores, request, route, decoded))
        else:
            self.call_app(request)

    def _score_arrow_request(self, request: GatewayRequest, model: Model) -> None:
        admission_hook.set(_reject_large_read)
        if decoded := self._decode_if_cheap(request, _PREDICT, model):
            self._send_scores(request, _PREDICT, decoded, None)
        else:
            self.call_app(request)

    def _decode_if_cheap(
        self, request: GatewayRequest, route: str, model: Model
    ) -> ScoringRequest | None:
        try:
            decoded = self._decode_request(request, route, model)
        except Exception:
            return None
        # An interval costs rows × terms², and the first one imports SciPy.
        if decoded is None or decoded.interval is not None:
            return None
        row_count = decoded.table.row_count
        is_cheap = row_count * _estimate_row_cost(model) <= MAX_ROWS_TIMES_TERMS and (
            row_count == 1
            or row_count * decoded.estimate_row_bytes() <= MAX_BUFFERED_RESPONSE_BYTES
        )
        return decoded if is_cheap else None

    def _decode_request(
        self, request: GatewayRequest, route: str, model: Model
    ) -> ScoringRequest | None:
        data, headers, scoring = request.body.buffer, request.headers, self.context.scoring
        if data.startswith(ARROW):
            options = _load_options(request.query)
            reading = build_read_options(options, None)
            return scoring.decode_file(model, data, reading, options, headers.get("accept"))
        if len(data) > MAX_TEXT_BODY_BYTES and any(f.type != "number" for f in model.formats):
            return None
        if route == _PREDICT:
            options = _load_options(request.query)
            return scoring.decode_json(model, data, options, headers.get("accept"))
        return scoring.decode_tensors(model, data, headers.get("inference-header-content-length"))

    def _send_scores(
        self, request: GatewayRequest, route: str, decoded: ScoringRequest, scores: Scores | None
    ) -> None:
        try:
            headers, body = decoded.encode(scores or self.context.scoring.score_request(decoded))
            log = self.context.request_log
            request_id = log.assign_id(request.headers.get("x-request-id"))
            headers += (*SECURITY_HEADERS, ("X-Request-Id", request_id))
            log.record_request(
                request_id, "POST", request.path, route, 200, request.started_at, accelerated=True
            )
            request.connection.send_response(200, headers, body)
        except Exception:
            self.call_app(request)
        else:
            request.connection.close()


def _estimate_row_cost(model: Model) -> int:
    """In terms of a polynomial. A row of a spline model touches only a few of its coefficients."""
    if isinstance(model.basis, SplineBasis):
        return _SPLINE_ENTRY_COST * model.basis.entry_count * len(model.coefficients)
    return model.coefficients.size


def _match_route(request: GatewayRequest) -> tuple[str, str] | None:
    """The route and the model's reference, for a JSON, Arrow or tensor body."""
    data, content_type = request.body.buffer, request.headers.get("content-type", "")
    if "content-encoding" in request.headers:
        return None
    if match := _PREDICT_PATH.fullmatch(request.path):
        is_arrow = data.startswith(ARROW) and content_type.startswith(_ARROW_MEDIA_TYPES)
        return (_PREDICT, match[1]) if is_arrow or is_json_request(content_type, data) else None
    if (match := _INFER_PATH.fullmatch(request.path)) and not needs_isolation(data, len(data)):
        return _INFER, build_reference(match[1], match[2])
    return None


def _reject_large_read(_size: int) -> None:
    raise MemoryError


@lru_cache(maxsize=64)
def _load_options(query: str) -> dict[str, Any]:
    schema = PredictOptions()
    options: dict[str, Any] = schema.load(schema.parse_query(query.encode("latin-1").decode()))
    return options
