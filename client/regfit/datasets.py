"""Datasets: tables stored on the server for repeated fits."""

import uuid
from collections.abc import Iterator

from regfit.connection import Connection, Document, build_path
from regfit.data.sources import DEFAULT_READING, Data, open_file, to_query, to_upload
from regfit_core.specs.reading import ReadOptions


class Datasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def upload(
        self,
        table: Data,
        *,
        name: str | None = None,
        reading: ReadOptions = DEFAULT_READING,
        temporary: bool = False,
    ) -> Document:
        """Returns its `id`, `rows` and `columns`. A temporary one is deleted when its job ends."""
        if open_file(table) is None:
            from regfit.data.conversion import declare_categories, extract_columns

            table = extract_columns(table)[0]
            reading = declare_categories(table, reading)
        file = to_upload(table)
        query = to_query(reading) | {"name": name or file.name, "temporary": temporary or None}
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self._connection.post(
            build_path("datasets"), file, params=query, headers=headers, is_idempotent=True
        )

    def get(self, dataset_id: str) -> Document:
        return self._connection.get(build_path("datasets", dataset_id))

    def list(self, limit: int | None = None) -> Iterator[Document]:
        """Newest first."""
        return self._connection.iterate_items(build_path("datasets"), limit)

    def delete(self, dataset_id: str) -> None:
        self._connection.request("DELETE", build_path("datasets", dataset_id))
