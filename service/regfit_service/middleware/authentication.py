"""Identifies the caller by one of the two keys, or by the console's session cookie."""

import hashlib
import hmac
from typing import Literal

from itsdangerous import TimestampSigner

from regfit_core.settings import Settings

SESSION_COOKIE = "regfit_session"
SESSION_TTL_S = 7 * 24 * 3600


class Authenticator:
    """Every comparison takes constant time. Changing the API key invalidates all sessions."""

    def __init__(self, settings: Settings) -> None:
        self._api_key = (settings.api_key or "").encode()
        self._score_key = (settings.score_key or "").encode()
        self._signer = TimestampSigner(self._api_key, SESSION_COOKIE, digest_method=hashlib.sha256)
        self.requires_key = bool(self._api_key or self._score_key)

    def get_role(self, key: str) -> Literal["admin", "scorer"] | None:
        if not key:
            return None
        if hmac.compare_digest(key.encode(), self._api_key):
            return "admin"
        return "scorer" if hmac.compare_digest(key.encode(), self._score_key) else None

    def create_session(self, key: str) -> str | None:
        """The cookie's value, if `key` is the API key."""
        return self._signer.sign("admin").decode() if self.get_role(key) == "admin" else None

    def is_valid_session(self, token: str) -> bool:
        return bool(self._api_key) and self._signer.validate(token, SESSION_TTL_S)
