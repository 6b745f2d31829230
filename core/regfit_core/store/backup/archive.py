"""The layout of a backup. It holds no RDB data, so it restores into any supported Redis.

keys/N.json     arrays of KeyEntry: models and ended jobs
blobs/ID        the blob of each model and dataset, whether from Redis or from a file
snapshot.json   an array of KeyEntry: all other keys at one instant, which name the records above
manifest.json   the store's format
"""

from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, NamedTuple

import orjson

from regfit_core.limits import MIB
from regfit_core.settings import Settings
from regfit_core.store.keys import Key
from regfit_core.store.store import Store

MANIFEST, SNAPSHOT = "manifest.json", "snapshot.json"
KEYS_PREFIX, BLOBS_PREFIX = "keys/", "blobs/"
BLOCK_BYTES = 16 * MIB
KEYS_PER_CALL = 200
SOCKET_TIMEOUT_S = 60


class KeyEntry(NamedTuple):
    """`value` is a dict for a hash or a sorted set. Strings hold Redis's bytes as Latin-1."""

    key: str
    type: str
    value: Any
    expiry_time_ms: int


@dataclass(frozen=True)
class BackupSummary:
    counts: dict[str, int]
    missing_dataset_ids: list[str]


def decode_entries(content: bytes) -> dict[str, KeyEntry]:
    """Decodes a reply of read_keys.lua."""
    entries = {}
    for key, key_type, value, expiry_time_ms in orjson.loads(content.decode("latin-1")):
        is_mapping = key_type in ("hash", "zset")
        decoded = dict(batched(value, 2, strict=True)) if is_mapping else value
        entries[key] = KeyEntry(key, key_type, decoded, int(expiry_time_ms))
    return entries


def get_members(snapshot: dict[str, KeyEntry], key: Key) -> dict[str, str]:
    """The content of a hash or a sorted set, which may not exist."""
    members: dict[str, str] = snapshot[key].value if key in snapshot else {}
    return members


def list_bulk_keys(snapshot: dict[str, KeyEntry]) -> list[str]:
    indexes = ((Key.MODEL, Key.MODELS), (Key.JOB, Key.ENDED))
    return [prefix + member for prefix, index in indexes for member in get_members(snapshot, index)]


def list_datasets(snapshot: dict[str, KeyEntry]) -> dict[str, dict[str, str]]:
    """The hash of each dataset by its id, including those that only a job references."""
    return {
        key.removeprefix(Key.DATASET): entry.value
        for key, entry in snapshot.items()
        if key.startswith(Key.DATASET)
    }


def summarize_snapshot(snapshot: dict[str, KeyEntry], missing_ids: list[str]) -> BackupSummary:
    indexes = {"jobs": Key.JOBS, "models": Key.MODELS, "datasets": Key.DATASETS}
    counts = {name: len(get_members(snapshot, key)) for name, key in indexes.items()}
    return BackupSummary(counts, missing_ids)


def open_store(settings: Settings) -> Store:
    """A store whose calls may take as long as a snapshot does."""
    separator = "&" if "?" in settings.redis_url else "?"
    url = f"{settings.redis_url}{separator}socket_timeout={SOCKET_TIMEOUT_S}"
    return Store(replace(settings, redis_url=url))
