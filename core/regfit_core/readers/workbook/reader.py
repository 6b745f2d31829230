"""The table in a sheet of an xlsx, xls or ods workbook."""

from typing import Any

from regfit_core.readers.common.raw_table import RawTable, ReadRequest
from regfit_core.readers.layout.header import find_layout
from regfit_core.readers.workbook.loader import Sheet, load_sheet
from regfit_core.tables.size_limits import check_shape, check_unpacked_size

_SAMPLE_ROWS = 60
_MAX_SHEET_ROWS = 1_048_576


def read_workbook(data: bytes, request: ReadRequest) -> RawTable:
    sheet = load_sheet(data, request.options.sheet, request.limits)
    _fill_vertical_merges(sheet, request)
    text_size = sum(len(cell) for row in sheet.rows for cell in row if isinstance(cell, str))
    check_unpacked_size(text_size, request.limits)
    skipped = max((request.options.skip_rows or 0) - sheet.first_row_index, 0)
    sample = [_format_row(row) for row in sheet.rows[skipped : skipped + _SAMPLE_ROWS]]
    layout = find_layout(sample, request)
    names, body = layout.names, skipped + layout.body
    if names in sample:
        names, header_end = _join_header_rows(sheet, skipped + sample.index(names))
        body = max(body, header_end)
    return RawTable(
        names,
        [list(column) for column in zip(*sheet.rows[body:], strict=True)],
        first_line=sheet.first_row_index + body + 1,
        warnings=sheet.warnings + layout.warnings,
    )


def _format_row(row: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _fill_vertical_merges(sheet: Sheet, request: ReadRequest) -> None:
    """Copy each merged value down the first column of its range, within the rows of the sheet."""
    rows = sheet.rows
    if not sheet.merges:
        return
    is_single_column = len(rows[0]) == 1
    if is_single_column:  # No other column extends the sheet to the end of the last range.
        row_count = min(max(bottom for _, _, bottom, _ in sheet.merges) + 1, _MAX_SHEET_ROWS)
        check_shape(row_count, 1, request.limits)
        rows += ([None] for _ in range(len(rows), row_count))
    value_counts = [len(row) - row.count(None) for row in rows]
    for top, left, bottom, right in sheet.merges:
        is_title = right > left and value_counts[top] == 1
        if is_title or rows[top][left] is None:
            continue
        for index in range(top + 1, min(bottom + 1, len(rows))):
            # In training, a row with no value of its own would duplicate the row above.
            if value_counts[index] or request.every_row or is_single_column:
                rows[index][left] = rows[top][left]


def _join_header_rows(sheet: Sheet, index: int) -> tuple[list[str], int]:
    """The names of a header that is merged downward from row `index`, and the row after it."""
    names = _format_row(sheet.rows[index])
    merges = [merge for merge in sheet.merges if merge[0] <= index <= merge[2]]
    merged = {c for _, left, _, right in merges for c in range(left, min(right + 1, len(names)))}
    last_index = max((bottom for _, _, bottom, _ in merges), default=index)
    for row in map(_format_row, sheet.rows[index + 1 : min(last_index, index + _SAMPLE_ROWS) + 1]):
        if any(cell and names[c] and c not in merged for c, cell in enumerate(row)):
            break
        names = [cell or name for cell, name in zip(row, names, strict=True)]
        index += 1
    return names, index + 1
