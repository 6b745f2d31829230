"""Decides whether a request may proceed, from its key, host and origin."""

import re

from werkzeug.datastructures import Headers
from werkzeug.http import parse_cookie

from regfit_core.errors import Forbidden, Unauthorized
from regfit_service.middleware.authentication import SESSION_COOKIE, Authenticator

SIGN_IN_PATH = "/signin"
# An orchestrator probes a process by its address, which REGFIT_ALLOWED_HOSTS cannot list.
_PROBE_PATHS = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
# None of these exposes stored data.
_PUBLIC_PATHS = re.compile(
    "|".join((*_PROBE_PATHS, r"/openapi\.json", "/docs(/.*)?", "/static/.*", SIGN_IN_PATH))
)
_SCORING_PATHS = re.compile(r"/v1/models/[^/]+/predict|/v2(/.*)?")
_PORT = re.compile(r":\d*$")

# A dict has its names in lower case.
type RequestHeaders = Headers | dict[str, str]


def is_api_path(path: str) -> bool:
    return path.startswith(("/v1/", "/v2/")) or path in ("/v1", "/v2", "/metrics")


class AccessPolicy:
    def __init__(self, authenticator: Authenticator, allowed_hosts: tuple[str, ...]) -> None:
        self._authenticator = authenticator
        self._allowed_hosts = frozenset(host.strip().lower() for host in allowed_hosts)

    def check_request(self, method: str, path: str, headers: RequestHeaders) -> None:
        """Raises Unauthorized or Forbidden."""
        if not self._authenticator.requires_key:
            if path not in _PROBE_PATHS:
                self._check_host(headers.get("host", "").lower())
            _check_site(method, path, headers)
            return

        # A web page cannot make a browser add a key, so a key needs no host or origin check.
        scheme, _, key = headers.get("authorization", "").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        role = self._authenticator.get_role(key.strip()) if is_bearer else None
        if role == "admin" or (role == "scorer" and _SCORING_PATHS.fullmatch(path)):
            return
        _check_site(method, path, headers)
        if _PUBLIC_PATHS.fullmatch(path):
            return
        if role == "scorer":
            raise Forbidden("score_key", "This key may only score. Use REGFIT_API_KEY for this.")
        if is_bearer:
            raise Unauthorized("invalid_key", "The key is wrong. Send the server's REGFIT_API_KEY.")
        # Other sites on this host share the header, and Werkzeug raises if it is not UTF-8.
        cookies = headers.get("cookie", "").encode("ascii", "replace").decode()
        token = parse_cookie(cookies).get(SESSION_COOKIE, "")
        if not self._authenticator.is_valid_session(token):
            raise Unauthorized(
                "missing_key",
                "This server needs a key. Send its REGFIT_API_KEY as 'Authorization: Bearer KEY'.",
            )

    def _check_host(self, host: str) -> None:
        """Prevents DNS rebinding."""
        if _PORT.sub("", host) not in self._allowed_hosts and host not in self._allowed_hosts:
            raise Forbidden(
                "host_not_allowed",
                f"The host {host[:80]!r} is not allowed. "
                "Add it to REGFIT_ALLOWED_HOSTS, or set REGFIT_API_KEY.",
            )


def _check_site(method: str, path: str, headers: RequestHeaders) -> None:
    is_navigation = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if _is_cross_site(headers) and (is_api_path(path) or not is_navigation):
        raise Forbidden(
            "cross_site",
            "Cross-site requests are rejected. Call the API from a program, "
            "or use the console at this server's own address.",
        )


def _is_cross_site(headers: RequestHeaders) -> bool:
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback. Origin is the fallback.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if origin := headers.get("origin"):
        return origin.partition("://")[2].lower() != headers.get("host", "").lower()
    return False
