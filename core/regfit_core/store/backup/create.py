"""Writes a consistent backup while the store is in use.

One script reads the indexes, the names and the unfinished jobs. Models and ended jobs are read
afterwards in batches, so that Redis keeps serving. If one was deleted meanwhile, a new snapshot is
taken, and only the records that are new in it are read. A lease defers the deletion of blobs.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import batched
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.identifiers import generate_id
from regfit_core.settings import Settings
from regfit_core.store.backup import archive
from regfit_core.store.backup.archive import BackupSummary, KeyEntry
from regfit_core.store.connection import Connection
from regfit_core.store.encoding import encode_json
from regfit_core.store.keys import FORMAT, Key
from regfit_core.store.space.periodic import repeat_in_background
from regfit_core.store.store import Store

LEASE_S = 30
MAX_SNAPSHOTS = 20


def create_backup(settings: Settings, output: IO[bytes]) -> BackupSummary:
    """`output` need not be seekable. After an exception, its content has no manifest."""
    with (
        closing(archive.open_store(settings)) as store,
        ZipFile(output, "w", compresslevel=1) as zip_file,
    ):
        with _defer_blob_deletion(store.connection):
            writer = _BackupWriter(store, zip_file)
            snapshot = writer.copy_keys()
            missing_ids = writer.copy_blobs(snapshot)
        zip_file.writestr(archive.MANIFEST, encode_json({"format": FORMAT}))
    return archive.summarize_snapshot(snapshot, missing_ids)


@contextmanager
def _defer_blob_deletion(connection: Connection) -> Iterator[None]:
    backup_id, renewals = generate_id(), []

    def renew_lease() -> None:
        renewals.append(connection.run_script("renew_backup", backup_id, LEASE_S * 1000))

    renew_lease()
    try:
        with repeat_in_background(renew_lease, LEASE_S / 10):
            yield
        renew_lease()
    finally:
        with suppress(StoreUnavailable), connection.use_client() as client:
            client.zrem(Key.BACKUPS, backup_id)
    if not all(renewals[1:]):
        raise StoreUnavailable(
            "backup_stalled", f"The backup stalled for {LEASE_S} s and may lack data. Run it again."
        )


class _BackupWriter:
    def __init__(self, store: Store, zip_file: ZipFile) -> None:
        self._store = store
        self._zip_file = zip_file
        self._blob_sizes: dict[str, int] = {}  # of each copied key; 0 for a job

    def copy_keys(self) -> dict[str, KeyEntry]:
        """Returns a snapshot whose models and ended jobs were all copied."""
        for _ in range(MAX_SNAPSHOTS):
            content = self._store.connection.run_script("read_keys")
            snapshot = archive.decode_entries(content)
            keys = [key for key in archive.list_bulk_keys(snapshot) if key not in self._blob_sizes]
            # Newest first, since those are the likeliest to be deleted before they are read.
            for batch in batched(reversed(keys), archive.KEYS_PER_CALL, strict=False):
                self._copy_batch(batch)
            vanished_keys = [key for key in keys if key not in self._blob_sizes]
            if not self._is_any_deleted(vanished_keys):
                self._zip_file.writestr(archive.SNAPSHOT, content, ZIP_DEFLATED)
                return snapshot
        raise StoreUnavailable(
            "backup_stalled", "New records were deleted faster than they were read. Run it again."
        )

    def copy_blobs(self, snapshot: dict[str, KeyEntry]) -> list[str]:
        """Returns the ids of the datasets whose blob is missing."""
        for model_id in archive.get_members(snapshot, Key.MODELS):
            self._copy_blob(model_id, self._blob_sizes.get(Key.MODEL + model_id, 0), None)
        return [
            dataset_id
            for dataset_id, fields in archive.list_datasets(snapshot).items()
            if not self._copy_blob(dataset_id, int(fields["blob_bytes"]), fields.get("file"))
        ]

    def _copy_batch(self, keys: tuple[str, ...]) -> None:
        content = self._store.connection.run_script("read_keys", *keys)
        name = f"{archive.KEYS_PREFIX}{len(self._zip_file.infolist())}.json"
        self._zip_file.writestr(name, content, ZIP_DEFLATED)
        for key, entry in archive.decode_entries(content).items():
            self._blob_sizes[key] = int(entry.value.get("blob_bytes", 0))

    def _is_any_deleted(self, keys: list[str]) -> bool:
        """A record that is missing but still indexed was evicted, and no retry would find it."""
        with self._store.connection.use_client() as client:
            return any(
                client.zscore(
                    Key.JOBS if key.startswith(Key.JOB) else Key.MODELS, key.split(":")[-1]
                )
                is None
                for key in keys
            )

    def _copy_blob(self, record_id: str, size: int, file: str | None) -> bool:
        storage = self._store.backends.files if file else self._store.backends.chunks
        if storage is None:
            raise StartupError(
                "invalid_setting",
                f"Dataset {record_id} is a file. Set REGFIT_STORAGE_URL as the server does.",
            )
        with self._zip_file.open(archive.BLOBS_PREFIX + record_id, "w", force_zip64=True) as member:
            for offset in range(0, size, archive.BLOCK_BYTES):
                buffer = memoryview(bytearray(min(archive.BLOCK_BYTES, size - offset)))
                if not storage.read_into(file or record_id, [(offset, buffer)]):
                    return False
                member.write(buffer)
        return True
