"""Names and their aliases. Moving an alias is a deployment or a rollback."""

from typing import Any

from regfit_core.store import Document, Page
from regfit_service.middleware.context import get_context
from regfit_service.routes.blueprint import Blueprint
from regfit_service.schemas.resource_requests import AliasRequestSchema, PageOptions
from regfit_service.schemas.resources import AliasSchema, NameSchema, build_page_schema

blueprint = Blueprint("names", __name__, description="Versions and aliases of published models.")


@blueprint.get("/v1/names")
@blueprint.query(PageOptions)
@blueprint.response(200, build_page_schema(NameSchema))
def list_names(**options: Any) -> Page:
    """List names, the most recently published first"""
    return get_context().store.names.list_page(**options)


@blueprint.get("/v1/models/<name>/aliases")
@blueprint.query()
@blueprint.response(200, NameSchema)
def list_aliases(name: str) -> Document:
    """Get a name's aliases and latest version"""
    return get_context().store.names.get(name)


@blueprint.put("/v1/models/<name>/aliases/<alias>")
@blueprint.query()
@blueprint.arguments(AliasRequestSchema)
@blueprint.response(200, AliasSchema)
def set_alias(versions: dict[str, int], name: str, alias: str) -> Document:
    """Point an alias at a version"""
    document = get_context().store.names.set_alias(name, alias, **versions)
    get_context().models.wait_for_propagation(is_strict=True)
    return document


@blueprint.delete("/v1/models/<name>/aliases/<alias>")
@blueprint.query()
@blueprint.response(204)
def remove_alias(name: str, alias: str) -> None:
    """Remove an alias"""
    get_context().store.names.remove_alias(name, alias)
    get_context().models.wait_for_propagation(is_strict=True)
