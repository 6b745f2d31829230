"""/openapi.json and Swagger UI, whose URLs follow the prefix of a proxy."""

import json
from typing import Any

from apispec import APISpec
from flask import Flask, Response, render_template, request
from flask_swagger_ui import get_swaggerui_blueprint

from regfit_service.schemas.base import JSON

# By default, Swagger UI would send the OpenAPI document to Swagger's own validator.
_UI_CONFIG = {"dom_id": "#swagger-ui", "deepLinking": True, "validatorUrl": None}


def register_documentation(app: Flask, spec: APISpec) -> None:
    document = spec.to_dict()
    _adapt_to_generators(document)

    @app.get("/openapi.json")
    def get_openapi_document() -> Response:
        servers = {"servers": [{"url": request.script_root}]} if request.script_root else {}
        return Response(json.dumps(document | servers, indent=2), content_type=JSON)

    # The blueprint serves the assets. Its own page has fixed URLs, so these routes precede it.
    @app.get("/docs")
    @app.get("/docs/")
    @app.get("/docs/index.html")
    def show_swagger_ui() -> str:
        return render_template(
            "index.template.html",
            app_name="regfit API",
            base_url=f"{request.script_root}/docs",
            config_json=json.dumps(_UI_CONFIG | {"url": f"{request.script_root}/openapi.json"}),
        )

    app.register_blueprint(get_swaggerui_blueprint("/docs", "/openapi.json"))


def _adapt_to_generators(document: dict[str, Any]) -> None:
    for schema in document["components"]["schemas"].values():
        for field in schema.get("properties", {}).values():
            _move_default_to_description(field, field)
    for path, operations in document["paths"].items():
        operation = operations.get("post", {})
        for parameter in operation.get("parameters", []):
            _move_default_to_description(parameter["schema"], parameter)
        if "{" in path:
            _move_quote_to_description(operation)


def _move_default_to_description(schema: dict[str, Any], described: dict[str, Any]) -> None:
    """openapi-typescript makes a property with a `default` required. openapi-python-client always
    sends one, and an option for table files is rejected beside JSON.
    """
    if "default" in schema:
        note = f"By default, {json.dumps(schema.pop('default'))}."
        described["description"] = f"{described.get('description', '')} {note}".lstrip()


def _move_quote_to_description(operation: dict[str, Any]) -> None:
    """In openapi-python-client, a parameter `quote` shadows the function that encodes the path."""
    for parameter in operation.get("parameters", []):
        if parameter["name"] == "quote":
            operation["parameters"].remove(parameter)
            note = f"It also takes the query option `quote`. {parameter['description']}"
            operation["description"] = f"{operation.get('description', '')}\n\n{note}".lstrip()
