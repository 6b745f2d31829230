"""Loads one sheet. calamine allocates its full grid, and aborts when out of memory."""

import io
import zipfile
from datetime import date, time, timedelta
from functools import partial
from typing import Any, NamedTuple

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from regfit_core.errors import InvalidInput, RegfitError
from regfit_core.limits import MIB, Limits
from regfit_core.readers.common.signatures import XLS
from regfit_core.readers.workbook.ods_scan import scan_ods
from regfit_core.readers.workbook.xlsx_limits import check_workbook
from regfit_core.subprocess_executor import limit_memory
from regfit_core.tables.column_transforms import simplify_number
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.size_limits import check_density, check_shape, check_unpacked_size
from regfit_core.warning_records import WarningRecord, create_warning

_BASE_MEMORY_BYTES = 256 * MIB
_MEMORY_PER_FILE_BYTE = 64


class Sheet(NamedTuple):
    """`merges` holds inclusive (top, left, bottom, right) indexes into `rows`."""

    rows: list[list[Any]]
    first_row_index: int
    merges: list[tuple[int, int, int, int]]
    warnings: list[WarningRecord]


def load_sheet(data: bytes, name: str | None, limits: Limits) -> Sheet:
    try:
        return _load_sheet(data, name, limits)
    except RegfitError, MemoryError, KeyboardInterrupt:
        raise
    except BaseException:  # A Rust panic is not an Exception, and its text is not for users.
        raise InvalidInput(
            "unreadable_file",
            "The file cannot be read as an xlsx, xls or ods workbook: it is damaged, "
            "password-protected, or another Office format such as doc. "
            "Save it as plain xlsx or CSV.",
        ) from None


def _load_sheet(data: bytes, name: str | None, limits: Limits) -> Sheet:
    ods_merges = None
    if data.startswith(XLS):
        limit_memory(_BASE_MEMORY_BYTES + _MEMORY_PER_FILE_BYTE * len(data))
    else:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_unpacked_size(size := sum(each.file_size for each in archive.infolist()), limits)
            limit_memory(_BASE_MEMORY_BYTES + _MEMORY_PER_FILE_BYTE * size)
            if "content.xml" in archive.namelist():
                ods_merges = scan_ods(archive, limits)
            else:
                check_workbook(archive, limits)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheet, warnings = _choose_sheet(book, name, load_merges=ods_merges is None)
    check_shape(sheet.height, sheet.width, limits)
    rows = [[_convert_cell(cell) for cell in row] for row in sheet.to_python()]
    check_density(sheet.height * sheet.width, sum(len(row) - row.count(None) for row in rows))
    top, left = sheet.start or (0, 0)
    ranges = sheet.merged_cell_ranges if ods_merges is None else ods_merges[sheet.name]
    merges = [
        (first[0] - top, first[1] - left, last[0] - top, last[1] - left)
        for first, last in ranges
        if 0 <= first[0] - top < sheet.height and 0 <= first[1] - left < sheet.width
    ]
    return Sheet(rows, top, merges, warnings)


def _choose_sheet(
    book: CalamineWorkbook, name: str | None, load_merges: bool
) -> tuple[CalamineSheet, list[WarningRecord]]:
    """Unless one is named, the first visible sheet that looks like a table and not like a cover."""
    load = partial(book.get_sheet_by_name, load_merged_cells=load_merges)
    if name is not None:
        if name not in book.sheet_names:
            raise InvalidInput(
                "unknown_sheet",
                f"The workbook has no sheet {format_value(name)}. Set `sheet` to one of "
                f"{format_list(book.sheet_names)}.",
            )
        return load(name), []
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = map(load, names)
    chosen = next((sheet for sheet in sheets if sheet.height > 2 and sheet.width > 1), None)
    if chosen is None:
        chosen = max(map(load, names), key=lambda sheet: sheet.height)
    if len(names) == 1:
        return chosen, []
    message = (
        f"Read sheet {format_value(chosen.name)} of {format_list(names)}. Set `sheet` to read "
        "another."
    )
    return chosen, [create_warning("sheet_chosen", message)]


def _convert_cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return simplify_number(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    return None if cell == "" else cell
