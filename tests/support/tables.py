"""Short ways to read a table and look at it."""

import io

import xlsxwriter

from regfit_core.limits import Limits
from regfit_core.preparation.scoring_input import read_scoring_file
from regfit_core.preparation.training_data import check_fit, prepare_training_data
from regfit_core.readers import read_table
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.reading import ReadOptions
from regfit_core.storage.column_codec import pack_column, unpack_column
from regfit_core.tables.summary import summarize_table
from regfit_core.tables.table import Table
from regfit_core.writers.tables import to_list

LIMITS = Limits()


def read_bytes(source, **options):
    return read_table(_encode_source(source), ReadOptions(**options), LIMITS)


def read_for_model(source, formats, keep=(), **options):
    return read_scoring_file(_encode_source(source), formats, keep, ReadOptions(**options), LIMITS)


def get_cells(table):
    return {column.name: to_list(column) for column in table.columns}


def get_warning_codes(table):
    return [warning["code"] for warning in table.warnings]


def join_warning_messages(table):
    return " ".join(warning["message"] for warning in table.warnings)


def prepare_table(table, kind="linear", target="y", **fields):
    """As a job does it: checked on the summaries, stored, and loaded in part."""
    spec, summaries = FitSpec(kind, target, **fields), summarize_table(table)
    needed = check_fit(spec, summaries, table.row_count, LIMITS)
    stored = tuple(unpack_column(*pack_column(c)) for c in table.columns if c.name in needed)
    return prepare_training_data(
        spec, Table(stored, table.row_count, table.warnings), LIMITS, summaries
    )


def get_input_names(data):
    return [column.name for column in data.inputs]


def build_csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def build_workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return out.getvalue()


def _encode_source(source):
    return source.encode() if isinstance(source, str) else source
