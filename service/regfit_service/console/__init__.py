"""The web console. Pages are rendered here, and make all their changes through /v1."""

from flask import Blueprint, Response, g, render_template, request

from regfit_service.console import filters, model_page, pages, signin
from regfit_service.middleware.authorization import is_api_path
from regfit_service.middleware.context import get_context
from regfit_service.middleware.error_handlers import build_error_response, describe_error

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

blueprint = Blueprint(
    "console",
    __name__,
    template_folder="templates",
    static_folder="static",
    static_url_path="/static",
)
for module in (pages, model_page, signin):
    blueprint.register_blueprint(module.blueprint)
for template_filter in filters.FILTERS:
    blueprint.add_app_template_filter(template_filter)


@blueprint.app_context_processor
def _get_template_context() -> dict[str, object]:
    return {"keys_required": get_context().authenticator.requires_key, "root": request.script_root}


@blueprint.after_request
def _add_security_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
    # Pages show stored data, which must not outlive a sign-out or a deletion.
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@blueprint.errorhandler(Exception)
def _render_error_page(error: Exception) -> Response:
    problem = describe_error(error)
    page = render_template("error.html", problem=problem, request_id=g.request_id)
    return _add_security_headers(Response(page, problem.status))


@blueprint.app_errorhandler(404)
def _handle_unknown_url(error: Exception) -> Response:
    return build_error_response(error) if is_api_path(request.path) else _render_error_page(error)
