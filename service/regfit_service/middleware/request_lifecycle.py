"""The Flask hooks that run before and after every request."""

from time import perf_counter
from urllib.parse import quote

from flask import Flask, Response, g, redirect, request
from flask.typing import ResponseReturnValue
from structlog.contextvars import bind_contextvars, unbind_contextvars
from werkzeug.exceptions import HTTPException

from regfit_core.errors import Forbidden, Unauthorized
from regfit_core.identifiers import is_id
from regfit_service.middleware.authorization import SIGN_IN_PATH, is_api_path
from regfit_service.middleware.context import get_context
from regfit_service.middleware.error_handlers import build_error_response

SECURITY_HEADERS = (("X-Content-Type-Options", "nosniff"), ("X-Frame-Options", "DENY"))


def register_middleware(app: Flask) -> None:
    app.before_request(_start_request)
    app.before_request(_check_access)
    app.after_request(_finish_request)
    app.teardown_request(_release_resources)
    for error_class in (Exception, HTTPException):
        app.register_error_handler(error_class, build_error_response)


def _start_request() -> None:
    g.started_at = perf_counter()
    g.request_id = get_context().request_log.assign_id(request.headers.get("x-request-id"))
    bind_contextvars(request_id=g.request_id)
    if is_id(job_id := (request.view_args or {}).get("job_id", "")):
        bind_contextvars(job_id=job_id)


def _check_access() -> ResponseReturnValue | None:
    try:
        get_context().access_policy.check_request(request.method, request.path, request.headers)
    except (Unauthorized, Forbidden) as error:
        if isinstance(error, Forbidden) or request.method != "GET" or is_api_path(request.path):
            return build_error_response(error)
        target = b"?".join(filter(None, (request.path.encode(), request.query_string)))
        return redirect(f"{SIGN_IN_PATH}?next={quote(target)}", 303)
    return None


def _finish_request(response: Response) -> Response:
    response.headers.extend([*SECURITY_HEADERS, ("X-Request-Id", g.request_id)])
    if request.script_root and response.headers.get("Location", "").startswith("/"):
        response.location = request.script_root + response.location
    if response.status_code == 204:
        del response.headers["Content-Type"]
    # Inference has one route label, with or without a version.
    route = str(request.url_rule or "other").replace("/versions/<version>/infer", "/infer")
    get_context().request_log.record_request(
        g.request_id, request.method, request.path, route, response.status_code, g.started_at
    )
    return response


def _release_resources(_error: BaseException | None) -> None:
    unbind_contextvars("request_id", "job_id")
    if "body" in g:
        g.pop("body").close()
