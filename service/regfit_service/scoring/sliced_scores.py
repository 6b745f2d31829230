"""Scores a table in row slices, for a response that is too large to hold in memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from regfit_core.limits import MIB
from regfit_core.model.model import Model
from regfit_core.model.row_warnings import build_overflow_warnings, inspect_rows
from regfit_core.model.scoring import Scores, read_offsets, score_table
from regfit_core.tables.column_transforms import slice_column
from regfit_core.tables.table import Table
from regfit_service.schemas.base import dump_json

SLICE_BYTES = 2 * MIB


class SlicedScores:
    """Each iteration scores the table again, which costs less than encoding the scores.

    The constructor raises whatever scoring would, so no error follows the response's headers.
    `head` has the scores of the first slice, and the warnings of the whole table.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        threshold: float | None,
        interval: float | None,
        slice_row_count: int,
    ) -> None:
        self.row_count = table.row_count
        self.slices = [
            slice(start, start + slice_row_count)
            for start in range(0, table.row_count, slice_row_count)
        ]
        self._model, self._options = model, (threshold, interval)
        self._inputs = table.columns[: len(model.formats)]
        self._has_null_labels = False
        has_offsets = read_offsets(model, table) is not None
        row_warnings, is_incomplete = inspect_rows(model, table)
        warnings = [*row_warnings, *table.warnings]
        # Otherwise only a row outside the training range can overflow, and it has a warning.
        if row_warnings or has_offsets or model.family.has_log_link:
            is_null = np.concatenate(list(self.map_slices(_find_null_rows)))
            self._has_null_labels = bool(model.classes and is_null.any())
            warnings += build_overflow_warnings(is_null & ~is_incomplete)
        self.head = replace(self._score_slice(self.slices[0]), warnings=warnings)

    def map_slices[T](self, function: Callable[[Scores], T]) -> Iterator[T]:
        return map(function, map(self._score_slice, self.slices))

    def _score_slice(self, rows: slice) -> Scores:
        columns = tuple(slice_column(column, rows) for column in self._inputs)
        scores = score_table(self._model, Table(columns, len(columns[0].values)), *self._options)
        if self._has_null_labels:  # Every slice must have the same dtype.
            scores.predictions = scores.predictions.astype(object)
        return scores


def _find_null_rows(scores: Scores) -> np.typing.NDArray[np.bool_]:
    values = scores.predictions if scores.probabilities is None else scores.probabilities
    return np.isnan(values if values.ndim == 1 else values[:, 0])


def stream_json(value: object) -> Iterator[bytes]:
    """As `dump_json`. An iterator of non-empty arrays or lists is written as one array."""
    if isinstance(value, Iterator):
        for index, part in enumerate(value):
            yield (b"," if index else b"[") + dump_json(part)[1:-1]
        yield b"]"
    elif isinstance(value, dict) and value:
        for index, (key, item) in enumerate(value.items()):
            yield b"%b%b:" % (b"," if index else b"{", dump_json(key))
            yield from stream_json(item)
        yield b"}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from stream_json(item)
        yield b"]"
    else:
        yield dump_json(value)
