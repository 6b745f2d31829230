"""xlsx, xls and ods workbooks, and their merged cells."""

import io
from datetime import date

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table, text

from regfit_core.errors import RegfitError, TooLarge
from regfit_core.limits import Limits
from regfit_core.readers import read_table
from regfit_core.specs.reading import ReadOptions
from tests.support.tables import get_cells, read_bytes, read_for_model


def build_xlsx(rows, merges=()):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        # merge_range would write a blank for every cell of the range.
        sheet.merge.extend(map(list, merges))
    return output.getvalue()


def build_xls(rows, merges=()):
    output, book = io.BytesIO(), xlwt.Workbook()
    sheet = book.add_sheet("S")
    for index, row in enumerate(rows):
        for column, value in enumerate(row):
            if value is not None:
                style = xlwt.easyxf(num_format_str="yyyy-mm-dd") if type(value) is date else None
                sheet.write(index, column, value, style or xlwt.Style.default_style)
    sheet.merged_ranges.extend((top, bottom, left, right) for top, left, bottom, right in merges)
    book.save(output)
    return output.getvalue()


def build_ods(rows, merges=(), row_repeats=1, column_repeats=1):
    spans = {(t, left): (b - t + 1, right - left + 1) for t, left, b, right in merges}
    output, book = io.BytesIO(), opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet := table.Table(name="S"))
    for index, row in enumerate(rows):
        sheet.addElement(element := table.TableRow(numberrowsrepeated=row_repeats))
        for column, value in enumerate(row or [None]):
            row_span, column_span = spans.get((index, column), (1, 1))
            attributes = {"numberrowsspanned": row_span, "numbercolumnsspanned": column_span}
            if isinstance(value, str):
                attributes |= {"valuetype": "string"}
            elif value is not None:
                attributes |= {"valuetype": "float", "value": value}
            cell = table.TableCell(numbercolumnsrepeated=column_repeats, **attributes)
            if value is not None:
                cell.addElement(text.P(text=str(value)))
            element.addElement(cell)
    book.write(output)
    return output.getvalue()


BODY = [["north", 1, 4], [None, 2, 6], [None, 3, 5], ["south", 11, 7], [None, 12, 9], [None, 13, 8]]
NAMES = ["region", "y", "x1"]
EXPECTED = {
    "region": ["north"] * 3 + ["south"] * 3,
    "y": [1, 2, 3, 11, 12, 13],
    "x1": [4, 6, 5, 7, 9, 8],
}
HEADERS = {
    "plain": ([NAMES], []),
    "offset": ([[], [], NAMES], []),
    "wide title": ([["Sales"], NAMES], [(0, 0, 0, 2)]),
    "wide and tall title": ([["Sales"], [], NAMES], [(0, 0, 1, 255)]),
    "tall title": ([["Sales"], [], NAMES], [(0, 0, 1, 0)]),
    "tall header": ([NAMES, []], [(0, column, 1, column) for column in range(3)]),
    "two levels": ([["region", "Totals"], [None, "y", "x1"]], [(0, 0, 1, 0), (0, 1, 0, 2)]),
    "group label": ([[None, "Totals"], NAMES], [(0, 1, 0, 2)]),
}
each_format = pytest.mark.parametrize("build", [build_xlsx, build_xls, build_ods])


@each_format
@pytest.mark.parametrize("header", HEADERS)
def test_a_vertical_merge_fills_its_rows_and_a_merged_header_is_not_data(build, header):
    rows, merges = HEADERS[header]
    top = len(rows)
    data = build(rows + BODY, [*merges, (top, 0, top + 2, 0), (top + 3, 0, top + 5, 0)])
    trained = read_bytes(data)
    assert get_cells(trained) == EXPECTED
    assert (
        get_cells(read_for_model(data, [column.format for column in trained.columns])) == EXPECTED
    )


@each_format
def test_a_single_merged_column_scores_every_row(build):
    data = build([["region"], ["north"], [], [], ["south"]], [(1, 0, 3, 0), (4, 0, 6, 0)])
    formats = [read_bytes("region\nnorth\nsouth\n").columns[0].format]
    assert get_cells(read_for_model(data, formats)) == {"region": EXPECTED["region"]}


@each_format
def test_a_row_merged_in_every_column_is_one_training_row(build):
    data = build([["a", "y"], [1, 2], [], [3, 4]], [(1, 0, 2, 0), (1, 1, 2, 1)])
    assert get_cells(read_bytes(data)) == {"a": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("build", "end"),
    [(build_xlsx, (1_048_575, 16_383)), (build_xls, (65_535, 255)), (build_ods, (10**9, 10**6))],
)
def test_a_huge_merged_range_is_clipped_to_the_table(build, end):
    data = build([["y", "a"], [1, "u"], [2, "v"], [3]], [(2, 1, *end)])
    assert get_cells(read_bytes(data)) == {"y": [1, 2, 3], "a": ["u", "v", "v"]}


def test_dates_are_read_from_xls_and_ods():
    output, day = io.BytesIO(), date(2024, 2, 29)
    pd.DataFrame({"day": [day], "y": [1.5]}).to_excel(output, engine="odf", index=False)
    for data in (output.getvalue(), build_xls([["day", "y"], [day, 1.5]])):
        assert get_cells(read_bytes(data)) == {"day": ["2024-02-29"], "y": [1.5]}


@each_format
def test_limits_apply_and_a_truncated_file_is_rejected(build):
    data = build([NAMES, *BODY])
    for limits, setting in (({"cells": 17}, "CELLS"), ({"columns": 2}, "COLUMNS")):
        with pytest.raises(TooLarge, match=f"REGFIT_MAX_{setting}"):
            read_table(data, ReadOptions(), Limits(**limits))
    for length in range(12, len(data) // 2, 199):
        with pytest.raises(RegfitError):
            read_bytes(data[:length])


def test_a_huge_sheet_is_rejected_and_the_next_workbook_is_read():
    oversized = [
        build_xls([["a"], *[[]] * 65_534, [None] * 255 + [1]]),
        build_xls([["x" * 30_000] * 200] * 200),
        build_ods([[1]], row_repeats=10**6, column_repeats=10**4),
        build_ods([["x" * 30_000]], row_repeats=10**4, column_repeats=100),
    ]
    for data in oversized:
        with pytest.raises(TooLarge):
            read_bytes(data)
    assert get_cells(read_bytes(build_xls([["a"], [1]]))) == {"a": [1]}
