"""The one mapping from exceptions to HTTP."""

from http import HTTPStatus
from typing import NamedTuple

import structlog
from flask import Response, g, jsonify, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from regfit_core import errors
from regfit_service.middleware.concurrency_limits import Busy

PROBLEM_JSON = "application/problem+json"
_STATUSES: dict[type[errors.RegfitError], int] = {
    errors.Malformed: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.FitFailed: 422,
    errors.QueueFull: 429,
    Busy: 429,
    errors.StoreUnavailable: 503,
    errors.StoreFull: 507,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "1"},
}


class Problem(NamedTuple):
    status: int
    code: str
    detail: str


def describe_error(error: Exception) -> Problem:
    for error_class, status in _STATUSES.items():
        if isinstance(error, error_class):
            return Problem(status, error.code, error.detail)
    if isinstance(error, MethodNotAllowed):
        return Problem(405, "method_not_allowed", f"This URL takes only {_list_methods(error)}.")
    if isinstance(error, HTTPException) and error.code == 404:
        return Problem(404, "not_found", "There is no such URL. /docs lists the routes.")
    if isinstance(error, HTTPException) and error.code and error.code < 500:
        return Problem(error.code, HTTPStatus(error.code).name.lower(), error.description or "")
    structlog.get_logger().error("unexpected error", exc_info=error)
    return Problem(
        500, "internal_error", "The server failed. Its log has the cause, under this request's id."
    )


def build_error_response(error: Exception) -> Response:
    """RFC 9457 problem JSON, except under /v2, whose protocol defines its own error format."""
    problem = describe_error(error)
    if f"{request.path}/".startswith("/v2/"):
        response = jsonify(error=problem.detail)
    else:
        title = HTTPStatus(problem.status).phrase
        response = jsonify(
            type="about:blank", title=title, **problem._asdict(), request_id=g.request_id
        )
        response.content_type = PROBLEM_JSON
    response.status_code = problem.status
    response.headers.update(_HEADERS.get(problem.status, {}))
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = _list_methods(error)
    return response


def _list_methods(error: MethodNotAllowed) -> str:
    return ", ".join(sorted(error.valid_methods or ()))
