"""Batches the requests of one event-loop iteration, up to `MAX_BATCH_ROWS`, with no added delay."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from regfit_core.model.model import Model
from regfit_core.model.scoring import MAX_BATCH_ROWS, Scores, score_tables
from regfit_core.tables.table import Table
from regfit_service.scoring.service import ScoringRequest

type _Callback = Callable[[Scores | None], None]
type _Key = tuple[Model, float | None]


@dataclass(slots=True)
class _Batch:
    row_count: int = 0
    tables: list[Table] = field(default_factory=list)
    callbacks: list[_Callback] = field(default_factory=list)


class Batcher:
    def __init__(self) -> None:
        self._open_batches: dict[_Key, _Batch] = {}

    def submit(self, request: ScoringRequest, callback: _Callback) -> None:
        """`callback` receives the request's scores, or None if it must be scored alone."""
        key, row_count = (request.model, request.threshold), request.table.row_count
        batch = self._open_batches.get(key)
        if batch is None or batch.row_count + row_count > MAX_BATCH_ROWS:
            batch = self._open_batches[key] = _Batch()
            asyncio.get_running_loop().call_soon(self._score_batch, key, batch)
        batch.row_count += row_count
        batch.tables.append(request.table)
        batch.callbacks.append(callback)

    def _score_batch(self, key: _Key, batch: _Batch) -> None:
        if self._open_batches.get(key) is batch:
            del self._open_batches[key]
        (model, threshold), scores = key, None
        if len(batch.tables) > 1:
            with suppress(Exception):  # Scored alone, the faulty request raises it again.
                scores = score_tables(model, batch.tables, threshold)
        for index, callback in enumerate(batch.callbacks):
            callback(scores[index] if scores else None)
