"""One table, saved in the many ways that people and programs save it."""

import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.support.tables import build_workbook

NAMES = ["day", "größe", "price", "city", "y"]


def make_rows(count):
    random = np.random.default_rng(0)
    return [
        [
            date(2023, 1, 1) + timedelta(days=3 * row),
            None if row == 4 else round(float(random.uniform(-9, 90)), 2),
            int(random.integers(900, 2_000_000)),
            ["Köln", "New York", "Zürich"][row % 3],
            round(float(random.normal()), 4),
        ]
        for row in range(count)
    ]


def write_text(rows, separator=",", number=str, day=str, missing="", cell=str, header=NAMES):
    def spell(value):
        if value is None:
            return missing
        if isinstance(value, date):
            return day(value)
        return value if isinstance(value, str) else number(value)

    lines = [header, *rows] if header else rows
    return "".join(separator.join(cell(spell(value)) for value in row) + "\n" for row in lines)


def convert_to_german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def write_quoted(cell):
    return f'"{cell}"'


def convert_to_records(rows):
    return [dict(zip(NAMES, [str(row[0]), *row[1:]], strict=True)) for row in rows]


def capture_written(rows, method, **options):
    out = io.BytesIO()
    getattr(pl.DataFrame(rows, schema=NAMES, orient="row"), method)(out, **options)
    return out.getvalue()


def write_with_pyarrow(rows):
    frame = pd.DataFrame(rows, columns=NAMES).astype({"city": "category", "day": "datetime64[ns]"})
    table, out = pa.Table.from_pandas(frame), io.BytesIO()
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return out.getvalue()


def change_case(rows):
    return [[*row[:3], f" {row[3].upper()} ", row[4]] if row is rows[7] else row for row in rows]


TEXT_FORMS = {
    "clean": write_text,
    "tabs": lambda rows: write_text(rows, "\t"),
    "pipes": lambda rows: write_text(rows, "|"),
    "semicolons": lambda rows: write_text(rows, ";"),
    "decimal commas": lambda rows: write_text(rows, ";", lambda n: str(n).replace(".", ",")),
    "thousands points": lambda rows: write_text(rows, ";", convert_to_german),
    "quoted decimal commas": lambda rows: write_text(
        rows, ",", convert_to_german, cell=write_quoted
    ),
    "thousands commas": lambda rows: write_text(rows, ",", "{:,}".format, cell=write_quoted),
    "thousands spaces": lambda rows: write_text(
        rows, ";", lambda n: f"{n:,}".replace(",", "\u202f")
    ),
    "currency": lambda rows: write_text(rows, "\t", "${:,}".format),
    "padding": lambda rows: write_text(rows, " , "),
    "padded quotes": lambda rows: write_text(rows, ", ", cell=write_quoted),
    "aligned": lambda rows: write_text(rows, "", missing="NA", cell=lambda cell: cell.rjust(14)),
    "aligned with a gap": lambda rows: write_text(rows, "", cell=lambda cell: cell.ljust(14)),
    "spaces and quotes": lambda rows: write_text(rows, " ", cell=write_quoted),
    "CRLF": lambda rows: write_text(rows).replace("\n", "\r\n"),
    "CR": lambda rows: write_text(rows).replace("\n", "\r"),
    "no last line end": lambda rows: write_text(rows).rstrip(),
    "title": lambda rows: "Sales, by city\nExported 1 May 2024\n\n" + write_text(rows),
    "padded title": lambda rows: "Sales;;;;\n;;;;\n" + write_text(rows, ";"),
    "comments": lambda rows: "# one, two, three, four, five\n#\n" + write_text(rows),
    "notes below": lambda rows: write_text(rows) + "\nSource: our own books\n",
    "empty columns": lambda rows: write_text(rows, ",,").replace("\n", ",\n"),
    "separator ends rows": lambda rows: (
        write_text(rows).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "day first": lambda rows: write_text(rows, day=lambda day: f"{day:%d/%m/%Y}"),
    "month first": lambda rows: write_text(rows, day=lambda day: f"{day:%m/%d/%y}"),
    "month names": lambda rows: write_text(rows, ";", day=lambda day: f"{day:%b %d, %Y}"),
    "time zones": lambda rows: write_text(rows, day=lambda day: f"{day}T02:00:00+02:00"),
    "letter case": lambda rows: write_text(change_case(rows)),
    **{
        f"missing as {word}": lambda rows, word=word: write_text(rows, missing=word)
        for word in ("NA", "NaN", "?", "#N/A", "null", "-")
    },
}
FORMS = {name: lambda rows, form=form: form(rows).encode() for name, form in TEXT_FORMS.items()} | {
    "BOM": lambda rows: write_text(rows).encode("utf-8-sig"),
    "UTF-16": lambda rows: write_text(rows, "\t").encode("utf-16"),
    "UTF-16 without BOM": lambda rows: write_text(rows).encode("utf-16-le"),
    "Windows": lambda rows: write_text(rows).encode("cp1252"),
    "gzip": lambda rows: gzip.compress(write_text(rows).encode()),
    "xlsx": lambda rows: build_workbook(Cover=[["Read me"]], Data=[["Sales"], [], NAMES, *rows]),
    "Parquet": lambda rows: capture_written(rows, "write_parquet"),
    "gzipped Parquet": lambda rows: gzip.compress(capture_written(rows, "write_parquet")),
    "Arrow file": lambda rows: capture_written(rows, "write_ipc", compression="zstd"),
    "Arrow stream": lambda rows: capture_written(rows, "write_ipc_stream"),
    "Arrow from pandas": write_with_pyarrow,
    "JSON records": lambda rows: json.dumps(convert_to_records(rows)).encode(),
    "wrapped JSON": lambda rows: json.dumps(
        {"count": 1, "data": convert_to_records(rows)}
    ).encode(),
    "JSON lines": lambda rows: "\n".join(map(json.dumps, convert_to_records(rows))).encode(),
    "JSON from pandas": lambda rows: pd.DataFrame(convert_to_records(rows)).to_json().encode(),
}
