"""Loads a backup into an empty store.

Until the last command, the store's format is RESTORING_FORMAT, so no process uses a partial store.
A restore that was interrupted can be run again.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import batched
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from regfit_core.errors import Conflict, InvalidInput
from regfit_core.identifiers import is_id
from regfit_core.settings import Settings
from regfit_core.store.backup import archive
from regfit_core.store.backup.archive import BackupSummary, KeyEntry
from regfit_core.store.blobs import RedisBlobStorage
from regfit_core.store.encoding import decode_json
from regfit_core.store.keys import CHUNK_BYTES, FORMAT, RESTORING_FORMAT, Key
from regfit_core.store.repository import generate_file_name
from regfit_core.store.space.reclamation import delete_garbage_file
from regfit_core.store.store import Store

# The state of processes and of writes in progress, which does not apply to another store.
_TRANSIENT_PREFIXES = (
    *(Key.WORKERS, Key.SUBSCRIBERS, Key.SUBSCRIBER_LEASES),
    *(Key.TASKS, Key.UPLOADS, Key.UPLOAD_SIZES),
    *(Key.GARBAGE, Key.BACKUPS, Key.RETAINED, "regfit:_kombu"),
)
_FINAL_KEYS = (Key.FORMAT, Key.STORED_BYTES, Key.STORAGE)


def restore_backup(settings: Settings, file: IO[bytes]) -> BackupSummary:
    """Large datasets go to the storage that `settings` names, wherever they were before."""
    with _open_archive(file) as zip_file, closing(archive.open_store(settings)) as store:
        snapshot = archive.decode_entries(zip_file.read(archive.SNAPSHOT))
        _claim_store(store)
        bulk_keys = set(archive.list_bulk_keys(snapshot))
        for name in zip_file.namelist():
            if name.startswith(archive.KEYS_PREFIX):
                entries = archive.decode_entries(zip_file.read(name)).values()
                _write_entries(store, (entry for entry in entries if entry.key in bulk_keys))

        chunks = RedisBlobStorage(store.connection, ttl_s=None)
        for model_id in archive.get_members(snapshot, Key.MODELS):
            chunks.write(model_id, _read_blob(zip_file, model_id), lambda: None)
        datasets = archive.list_datasets(snapshot)
        missing_ids = [
            dataset_id
            for dataset_id, fields in datasets.items()
            if not _restore_dataset(store, chunks, zip_file, dataset_id, fields)
        ]

        excluded = (*_TRANSIENT_PREFIXES, *_FINAL_KEYS)
        _write_entries(
            store, (each for each in snapshot.values() if not each.key.startswith(excluded))
        )
        file_bytes = sum(int(each["blob_bytes"]) for each in datasets.values() if "file" in each)
        with store.connection.use_client() as client:
            transaction = client.pipeline()
            transaction.delete(Key.GARBAGE).hset(Key.STORAGE, "file_bytes", file_bytes)
            transaction.set(Key.STORED_BYTES, _count_stored_bytes(snapshot))
            transaction.set(Key.FORMAT, FORMAT).execute()
    return archive.summarize_snapshot(snapshot, missing_ids)


def _open_archive(file: IO[bytes]) -> ZipFile:
    """Verifies every checksum, before the store is changed."""
    try:
        zip_file = ZipFile(file)
        stored_format = decode_json(zip_file.read(archive.MANIFEST))["format"]
        if zip_file.testzip():
            raise BadZipFile
    except (BadZipFile, KeyError, TypeError, ValueError, EOFError, zlib.error) as error:
        raise InvalidInput(
            "invalid_backup", "The file is not from `regfit backup`, or is incomplete or damaged."
        ) from error
    if stored_format > FORMAT:
        raise InvalidInput(
            "invalid_backup",
            f"The backup has format {stored_format}, and this release reads format {FORMAT}. "
            "Upgrade regfit.",
        )
    return zip_file


def _claim_store(store: Store) -> None:
    """Marks an empty store as being restored, and removes what an interrupted restore wrote."""
    files = store.backends.files
    if files:
        files.check()
    with store.connection.use_client() as client:
        is_interrupted = int(client.get(Key.FORMAT) or 0) == RESTORING_FORMAT
        if not (is_interrupted or store.connection.run_script("begin_restore", RESTORING_FORMAT)):
            raise Conflict(
                "store_not_empty",
                "The store holds jobs, models or datasets, so nothing was restored. Restore into "
                "a new data directory or an empty Redis database.",
            )
        if files:
            for member in client.zrange(Key.GARBAGE, 0, -1):
                delete_garbage_file(files, member)
        if is_interrupted:
            keys = (key for key in client.scan_iter("regfit:*", 1000) if key != Key.FORMAT.encode())
            for batch in batched(keys, archive.KEYS_PER_CALL, strict=False):
                client.delete(*batch)


def _restore_dataset(
    store: Store,
    chunks: RedisBlobStorage,
    zip_file: ZipFile,
    dataset_id: str,
    fields: dict[str, str],
) -> bool:
    """Writes the blob, and updates the `file` of `fields`. Returns False if the blob is missing."""
    if not is_id(dataset_id):
        raise InvalidInput("invalid_backup", f"The backup has an invalid id, {dataset_id[:80]!r}.")
    size, files = int(fields["blob_bytes"]), store.backends.files
    fields["file"] = generate_file_name(dataset_id)
    if zip_file.getinfo(archive.BLOBS_PREFIX + dataset_id).file_size != size:
        return False
    if files and size > CHUNK_BYTES:
        # The next restore deletes the file if this one is interrupted.
        with store.connection.use_client() as client:
            client.zadd(Key.GARBAGE, {fields["file"]: 0})
        files.write(fields["file"], _read_blob(zip_file, dataset_id), lambda: None)
    else:
        del fields["file"]
        chunks.write(dataset_id, _read_blob(zip_file, dataset_id), lambda: None)
    return True


def _read_blob(zip_file: ZipFile, record_id: str) -> Iterator[memoryview]:
    with zip_file.open(archive.BLOBS_PREFIX + record_id) as member:
        while block := member.read(archive.BLOCK_BYTES):
            yield memoryview(block)


def _count_stored_bytes(snapshot: dict[str, KeyEntry]) -> int:
    """The quota in use, without the uploads in progress and the blobs of deleted records."""
    upload_sizes = archive.get_members(snapshot, Key.UPLOAD_SIZES)
    excluded_sizes = [
        *(upload_sizes[record_id] for record_id in archive.get_members(snapshot, Key.UPLOADS)),
        *archive.get_members(snapshot, Key.RETAINED).values(),
    ]
    stored_bytes = int(snapshot[Key.STORED_BYTES].value) if Key.STORED_BYTES in snapshot else 0
    return stored_bytes - sum(map(int, excluded_sizes))


def _write_entries(store: Store, entries: Iterable[KeyEntry]) -> None:
    for batch in batched(entries, archive.KEYS_PER_CALL, strict=False):
        with store.connection.use_client() as client:
            pipeline = client.pipeline(transaction=False)
            for entry in batch:
                _queue_entry(pipeline, entry)
            pipeline.execute()


def _queue_entry(pipeline: Any, entry: KeyEntry) -> None:
    key, value = entry.key.encode("latin-1"), entry.value
    match entry.type:
        case "string":
            command, arguments = "SET", [value]
        case "hash":
            command, arguments = "HSET", [each for pair in value.items() for each in pair]
        case "zset":
            command, arguments = "ZADD", [each for pair in value.items() for each in pair[::-1]]
        case _:
            command, arguments = {"set": "SADD", "list": "RPUSH"}[entry.type], value
    pipeline.execute_command(command, key, *(each.encode("latin-1") for each in arguments))
    if entry.expiry_time_ms > 0:
        pipeline.pexpireat(key, entry.expiry_time_ms)
