"""Assembles the Flask application."""

from importlib.metadata import version
from typing import Any

import structlog
from flask import Flask, Response
from flask.json.provider import DefaultJSONProvider
from flask_smorest import Api

from regfit_core.logs import configure_logging
from regfit_core.settings import Settings
from regfit_service import console
from regfit_service.middleware.context import EXTENSION_NAME, AppContext
from regfit_service.middleware.proxies import TrustedProxyFix
from regfit_service.middleware.request_lifecycle import register_middleware
from regfit_service.middleware.startup_checks import check_keys, check_store
from regfit_service.routes import BLUEPRINTS
from regfit_service.routes.documentation import register_documentation
from regfit_service.schemas.base import JSON, dump_json
from regfit_service.schemas.options import document_exclusive_bounds


class OrjsonProvider(DefaultJSONProvider):
    def response(self, *args: Any, **kwargs: Any) -> Response:
        return Response(dump_json(self._prepare_response_obj(args, kwargs)), content_type=JSON)


def build_app(settings: Settings) -> Flask:
    if not structlog.is_configured():
        configure_logging(settings.log_level)
    check_keys(settings)
    check_store(settings)
    app = Flask(__name__, static_folder=None)
    app.extensions[EXTENSION_NAME] = AppContext(settings)
    app.json = OrjsonProvider(app)
    app.url_map.merge_slashes = False
    _register_api(app)
    app.register_blueprint(console.blueprint)
    # Last, so that its error handlers replace flask-smorest's.
    register_middleware(app)
    if settings.trusted_proxies:
        app.wsgi_app = TrustedProxyFix(app.wsgi_app, settings.trusted_proxies)  # type: ignore[method-assign]
    return app


def _register_api(app: Flask) -> None:
    app.config.update(
        API_TITLE="regfit",
        API_VERSION=version("regfit"),
        OPENAPI_VERSION="3.1.0",
        API_SPEC_OPTIONS={"security": [{"key": []}, {}]},
    )
    api = Api(app)
    api.DEFAULT_ERROR_RESPONSE_NAME = None
    api.spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    api.ma_plugin.converter.add_attribute_function(document_exclusive_bounds)
    for blueprint in BLUEPRINTS:
        api.register_blueprint(blueprint)
    register_documentation(app, api.spec)
