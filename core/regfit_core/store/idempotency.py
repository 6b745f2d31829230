"""What makes a retried POST safe."""

import hashlib
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Idempotency:
    """The digests of an Idempotency-Key and of its request."""

    key: str
    body: str

    @classmethod
    def from_request(cls, key: str, body: bytes) -> Self:
        return cls(hashlib.sha256(key.encode()).hexdigest(), hashlib.sha256(body).hexdigest())
