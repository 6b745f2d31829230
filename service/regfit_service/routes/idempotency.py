"""Identifies a request whose body is a file, so that its retry stores nothing new."""

import io
import zlib
from pathlib import Path
from typing import Any

from regfit_core.limits import MIB
from regfit_core.store import Idempotency


def build_idempotency(
    key: str | None, source: bytes | Path, options: dict[str, Any]
) -> Idempotency | None:
    """The checksum only detects a key reused by mistake. SHA-256 would slow a large upload."""
    if not key:
        return None
    checksum = 0
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        while block := file.read(MIB):
            checksum = zlib.crc32(block, checksum)
        fingerprint = file.tell(), checksum, sorted(options.items())
    return Idempotency.from_request(key, repr(fingerprint).encode())
