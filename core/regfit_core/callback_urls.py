"""Which URLs a callback may go to. The API checks at submission, and a worker before each POST."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import httpx

from regfit_core.errors import InvalidInput

MAX_URL_LENGTH = 2_048
# After one decoding: a dot segment, a backslash or a second encoding, which a receiver may resolve.
_AMBIGUOUS_PATH = re.compile(r"/\.\.?(?![^/;?#\s\0])|\\|%")


def normalize_callback_url(text: str, roots: Sequence[str]) -> str:
    """The URL as httpx sends it. Raises InvalidInput unless that is under one of `roots`."""
    if not roots:
        raise InvalidInput(
            "callbacks_disabled",
            "This server sends no callbacks. Remove 'callback_url', or set REGFIT_CALLBACK_ROOTS "
            "and REGFIT_CALLBACK_SECRET.",
        )
    url = _parse_url(text)
    if url is None:
        raise InvalidInput(
            "invalid_callback_url",
            f"'callback_url' must be an http:// or https:// URL of at most {MAX_URL_LENGTH:,} "
            "characters, with no user, fragment, backslash or encoded dot segment.",
        )
    if not any(_is_under_root(url, root) for root in map(_parse_url, roots) if root):
        raise InvalidInput(
            "callback_not_allowed",
            f"'callback_url' is {str(url)[:200]!r}, which is under none of REGFIT_CALLBACK_ROOTS.",
        )
    return str(url)


def _parse_url(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
        # Parsing again drops a default port that followed an upper-case scheme.
        url = httpx.URL(str(url))
        has_origin = url.scheme in ("http", "https") and url.host
    except httpx.InvalidURL, UnicodeError:
        return None
    is_ambiguous = url.userinfo or "#" in text or _AMBIGUOUS_PATH.search(unquote(_get_path(url)))
    return url if has_origin and not is_ambiguous and len(text) <= MAX_URL_LENGTH else None


def _get_path(url: httpx.URL) -> str:
    return url.raw_path.decode().partition("?")[0]


def _is_under_root(url: httpx.URL, root: httpx.URL) -> bool:
    """Compares whole segments, so /hooks does not admit /hooks-admin."""
    has_origin = (url.scheme, url.raw_host, url.port) == (root.scheme, root.raw_host, root.port)
    return has_origin and f"{_get_path(url)}/".startswith(f"{_get_path(root).rstrip('/')}/")
