"""A small file that stands for a huge table is refused before the memory is spent."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from regfit_core.errors import TooLarge
from regfit_core.limits import MIB, Limits
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.readers import read_table
from regfit_core.specs.reading import ReadOptions
from tests.core.readers.test_format_detection import build_zip
from tests.core.readers.test_workbooks import build_ods, build_xls
from tests.support.file_variants import FORMS, make_rows
from tests.support.tables import build_workbook

MILLION = 1_000_000

# The cap is set once the libraries are loaded, so that it measures only the reading, and the
# subprocess inherits it. The limits are a quarter of the defaults, to build the files quickly.
READER = """
import json, resource, sys
from pathlib import Path
import psutil
from regfit_core.errors import RegfitError
from regfit_core.limits import MIB, Limits
from regfit_core.readers import read_table
from regfit_core.specs.reading import ReadOptions

read_table(b"a;y\\n" + b"1;2\\n" * 999, ReadOptions(), Limits())
limits = Limits(upload_bytes=256 * MIB, cells=50_000_000)
cap = psutil.Process().memory_info().vms + 200 * MIB
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        outcome = f"read {read_table(path, ReadOptions(), limits).row_count} rows"
    except RegfitError as error:
        outcome = error.code
    except MemoryError:
        outcome = "out of memory"
    print(json.dumps([path.name, outcome]), flush=True)
"""


def build_gzip(piece, mebibytes):
    return gzip.compress(piece * (MIB // len(piece))) * mebibytes


def build_sparse_workbook(row, column):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(row, column, 1)
    return out.getvalue()


def build_padded_workbook():
    out = io.BytesIO(build_workbook(S=[["a"], [1]]))
    with (
        zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/worksheets/sheet2.xml", "w") as member,
    ):
        for _ in range(300):
            member.write(b" " * MIB)
    return out.getvalue()


def write_repeated(column, times, open_writer):
    table, out = pa.table({"a": column}), io.BytesIO()
    with open_writer(out, table.schema) as writer:
        for _ in range(times):
            writer.write_table(table)
    return out.getvalue()


def open_parquet_writer(out, schema):
    return pq.ParquetWriter(out, schema, compression="zstd", write_statistics=False)


def compress_with_zstd(new):
    return lambda out, schema: new(out, schema, options=pa.ipc.IpcWriteOptions(compression="zstd"))


def write_wide_schema(open_writer):
    out = io.BytesIO()
    open_writer(out, pa.schema((str(index), pa.int8()) for index in range(20_001))).close()
    return out.getvalue()


def write_long_texts(open_writer):
    return write_repeated(pa.array(["x" * 10 * MIB]), 30, open_writer)


BOMBS = {
    "gzip of one cell": (lambda: build_gzip(b"x", 4_096), "file_too_large"),
    "gzip of rows": (lambda: build_gzip(b"0,0\n", 240), "too_many_cells"),
    "zstd of one cell": (lambda: zstd.compress(b"x" * MIB) * 4_096, "file_too_large"),
    "zstd of rows": (lambda: zstd.compress(b"0,0\n" * MIB) * 60, "too_many_cells"),
    "zip of one cell": (lambda: build_zip({"t": b"x" * 257 * MIB}), "file_too_large"),
    "zip of rows": (lambda: build_zip({"t": b"0,0\n" * 30 * MIB}), "too_many_cells"),
    "ods, repeated rows": (lambda: build_ods([[1]], (), MILLION, 1_000), "too_many_cells"),
    "xls, last cell": (
        lambda: build_xls([["a"], *[[]] * 65_534, [None] * 255 + [1]]),
        "too_costly",
    ),
    "CSV, a million columns": (
        lambda: b"a," * MILLION + b"\n" + b"1," * MILLION,
        "too_many_columns",
    ),
    "aligned, a million columns": (lambda: b"1 " * MILLION, "too_many_columns"),
    "CSV, wide from line 300": (lambda: b"1,2\n" * 300 + b"1," * MILLION, "ragged_rows"),
    "CSV, wide and blank": (lambda: b"a," * 9_999 + b"\n1" + b"\n" * 4_000, "too_many_cells"),
    "JSON, deep": (lambda: b"[" * MILLION + b"]" * MILLION, "unreadable_file"),
    "JSON, a million columns": (lambda: b"[[" + b"1," * MILLION + b"1]]", "too_many_columns"),
    "JSON, a new key a row": (
        lambda: json.dumps([{str(row): 1} for row in range(7_000)]).encode(),
        "too_many_cells",
    ),
    "xlsx, last cell": (lambda: build_sparse_workbook(1_048_575, 16_383), "too_many_cells"),
    "xlsx, far cell": (lambda: build_sparse_workbook(MILLION, 40), "too_many_cells"),
    "xlsx, one text everywhere": (
        lambda: build_workbook(S=[["x" * 30_000] * 100] * 100),
        "file_too_large",
    ),
    "Arrow, one text everywhere": (
        lambda: write_repeated(
            pa.DictionaryArray.from_arrays([0] * 999, ["x" * MIB]), 1, pa.ipc.new_file
        ),
        "file_too_large",
    ),
    "xlsx, swollen": (build_padded_workbook, "file_too_large"),
    "Parquet, rows": (
        lambda: write_repeated(pa.nulls(MILLION), 51, open_parquet_writer),
        "too_many_cells",
    ),
    "Parquet, texts": (lambda: write_long_texts(open_parquet_writer), "too_costly"),
    "Parquet, columns": (lambda: write_wide_schema(open_parquet_writer), "too_many_columns"),
    "Arrow, rows": (
        lambda: write_repeated(pa.nulls(MILLION), 51, pa.ipc.new_stream),
        "too_many_cells",
    ),
    "Arrow stream, texts": (
        lambda: write_long_texts(compress_with_zstd(pa.ipc.new_stream)),
        "too_costly",
    ),
    "Arrow file, texts": (
        lambda: write_long_texts(compress_with_zstd(pa.ipc.new_file)),
        "too_costly",
    ),
    "Arrow, columns": (lambda: write_wide_schema(pa.ipc.new_file), "too_many_columns"),
}


def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    for name, (make, _) in BOMBS.items():
        (tmp_path / name).write_bytes(make())
    run = subprocess.run(
        [sys.executable, "-c", READER, tmp_path],
        capture_output=True,
        text=True,
        env=os.environ | {"MALLOC_ARENA_MAX": "1", "POLARS_MAX_THREADS": "2"},
    )
    outcomes = dict(map(json.loads, run.stdout.splitlines()))
    assert outcomes == {name: code for name, (_, code) in BOMBS.items()}, run.stderr


@pytest.mark.parametrize(
    "form", ["clean", "aligned", "xlsx", "Parquet", "Arrow file", "JSON lines"]
)
def test_an_error_names_its_setting_and_a_table_within_the_limits_is_read(form):
    content = FORMS[form](make_rows(12))
    assert read_table(content, ReadOptions(), Limits(cells=80, columns=5)).row_count == 12
    for limits, setting in (({"cells": 59}, "CELLS"), ({"columns": 4}, "COLUMNS")):
        with pytest.raises(TooLarge, match=f"REGFIT_MAX_{setting}"):
            read_table(content, ReadOptions(), Limits(**limits))


def test_inline_data_has_the_same_limits():
    with pytest.raises(TooLarge, match="REGFIT_MAX_COLUMNS"):
        read_inline_training_table([[0] * 20_001], [1])
