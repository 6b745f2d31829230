"""Exchanges the API key for a session cookie."""

import re

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue

from regfit_service.middleware.authentication import SESSION_COOKIE, SESSION_TTL_S
from regfit_service.middleware.authorization import SIGN_IN_PATH
from regfit_service.middleware.concurrency_limits import Busy
from regfit_service.middleware.context import get_context
from regfit_service.middleware.error_handlers import build_error_response

# Browsers read "//host" and "/\host" as another site, and ignore tabs and line ends in a URL.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")
_MAX_FORM_BYTES = 2**13

blueprint = Blueprint("signin", __name__)
blueprint.register_error_handler(Busy, build_error_response)


@blueprint.route(SIGN_IN_PATH, methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    authenticator, target = get_context().authenticator, request.args.get("next", "")
    response = redirect(target if _LOCAL_PATH.fullmatch(target) else "/", 303)
    if not authenticator.requires_key:
        return response
    if request.method != "POST":
        return render_template("signin.html", refused=False)
    request.max_content_length = _MAX_FORM_BYTES
    with get_context().concurrency.sign_ins.acquire_slot():
        token = authenticator.create_session(request.form.get("key", "").strip())
    if token is None:
        return render_template("signin.html", refused=True), 403
    is_https = request.is_secure or request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(
        SESSION_COOKIE,
        token,
        SESSION_TTL_S,
        path=request.script_root or "/",
        secure=is_https,
        httponly=True,
        samesite="Strict",
    )
    return response


@blueprint.post("/signout")
def sign_out() -> ResponseReturnValue:
    response = redirect(SIGN_IN_PATH, 303)
    response.delete_cookie(SESSION_COOKIE, path=request.script_root or "/")
    return response
