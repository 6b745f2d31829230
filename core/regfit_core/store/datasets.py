"""Tables, stored column by column so that a job loads only the columns that it needs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from regfit_core.errors import NotFound, StoreUnavailable
from regfit_core.identifiers import generate_id
from regfit_core.storage.blobs import Ranges
from regfit_core.storage.column_codec import pack_column, unpack_column
from regfit_core.store.connection import Argument
from regfit_core.store.encoding import Document, Page, decode_json, format_timestamp
from regfit_core.store.idempotency import Idempotency
from regfit_core.store.keys import Key
from regfit_core.store.repository import Repository, Upload, check_key_reuse, encode_idempotency
from regfit_core.store.space.reclamation import collect_garbage
from regfit_core.tables.summary import ColumnSummary, summarize_table
from regfit_core.tables.table import Table


class OpenedDataset(NamedTuple):
    """The reply of open_dataset in lua/library/datasets.lua."""

    id: bytes
    document: bytes | None
    layout: bytes | None
    inline_blob: bytes | None
    file: bytes | None


class DatasetRepository(Repository):
    """A dataset's document has `id`, `name`, `rows`, `columns` (each a ColumnSummary),
    `warnings`, `bytes` and `created_at`.
    """

    def add(
        self,
        table: Table,
        name: str | None = None,
        temporary: bool = False,
        idempotency: Idempotency | None = None,
    ) -> Document:
        """Stores a table atomically. `name` is a display label, such as a file name.

        A temporary dataset is unlisted, and is deleted when its job ends or after an hour unused.
        A repeated `idempotency` returns the first dataset, or raises Conflict.
        """
        with self._begin_upload() as upload:
            dataset = stage_dataset(upload, generate_id(), table, name=name)
            lifetime = "temporary" if temporary else "lasting"
            key = encode_idempotency(idempotency)
            return _decode_dataset(
                upload.run_script("add_dataset", upload.quota, lifetime, *key, *dataset)
            )

    def replay(self, idempotency: Idempotency) -> Document | None:
        """The dataset created with this key, if any. Raises Conflict if its request differed."""
        reply = self._connection.run_query("replay_dataset(...)", *encode_idempotency(idempotency))
        return None if reply is None else _decode_dataset(reply)

    def get(self, dataset_id: str) -> Document:
        reply = self._connection.run_query("describe_dataset(...)", dataset_id)
        if reply is None:
            raise build_dataset_not_found_error(dataset_id)
        return _decode_dataset(reply)

    def list_page(self, limit: int = 50, cursor: str | None = None) -> Page:
        return self._list_page(Key.DATASETS, "describe_dataset", _decode_dataset, limit, cursor)

    def delete(self, dataset_id: str) -> None:
        """The blob is retained until the accepted jobs that reference it have ended."""
        if not self._connection.run_script("delete_dataset", dataset_id):
            raise build_dataset_not_found_error(dataset_id)
        # During an outage the file is deleted later, in the background.
        with suppress(StoreUnavailable):
            collect_garbage(self._connection, self._backends.files)

    def load(self, dataset_id: str, columns: Collection[str] | None = None) -> Table:
        """All columns, or those of the given names that exist, in the dataset's order."""
        reply = self._connection.run_query(
            "describe_dataset(...) and open_dataset(...)", dataset_id
        )
        if reply is None:
            raise build_dataset_not_found_error(dataset_id)
        return self.load_opened(OpenedDataset(*reply), columns)[0]

    def load_opened(
        self, dataset: OpenedDataset, columns: Collection[str] | None
    ) -> tuple[Table, list[ColumnSummary]]:
        """As `load`, with the summaries of all columns. It also reads a deleted dataset."""
        dataset_id = dataset.id.decode()
        if dataset.document is None:
            raise build_dataset_not_found_error(dataset_id)
        document, layout = decode_json(dataset.document), decode_json(dataset.layout)
        names = None if columns is None else set(columns)
        selected = [
            (description, offset, np.empty(size, np.uint8).data)
            for summary, (description, offset, size) in zip(
                document["columns"], layout, strict=True
            )
            if names is None or summary["name"] in names
        ]
        self.read_ranges(dataset, [column[1:] for column in selected])
        loaded = tuple(unpack_column(description, buffer) for description, _, buffer in selected)
        return Table(loaded, document["rows"], tuple(document["warnings"])), document["columns"]

    def read_ranges(self, dataset: OpenedDataset, ranges: Ranges) -> None:
        """Fills each (offset, buffer) of `ranges` from the dataset's blob, wherever that is."""
        dataset_id, files = dataset.id.decode(), self._backends.files
        if dataset.inline_blob:
            for offset, buffer in ranges:
                buffer[:] = dataset.inline_blob[offset : offset + len(buffer)]
        elif not dataset.file:
            if not self._backends.chunks.read_into(dataset_id, ranges):
                raise build_dataset_not_found_error(dataset_id)
        elif not (files and files.read_into(dataset.file.decode(), ranges)):
            if self._connection.run_query("open_dataset(...)[2]", dataset_id) is None:
                raise build_dataset_not_found_error(dataset_id)
            cause = "is missing or truncated in" if files else "cannot be read without"
            raise NotFound(
                "dataset_file_missing",
                f"The file {dataset.file.decode()} of dataset {dataset_id} {cause} "
                "REGFIT_STORAGE_URL. Give every API and worker the same storage, restore a "
                "backup, or delete the dataset and upload it again.",
            )


def stage_dataset(
    upload: Upload,
    dataset_id: str,
    table: Table,
    summaries: Sequence[ColumnSummary] | None = None,
    name: str | None = None,
) -> list[Argument]:
    """`layout` holds each column's description, offset and size in the blob."""
    parts, layout, size = [], [], 0
    for description, buffer in map(pack_column, table.columns):
        parts.append(buffer)
        layout.append((description, size, buffer.nbytes))
        size += buffer.nbytes
    document = {
        "id": dataset_id,
        "name": name,
        "rows": table.row_count,
        "columns": summaries or summarize_table(table),
        "warnings": table.warnings,
        "bytes": size,
    }
    return upload.stage_record(document, None, layout, parts, prefers_file=True)


def build_dataset_not_found_error(dataset_id: str) -> NotFound:
    return NotFound(
        "dataset_not_found",
        f"There is no dataset {dataset_id[:80]!r}. Upload the table with POST /v1/datasets.",
    )


def _decode_dataset(reply: list[bytes]) -> Document:
    check_key_reuse(reply)
    document, created_at = reply
    return {**decode_json(document), "created_at": format_timestamp(created_at)}
