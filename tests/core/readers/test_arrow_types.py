"""Parquet and Arrow types that polars alone misreads or rejects."""

import io
import re
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from regfit_core.errors import InvalidInput, RegfitError
from regfit_core.readers.common.raw_table import ReadRequest
from regfit_core.readers.dispatch import read_raw_table
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.summary import summarize_table
from tests.support.tables import LIMITS, get_cells, get_warning_codes, read_bytes, read_for_model

FORMATS = ["parquet", "file", "stream"]
each_format = pytest.mark.parametrize("file_format", FORMATS)


def write_table(file_format, columns, **options):
    table, output = pa.table(columns), io.BytesIO()
    if file_format == "parquet":
        pq.write_table(table, output, **options)
    else:
        open_writer = getattr(pa.ipc, f"new_{file_format}")
        options = pa.ipc.IpcWriteOptions(compression="zstd" if file_format == "file" else "lz4")
        with open_writer(output, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=1)
    return output.getvalue()


def assert_cells(data, expected):
    table = read_bytes(data)
    summarize_table(table)
    assert get_cells(table) == expected
    assert get_cells(read_for_model(data, [column.format for column in table.columns])) == expected


def get_categorical(data):
    return read_raw_table(data, ReadRequest(ReadOptions(), LIMITS)).categorical


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("other_type", [pa.int64(), pa.decimal256(50, 0)])
@pytest.mark.parametrize("days", [["9999-12-31", "0001-01-01"], ["1600-01-01", "2024-01-01"]])
def test_int96_timestamps_keep_their_dates(days, other_type, store_schema):
    columns = {"t": list(map(datetime.fromisoformat, days)), "y": pa.array([1, 2], other_type)}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    assert_cells(write_table("parquet", columns, **options), {"t": days, "y": [1, 2]})


def test_int96_timestamps_keep_their_dates_beside_a_column_that_polars_rejects():
    columns = {"t": [datetime(9999, 12, 31)], "v": UNREADABLE["list view"][:1]}
    data = write_table("parquet", columns, use_deprecated_int96_timestamps=True)
    assert_cells(data, {"t": ["9999-12-31"]})


def test_the_largest_nanosecond_timestamp_is_read():
    data = write_table("parquet", {"t": pa.array([2**63 - 1], pa.timestamp("ns"))})
    assert get_cells(read_bytes(data))["t"][0].startswith("2262-04-11")


@pytest.mark.parametrize(
    ("file_format", "column"),
    [
        *((each, pa.array([0, 2**63 - 1], pa.timestamp("us"))) for each in FORMATS),
        *((each, pa.array([0, -(2**31) + 1], pa.date32())) for each in FORMATS),
        ("stream", pa.array([0, 2**62], pa.timestamp("s"))),
    ],
)
def test_an_out_of_range_date_is_rejected_unless_scoring_ignores_it(file_format, column):
    data = write_table(file_format, {"t": column, "y": [1, 2]})
    with pytest.raises(InvalidInput, match=r'"t".*years 1 to 9999 in row 2'):
        read_bytes(data)
    assert get_cells(read_for_model(data, [read_bytes("y\n1\n").columns[0].format])) == {
        "y": [1, 2]
    }


@each_format
@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+02:00", "Asia/Kolkata", "UTC+05:45"])
def test_a_timestamp_with_any_zone_is_read_in_utc(file_format, unit, zone):
    column = pa.array([datetime(2024, 3, 1, 6, 30, tzinfo=UTC), None], pa.timestamp(unit, "UTC"))
    columns = {"t": column.cast(pa.timestamp(unit, zone)), "c": ["u", "v"]}
    assert_cells(write_table(file_format, columns), columns | {"t": ["2024-03-01T06:30:00", None]})


@each_format
def test_decimal256_is_read(file_format):
    column = pa.array([Decimal("1.25"), None], pa.decimal256(76, 38))
    assert_cells(write_table(file_format, {"d": column}), {"d": [1.25, None]})


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_a_type_that_only_polars_has_is_read(method):
    frame = pl.DataFrame({"i": [7], "e": ["1"]}, {"i": pl.Int128, "e": pl.Enum(["1"])})
    getattr(frame, method)(output := io.BytesIO())
    assert get_cells(read_bytes(output.getvalue()))["i"] == [7]
    assert get_categorical(output.getvalue()) == {"e"}


UNREADABLE = {
    "list view": pa.array([[1], [2]], pa.list_view(pa.int64())),
    "large list view": pa.array([[1], [2]], pa.large_list_view(pa.int64())),
    "nested offset": pa.array([[1], [2]], pa.list_(pa.timestamp("ms", "+05:30"))),
    "nested decimal256": pa.array([[1], [2]], pa.list_(pa.decimal256(50, 0))),
    "run end": pa.RunEndEncodedArray.from_arrays([2], [7]),
    "union": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])]),
    "interval": pa.array([(1, 1, 1)] * 2, pa.month_day_nano_interval()),
}


@pytest.mark.parametrize(
    ("file_format", "name"),
    [(f, n) for f in FORMATS for i, n in enumerate(UNREADABLE) if f != "parquet" or i < 4],
)
def test_an_unreadable_column_is_skipped_and_the_others_are_read(file_format, name):
    periods = pa.array(pd.period_range("2020", periods=2, freq="Y").array)
    labels = pa.array(["u", "v"]).dictionary_encode()
    data = write_table(file_format, {"a": labels, "b": UNREADABLE[name], "p": periods, "y": [3, 4]})
    assert_cells(data, {"a": ["u", "v"], "y": [3, 4]})
    assert get_warning_codes(read_bytes(data)) == ["nested_column"] * 2
    with pytest.raises(InvalidInput, match='Column "b" holds'):
        read_for_model(data, [read_bytes("b\n1\n").columns[0].format])


@each_format
def test_no_message_contains_panic_text(file_format):
    data = write_table(file_format, {"a": [1.5, None], "c": ["u", "v"]})
    errors = []
    for index in range(8, len(data), 7):
        try:
            read_bytes(data[:index] + b"\x7f" + data[index + 1 :])
        except RegfitError as error:
            errors.append(str(error))
    assert errors
    assert not re.search(r"(?i)panic|unwrap|assertion|not yet impl|\.rs", " ".join(errors))


def test_a_fixed_offset_is_scored_repeatedly_over_http(stack):
    times = pa.array([0, 86_400_000, 172_800_000], pa.timestamp("ms", "+05:30"))
    data = write_table("stream", {"t": times, "y": [1, 3, 5]})
    path = "/v1/jobs/file?kind=linear&target=y&lambda=0"
    model = stack.http.post(path, content=data, headers={"Prefer": "wait=60"}).json()["model"]
    for _ in range(5):  # A repeated request is first tried on the event loop.
        response = stack.http.post(f"/v1/models/{model['id']}/predict", content=data)
        assert response.json()["predictions"] == pytest.approx([1, 3, 5])


def test_declared_categories_are_reported_and_page_dictionaries_are_not():
    frame = pd.DataFrame({"i": [1, 2, 3], "s": ["1", "2", "3"], "f": [0.5, 1, 2], "y": [1, 1, 1]})
    frame = frame.assign(b=[True, False, True], text="u")
    declared = frame.astype(dict.fromkeys("isfb", "category"))
    declared.to_feather(feather := io.BytesIO())
    for data in (
        declared.to_parquet(),
        feather.getvalue(),
        declared.to_json(orient="table").encode(),
    ):
        assert get_categorical(data) == {"i", "s", "f", "b"}
    assert get_categorical(frame.to_parquet(use_dictionary=True)) == set()
    columns = {"i": pa.array([5, 7]).dictionary_encode(), "y": [1, 2]}
    for file_format in FORMATS:
        assert get_categorical(write_table(file_format, columns)) == {"i"}
    schema = {"e": pl.Enum(["1"]), "c": pl.Categorical, "s": pl.String}
    for method in ("write_parquet", "write_ipc", "write_ipc_stream"):
        getattr(pl.DataFrame([["1"]] * 3, schema, orient="col"), method)(output := io.BytesIO())
        assert get_categorical(output.getvalue()) == {"e", "c"}
