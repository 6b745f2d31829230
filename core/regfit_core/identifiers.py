"""Ids, and the rules that keep names, aliases and versions from being mistaken for each other."""

import re
import secrets

from regfit_core.errors import InvalidInput

ID_PATTERN = re.compile(r"[0-9a-f]{24}")
NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
LATEST = "latest"
DEFAULT_ALIAS = "prod"


def generate_id() -> str:
    return secrets.token_hex(12)


def is_id(text: str) -> bool:
    return ID_PATTERN.fullmatch(text) is not None


def check_name(name: str) -> None:
    _check_spelling("name", name)
    if is_id(name):
        raise InvalidInput("invalid_name", f"The name {name!r} looks like an id. Choose another.")


def check_alias(alias: str) -> None:
    _check_spelling("alias", alias)
    if alias.isdigit() or alias == LATEST:
        raise InvalidInput(
            "invalid_alias",
            f"The alias {alias!r} would be read as a version. Choose a word such as 'prod'.",
        )


def _check_spelling(role: str, text: str) -> None:
    if not NAME_PATTERN.fullmatch(text):
        raise InvalidInput(
            f"invalid_{role}",
            f"The {role} {text[:80]!r} must be 1 to 64 letters, digits, '_', '.' or '-', "
            "and start with a letter or digit.",
        )
