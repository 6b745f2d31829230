"""Conversions between Redis's replies and the JSON documents of the API."""

from datetime import UTC, datetime
from itertools import batched
from typing import Any, TypedDict

import orjson

Document = dict[str, Any]
MAX_PAGE_SIZE = 1_000


class Page(TypedDict):
    """Newest first. `next` is the cursor of the following page, or None on the last."""

    items: list[Document]
    next: str | None


def encode_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def decode_json(stored: bytes | None, default: Any = None) -> Any:
    return default if stored is None else orjson.loads(stored)


def decode_text(stored: bytes | None) -> str | None:
    return None if stored is None else stored.decode()


def decode_hash(flat_pairs: list[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in batched(flat_pairs, 2, strict=True)}


def format_timestamp(milliseconds: bytes | None) -> str | None:
    if milliseconds is None:
        return None
    time = datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
