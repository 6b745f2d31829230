"""Names, their versions and their aliases: the mutable references to models."""

import re
from functools import partial
from typing import Any

from regfit_core.errors import Conflict, NotFound
from regfit_core.identifiers import DEFAULT_ALIAS, LATEST, NAME_PATTERN, check_alias, is_id
from regfit_core.store.connection import call_on_primary
from regfit_core.store.encoding import Document, Page, decode_hash
from regfit_core.store.keys import Key
from regfit_core.store.repository import Repository

_VERSION_REF = re.compile(rf"({NAME_PATTERN.pattern})@([0-9]{{1,15}})")
_ALIAS_REF = re.compile(rf"({NAME_PATTERN.pattern})(?:@({NAME_PATTERN.pattern}))?")


class NameRegistry(Repository):
    """A name's document is `{"name", "latest", "versions", "aliases"}`: its latest version, how
    many versions it has, and the version of each alias.
    """

    def resolve(self, ref: str) -> str:
        """The id of the model that `ref` means now. An id is returned as it is, unchecked.

        One command, which fails at once while the circuit breaker is open.
        """
        if is_id(ref):
            return ref
        with self._connection.use_client(recovery_timeout_s=0) as client:
            model_id = _decode_first_id(_look_up_ids(client, ref))
        if model_id is None:
            raise build_model_not_found_error(ref)
        return model_id

    async def try_resolve(self, ref: str) -> str | None:
        """For an event loop, at a third of the cost of `resolve` on a thread. On None, use that."""
        return _decode_first_id(await self._connection.try_async(partial(_look_up_ids, ref=ref)))

    def get(self, name: str) -> Document:
        reply = self._connection.run_query("describe_name(...)", name)
        if reply is None:
            raise build_model_not_found_error(name)
        return _decode_name(reply)

    def list_page(self, limit: int = 50, cursor: str | None = None) -> Page:
        """The most recently published first."""
        return self._list_page(Key.NAMES, "describe_name", _decode_name, limit, cursor)

    def set_alias(
        self, name: str, alias: str, version: int, expected_version: int | None = None
    ) -> Document:
        """Returns `{"name", "alias", "version", "model_id", "previous_version"}`.

        With `expected_version` (0 for "not set"), raises Conflict if the alias points elsewhere.
        """
        check_alias(alias)
        expected = "" if expected_version is None else expected_version
        reply = self._connection.run_script("set_alias", name, alias, version, expected)
        if reply is None:
            raise build_model_not_found_error(f"{name}@{version}")
        model_id, previous = reply
        if model_id is None:
            state = f"points to version {previous}" if previous else "is not set"
            raise Conflict(
                "alias_moved",
                f"{name}@{alias} {state}, which is not what was expected. Read it again and retry.",
            )
        return {
            "name": name,
            "alias": alias,
            "version": version,
            "model_id": model_id.decode(),
            "previous_version": previous or None,
        }

    def remove_alias(self, name: str, alias: str) -> None:
        check_alias(alias)
        if not self._connection.run_script("remove_alias", name, alias):
            raise NotFound("alias_not_found", f"{name[:80]!r} has no alias {alias!r}.")


def split_version(ref: str) -> tuple[str, int] | None:
    """("houses", 3) for "houses@3"; None for any other kind of reference."""
    match = _VERSION_REF.fullmatch(ref)
    return (match[1], int(match[2])) if match else None


def build_model_not_found_error(ref: str) -> NotFound:
    return NotFound(
        "model_not_found", f"There is no model {ref[:140]!r}. GET /v1/models lists the models."
    )


def _look_up_ids(client: Any, ref: str) -> Any:
    """The candidate ids in order of precedence; an awaitable if `client` is asynchronous."""
    if numbered := split_version(ref):
        name, version = numbered
        return call_on_primary(client, "ZRANGE", Key.VERSIONS + name, version, version, "BYSCORE")
    if aliased := _ALIAS_REF.fullmatch(ref):
        name, alias = aliased.groups()
        aliases = [alias] if alias else [DEFAULT_ALIAS, LATEST]
        return call_on_primary(client, "HMGET", Key.ALIASES + name, *aliases)
    raise build_model_not_found_error(ref)


def _decode_first_id(ids: list[bytes | None] | None) -> str | None:
    return next((model_id.decode() for model_id in ids or () if model_id), None)


def _decode_name(reply: list[Any]) -> Document:
    name, count, pairs = reply
    aliases = {alias: int(version) for alias, version in sorted(decode_hash(pairs).items())}
    latest = aliases.pop(LATEST)
    return {"name": name.decode(), "latest": latest, "versions": count, "aliases": aliases}
