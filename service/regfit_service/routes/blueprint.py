"""flask-smorest, adapted to the API's request parsing and error format."""

from functools import cache
from typing import Any

import flask_smorest
from flask import Request
from webargs.flaskparser import FlaskParser

from regfit_core.readers.isolation import read_isolated
from regfit_service.middleware.context import get_body, get_context
from regfit_service.middleware.error_handlers import PROBLEM_JSON
from regfit_service.schemas.base import JSON, QuerySchema
from regfit_service.schemas.resources import ProblemSchema, ProtocolErrorSchema

BINARY = "application/octet-stream"
FILE = {"type": "string", "format": "binary"}
FILE_BODIES = {
    BINARY: FILE,
    "multipart/form-data": {"type": "object", "properties": {"file": FILE}, "required": ["file"]},
}
_ERRORS = {
    422: "The request is invalid or ambiguous",
    "4XX": "Another client error",
    503: "Redis is unavailable",
    507: "The store is full",
}


@cache
def _create_schema(schema_class: type) -> Any:
    return schema_class()


class RequestParser(FlaskParser):
    def _get_schema(self, argmap: Any, req: Request) -> Any:
        """Building a schema copies every field, which costs more than loading a request."""
        return _create_schema(argmap) if isinstance(argmap, type) else argmap

    def load_querystring(self, req: Request, schema: Any) -> Any:
        return schema.parse_query(req.query_string.decode(errors="replace"))

    def parse(self, argmap: Any, *args: Any, **kwargs: Any) -> Any:
        """A JSON body needs no Content-Type, and a long one is loaded in a subprocess."""
        if kwargs.get("location") == "json":
            return read_isolated(argmap.load_body, get_body().read_bytes(), get_context().limits)
        return super().parse(argmap, *args, **kwargs)


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    ARGUMENTS_PARSER = RequestParser()

    def add_url_rule(self, rule: str, endpoint: str | None, view: Any, **options: Any) -> None:
        """Documents the endpoint as the operation id, and the errors that any route may return."""
        error = (
            {JSON: ProtocolErrorSchema} if rule.startswith("/v2") else {PROBLEM_JSON: ProblemSchema}
        )
        responses = {
            status: {"description": description, "content": _describe_content(error)}
            for status, description in _ERRORS.items()
        }
        document = self.doc(operationId=endpoint or view.__name__, responses=responses)
        super().add_url_rule(rule, endpoint, document(view), **options)

    def query(self, schema: type = QuerySchema) -> Any:
        """Passes the query's options to the view as keyword arguments, and rejects any others."""
        return self.arguments(schema, location="query", as_kwargs=True)

    def request_body(self, schemas: dict[str, Any], example: object = None) -> Any:
        """Documents, by media type, a body that the view reads itself."""
        content = _describe_content(schemas)
        if example:
            content[JSON]["example"] = example
        return self.doc(requestBody={"required": True, "content": content})


def _describe_content(schemas: dict[str, Any]) -> dict[str, Any]:
    return {media_type: {"schema": schema} for media_type, schema in schemas.items()}
