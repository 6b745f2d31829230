"""The size and merged ranges of each ods sheet. calamine expands repeats and omits the merges."""

import zipfile
from collections import defaultdict
from xml.parsers import expat

from regfit_core.limits import Limits
from regfit_core.tables.size_limits import check_density, check_shape

MergedRange = tuple[tuple[int, int], tuple[int, int]]


def scan_ods(archive: zipfile.ZipFile, limits: Limits) -> dict[str, list[MergedRange]]:
    """Check each sheet against `limits`, and return the merged ranges by sheet name."""
    merges: dict[str, list[MergedRange]] = defaultdict(list)
    sheet_name = ""
    row = next_row = column = width = filled_count = 0

    def visit_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet_name, row, next_row, column, width, filled_count
        if tag == "table:table":
            sheet_name, next_row, width, filled_count = attributes.get("table:name", ""), 0, 0, 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            row_span = int(attributes.get("table:number-rows-spanned", 1))
            column_span = int(attributes.get("table:number-columns-spanned", 1))
            repeat_count = int(attributes.get("table:number-columns-repeated", 1))
            if row_span * column_span > 1:
                last = (row + row_span - 1, column + column_span - 1)
                merges[sheet_name].append(((row, column), last))
            column += repeat_count
            if "office:value-type" in attributes:
                width = max(width, column)
                filled_count += repeat_count * (next_row - row)
                check_shape(next_row, width, limits)
                check_density(next_row * width, filled_count)

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit_element
    with archive.open("content.xml") as file:
        parser.ParseFile(file)
    return merges
