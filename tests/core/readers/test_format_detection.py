"""Archives and pandas' JSON are read, and unsupported formats are rejected by name."""

import bz2
import gzip
import io
import json
import pickle
import sqlite3
import zipfile
from compression import zstd
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from odf.opendocument import OpenDocumentText

from regfit_core.errors import InvalidInput
from tests.core.readers.test_workbooks import build_ods, build_xls, build_xlsx
from tests.support.tables import get_cells, read_bytes, read_for_model

COLUMNS = {"a": [1, 2, 4], "y": [3, 5, 9]}
FRAME = pd.DataFrame(COLUMNS)
ROWS = [list(COLUMNS), *FRAME.to_numpy().tolist()]
CSV = FRAME.to_csv(index=False).encode()


def build_zip(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def capture_output(write, *arguments, **options):
    write(output := io.BytesIO(), *arguments, **options)
    return output.getvalue()


def build_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        FRAME.to_sql("t", connection)
        return connection.serialize()


SUPPORTED = {
    "xls": build_xls(ROWS),
    "ods": build_ods(ROWS),
    "zstd": zstd.compress(CSV),
    "zstd frames": zstd.compress(CSV[:5]) + zstd.compress(CSV[5:]),
    "pzstd": b"\x50\x2a\x4d\x18\x04\0\0\0\0\0\0\0" + zstd.compress(CSV),
    "zip": build_zip({"d/": "", "d/t.csv": CSV, "__MACOSX/d/._t.csv": "x", ".DS_Store": "x"}),
    "zip with documentation": build_zip({"README.txt": "About", "t.csv": CSV}),
    "zipped xlsx": build_zip({"t.xlsx": build_xlsx(ROWS)}),
    "zipped gzip": build_zip({"t.csv.gz": gzip.compress(CSV)}),
    "split": FRAME.to_json(orient="split").encode(),
    "split without index": FRAME.to_json(orient="split", index=False).encode(),
    "split, index first": json.dumps(FRAME.to_dict("split")).encode(),
    "split, data first": json.dumps({"data": ROWS[1:], "columns": ROWS[0]}).encode(),
    "table": FRAME.to_json(orient="table", index=False).encode(),
}


@pytest.mark.parametrize("name", SUPPORTED)
def test_a_format_is_read_for_training_and_scoring(name):
    table = read_bytes(SUPPORTED[name])
    assert get_cells(table) == COLUMNS
    assert get_cells(read_for_model(SUPPORTED[name], [c.format for c in table.columns])) == COLUMNS


@pytest.mark.parametrize("name", SUPPORTED)
def test_a_format_is_uploaded_fitted_scored_and_evaluated_over_http(stack, name):
    content_type = "json" if SUPPORTED[name].startswith(b"{") else "x-www-form-urlencoded"
    headers = {"Prefer": "wait=60", "Content-Type": f"application/{content_type}"}

    def post_file(path):
        response = stack.http.post(path, content=SUPPORTED[name], headers=headers)
        assert response.is_success, response.text
        return response.json()

    assert post_file("/v1/datasets")["rows"] == 3
    model = post_file("/v1/jobs/file?kind=linear&target=y&lambda=0")["model"]
    assert model["theta"] == pytest.approx([1, 2])
    for _ in range(3):  # A repeated request may run on the event loop.
        predictions = post_file(f"/v1/models/{model['id']}/predict")["predictions"]
        assert predictions == pytest.approx(COLUMNS["y"])
    post_file(f"/v1/models/{model['id']}/evaluate")


def test_large_files_and_rejections_over_http(stack):
    values = np.random.default_rng(0).random((20_000, 2))
    frame = pd.DataFrame(values, columns=["a", "y"])
    split = frame.to_json(orient="split", double_precision=15).encode()
    for data in (zstd.compress(split), build_zip({"t": split}), build_xls(values.tolist())):
        assert stack.http.post("/v1/datasets", content=data).json()["rows"] == len(values)
    oversized = build_xls([["a"], *[[]] * 65_534, [None] * 255 + [1]])
    assert stack.http.post("/v1/datasets", content=oversized).status_code == 413
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = stack.http.post("/v1/datasets", content=b'<svg width="1"/>', headers=headers)
    assert (response.status_code, "SVG" in response.text) == (422, True)


def test_sheet_selects_one_of_several_zip_members():
    data = build_zip({"train.xlsx": build_xlsx(ROWS), "test.csv": "a\n1\n"})
    with pytest.raises(InvalidInput, match=r"train\.xlsx.*test\.csv.*`sheet`"):
        read_bytes(data)
    assert get_cells(read_bytes(data, sheet="train.xlsx")) == COLUMNS


def test_split_keeps_numeric_and_repeated_names():
    data = pd.DataFrame([[1, 2, 3]], columns=[0, "a", "a"]).to_json(orient="split")
    assert get_cells(read_bytes(data)) == {"0": [1], "a": [2], "a_2": [3]}


REJECTED = [
    ("LIBSVM", "1 1:0.5 2:1\n-1 1:0.2 3:1\n"),
    ("LIBSVM", "# comment\n3 qid:1 1:10 2:20 # doc\n2 qid:1 1:30 # doc\n"),
    ("LIBSVM", "+1 3:1 11:1\n-1\n-1 5:1\n"),
    ("LIBSVM", "1,2 1:1e-3\n0 1:2\n"),
    ("LIBSVM", "1 1:10 2:20\n0 1:30 2:45\n"),
    ("LIBSVM", "1 1:0.5 22:1\n" * 9_999),
    ("ARFF", "% About\n\n@RELATION r\n@ATTRIBUTE a numeric\n@DATA\n1\n"),
    ("HTML", "<!DOCTYPE html>\n<p>a,b</p>\n"),
    ("HTML", FRAME.to_html()),
    ("XML", FRAME.to_xml(parser="etree")),
    ("XML", FRAME.to_xml(parser="etree", xml_declaration=False).encode("utf-16")),
    *(
        (name, capture_output(Figure((1, 1)).savefig, format=name.lower()))
        for name in ("SVG", "PNG", "JPEG", "GIF", "TIFF", "WebP", "PDF")
    ),
    ("SQLite", build_sqlite()),
    *(("pickle", pickle.dumps(FRAME, protocol)) for protocol in (0, 2, 5)),
    ("npy", capture_output(np.save, [1])),
    ("npz", capture_output(np.savez, [1], [2])),
    *(("Stata", capture_output(FRAME.to_stata, version=version)) for version in (114, 118)),
    ("HDF5", b"\x89HDF\r\n\x1a\n\0"),
    ("SPSS", b"$FL2@(#) IBM SPSS STATISTICS"),
    ("SAS", bytes(12) + b"\xc2\xea\x81\x60"),
    ("R data", gzip.compress(b"X\n\0\0\0\x03")),
    ("docx", build_zip({"word/document.xml": "<a/>", "[Content_Types].xml": "<a/>"})),
    ("odt", capture_output(OpenDocumentText().write)),
    ("bzip2", bz2.compress(CSV)),
    ("no file", build_zip({})),
    ("zstd", zstd.compress(CSV)[:-3]),
    ("more than 2 times", gzip.compress(gzip.compress(gzip.compress(CSV)))),
    ("2 names", '{"columns": ["a", "b"], "data": [[1]]}'),
]


@pytest.mark.parametrize(("cause", "data"), REJECTED, ids=[cause for cause, _ in REJECTED])
def test_a_rejection_names_the_format(cause, data):
    with pytest.raises(InvalidInput, match=cause):
        read_bytes(data)


@pytest.mark.parametrize(
    "data",
    [
        "1 1:05\n2 1:30\n",
        "1 9:05 17:30\n2 8:45 16:00\n",
        "1\t1:05.3\n2\t2:10.9\n",
        "1 1:05 2:10\n2 1:30 2:45\n",
        "3 2:1\n1 0:0\n",
        "y ratio\n1 1:0.5\n2 1:2\n",
        *(
            f"{name},y\n1,2\n3,4\n"
            for name in ("@type", "@relation x", "<5", "<DATE>", "<table>", "<svg>", "<b>a</b>")
        ),
        *(f"{name},y\n1,2\n3,4\n" for name in ("BMI", "ORCID", "PK", "GIF89a", "% share", "CDF")),
    ],
)
def test_a_table_that_resembles_another_format_is_read(data):
    assert read_bytes(data).row_count == 2
