"""What the repositories share: their dependencies, pagination and uploads."""

import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

from redis import RedisError

from regfit_core.errors import Conflict, InvalidInput, StoreFull, StoreUnavailable
from regfit_core.limits import Limits
from regfit_core.storage.blobs import BlobStorage
from regfit_core.storage.files import FileStorage
from regfit_core.store.connection import Argument, Connection
from regfit_core.store.encoding import MAX_PAGE_SIZE, Document, Page, decode_text, encode_json
from regfit_core.store.idempotency import Idempotency
from regfit_core.store.keys import CHUNK_BYTES
from regfit_core.store.space.periodic import repeat_in_background
from regfit_core.store.space.quota import Quota
from regfit_core.store.space.reclamation import collect_garbage

RENEWAL_INTERVAL_S = 1.0


@dataclass(frozen=True)
class Backends:
    """Where blobs are stored, and how much may be."""

    chunks: BlobStorage
    files: FileStorage | None
    quota: Quota


@dataclass
class Repository:
    _connection: Connection
    _backends: Backends
    _limits: Limits

    def _begin_upload(self, headroom: float = 1) -> Upload:
        return Upload(self._backends, self._connection, headroom)

    def _list_page(
        self,
        key: str,
        describe: str,
        decode: Callable[..., Document],
        limit: int,
        cursor: str | None,
    ) -> Page:
        """Maps the members of sorted set `key` by the Lua function `describe`, then by `decode`."""
        check_page(limit, cursor)
        items, next_cursor = self._connection.run_query(
            f"list_page({describe}, ...)", key, limit, f"({cursor}" if cursor else "+inf"
        )
        return {"items": list(map(decode, items)), "next": decode_text(next_cursor)}


def check_page(limit: int, cursor: str | None) -> None:
    if not 1 <= limit <= MAX_PAGE_SIZE:
        raise InvalidInput(
            "invalid_limit", f"limit must be from 1 to {MAX_PAGE_SIZE}, not {limit}."
        )
    if cursor is not None and not re.fullmatch(r"[0-9]{1,15}", cursor):
        raise InvalidInput("invalid_cursor", "cursor must be the `next` of an earlier page.")


@dataclass
class Upload:
    """Prepares records for the one script that commits them.

    Up to CHUNK_BYTES of their blobs are passed as script arguments. Larger blobs are staged, count
    against the quota, and are deleted on exit unless the script committed them.
    """

    _backends: Backends
    _connection: Connection
    _headroom: float = 1
    _inline_bytes: int = 0
    _staged_files: dict[str, str] = field(default_factory=dict)  # record id -> file, or ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        # During an outage of Redis the upload's lease expires instead.
        is_outage = isinstance(error, StoreUnavailable) and isinstance(error.__cause__, RedisError)
        if self._staged_files and not is_outage:
            with suppress(StoreUnavailable):
                self._connection.run_script("end_upload", *chain(*self._staged_files.items()))
                if isinstance(error, StoreFull):
                    collect_garbage(self._connection, self._backends.files)

    @property
    def quota(self) -> bytes:
        """The current limits, for the script that commits the records."""
        return self._backends.quota.encode_limits(self._headroom)

    def stage_record(
        self,
        document: Document,
        summary: Any,
        layout: Any,
        parts: Sequence[memoryview],
        prefers_file: bool = False,
    ) -> list[Argument]:
        """Returns the arguments that parse_records reads, in lua/library/records.lua."""
        record_id, size, content = document["id"], sum(part.nbytes for part in parts), b""
        files = self._backends.files if prefers_file else None
        file = generate_file_name(record_id) if files else ""
        if self._inline_bytes + size <= CHUNK_BYTES:
            self._inline_bytes += size
            content = b"".join(parts)
        elif self.run_script("begin_upload", record_id, size, self.quota, file) != b"committed":
            self._staged_files[record_id] = file
            # One write to a slow disk or to S3 can outlast the lease.
            with repeat_in_background(self._renew_lease, RENEWAL_INTERVAL_S):
                (files or self._backends.chunks).write(file or record_id, parts, self._renew_lease)
        return [record_id, *map(encode_json, (document, summary, layout)), size, content]

    def run_script(self, name: str, *arguments: Argument) -> Any:
        """Runs a script, and raises the write error that it returns, if any."""
        reply = self._connection.run_script(name, *arguments)
        if error := self._backends.quota.build_error(reply):
            raise error
        if reply == b"upload_expired":
            raise StoreUnavailable(
                "store_unavailable", "Writing the data stalled, and nothing was stored. Try again."
            )
        return reply

    def _renew_lease(self) -> None:
        self.run_script("renew_upload", *self._staged_files)


def generate_file_name(record_id: str) -> str:
    """The suffix keeps a restored copy of a record from sharing the original's file."""
    return f"{record_id}-{secrets.token_hex(4)}"


def encode_idempotency(idempotency: Idempotency | None) -> tuple[str, str]:
    """The arguments `key_digest` and `body_digest` of a script."""
    return (idempotency.key, idempotency.body) if idempotency else ("", "")


def check_key_reuse(reply: Any) -> None:
    if reply == b"key_reused":
        raise Conflict(
            "idempotency_key_reused",
            "This Idempotency-Key was used with another body or query. Send a new key.",
        )
