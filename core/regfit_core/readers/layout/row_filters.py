"""Removes notes, empty rows, repeated headers and totals, with a warning for each."""

import re
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from regfit_core.readers.common.raw_table import RawTable, ReadRequest, format_cell
from regfit_core.readers.layout.sections import find_notes_start
from regfit_core.tables.message_format import format_count, format_value
from regfit_core.warning_records import create_warning

_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计)\s*:?")


def filter_rows(raw: RawTable, request: ReadRequest) -> None:
    _limit_rows(raw, request)
    _drop_empty_columns(raw, request)
    if raw.first_line is None or len(raw.columns) < 2:
        return
    kept = np.ones(raw.row_count, np.bool_)
    end = find_notes_start(raw, request)
    if end < raw.row_count:
        kept[end:] = False
        message = f"Skipped {format_count(raw.row_count - end, 'line')} of notes below the table."
        raw.warnings.append(create_warning("notes_skipped", message))
    if not request.every_row:
        _mask_nondata_rows(raw, kept)
    if not kept.all():
        offsets = np.arange(raw.row_count) if raw.offsets is None else raw.offsets[: raw.row_count]
        raw.offsets = offsets[kept]
        raw.columns = [
            column.filter(kept) if isinstance(column, pl.Series) else list(compress(column, kept))
            for column in raw.columns
        ]


def _limit_rows(raw: RawTable, request: ReadRequest) -> None:
    """Keep `max_rows` rows. Rows that `_mask_nondata_rows` skips do not count."""
    end = request.options.max_rows
    if end is None or end >= raw.row_count:
        return
    if raw.first_line is not None and len(raw.columns) > 1 and not request.every_row:
        empty = [""] * len(raw.columns)
        is_data = ~(raw.match_rows(empty) | raw.match_rows(raw.names or empty))
        end = int(np.searchsorted(is_data.cumsum(), end)) + 1
    raw.columns = [column[:end] for column in raw.columns]
    raw.records = raw.records and raw.records[:end]


def _mask_nondata_rows(raw: RawTable, kept: NDArray[np.bool_]) -> None:
    def drop_rows(rows: NDArray[np.bool_], code: str, what: str) -> None:
        if count := int(np.count_nonzero(rows)):
            kept[rows] = False
            raw.warnings.append(create_warning(code, f"Skipped {format_count(count, what)}."))

    drop_rows(kept & raw.match_rows([""] * len(raw.columns)), "empty_rows", "empty row")
    if raw.names:
        drop_rows(kept & raw.match_rows(raw.names), "repeated_header", "repeated header line")
    last = len(kept) - 1 - int(kept[::-1].argmax())
    index, label = next((cell for cell in enumerate(raw.get_row(last)) if cell[1]), (0, ""))
    if _TOTAL.fullmatch(label) and np.count_nonzero(raw.match_cells(index, label)) == 1:
        kept[last] = False
        message = f"Skipped the last row, {format_value(label)}: it sums up the others."
        raw.warnings.append(create_warning("total_skipped", message))


def _drop_empty_columns(raw: RawTable, request: ReadRequest) -> None:
    if raw.names is None and len(raw.columns) == len(request.formats):
        return
    names = raw.names or [""] * len(raw.columns)
    kept = [
        bool(name or format_cell(raw.columns[index][0])) or not raw.match_cells(index, "").all()
        for index, name in enumerate(names)
    ]
    if count := kept.count(False):
        raw.columns = list(compress(raw.columns, kept))
        raw.names = raw.names and list(compress(raw.names, kept))
        raw.warnings.append(
            create_warning("empty_columns", f"Skipped {format_count(count, 'empty column')}.")
        )
