"""BlobStorage in Redis. Blobs are split into chunks, so that no command blocks other clients."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import batched, groupby
from operator import attrgetter

from regfit_core.storage.blobs import Ranges, join_into_chunks, split_ranges
from regfit_core.store.connection import Connection, call_on_primary
from regfit_core.store.keys import CHUNK_BYTES, Key

CHUNKS_PER_PIPELINE = 8
# A chunk expires unless its record is committed, even if it arrives after the upload's cleanup.
STAGED_CHUNK_TTL_S = 3600


@dataclass
class RedisBlobStorage:
    _connection: Connection
    ttl_s: int | None = STAGED_CHUNK_TTL_S

    def write(
        self, blob_id: str, parts: Iterable[memoryview], on_progress: Callable[[], None]
    ) -> None:
        chunks = join_into_chunks(parts, CHUNK_BYTES)
        for batch in batched(chunks, CHUNKS_PER_PIPELINE, strict=False):
            with self._connection.use_client() as client:
                pipeline = client.pipeline(transaction=False)
                for index, data in batch:
                    # With nx, a repeated or late write cannot give a committed chunk a TTL.
                    pipeline.set(f"{Key.CHUNK}{blob_id}:{index}", data, ex=self.ttl_s, nx=True)
                pipeline.execute()
            on_progress()

    def read_into(self, blob_id: str, ranges: Ranges) -> bool:
        groups = groupby(split_ranges(ranges, CHUNK_BYTES), attrgetter("chunk_index"))
        for batch in batched(
            (list(group) for _, group in groups), CHUNKS_PER_PIPELINE, strict=False
        ):
            segments = [segment for chunk in batch for segment in chunk]
            with self._connection.use_client() as client:
                pipeline = client.pipeline(transaction=False)
                call_on_primary(pipeline, "PING")
                for index, offset, data in segments:
                    pipeline.getrange(
                        f"{Key.CHUNK}{blob_id}:{index}", offset, offset + len(data) - 1
                    )
                _, *replies = pipeline.execute()
            for segment, reply in zip(segments, replies, strict=True):
                if len(reply) != len(segment.data):
                    return False
                segment.data[:] = reply
        return True
