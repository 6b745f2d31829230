"""However a table was saved, it reads the same."""

import gzip
import io
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from regfit_core.errors import InvalidInput, RegfitError, TooLarge
from regfit_core.tables.summary import summarize_table
from tests.support.file_variants import FORMS, NAMES, make_rows, write_text
from tests.support.tables import (
    build_csv,
    build_workbook,
    get_cells,
    get_warning_codes,
    join_warning_messages,
    read_bytes,
    read_for_model,
)


def get_expected_cells(rows):
    columns = dict(zip(NAMES, map(list, zip(*rows, strict=True)), strict=True))
    return columns | {"day": list(map(str, columns["day"]))}


# Past 100 rows polars parses the plain cells; past 200 the layout comes from a sample.
@pytest.mark.parametrize("count", [12, 260])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cells_for_training_and_scoring(form, count):
    rows = make_rows(count)
    content = FORMS[form](rows)
    table = read_bytes(content)
    assert get_cells(table) == get_expected_cells(rows)
    issues = [issue["code"] for summary in summarize_table(table) for issue in summary["doubts"]]
    assert issues == (["merged_labels"] if form == "letter case" else [])
    formats = [column.format for column in read_bytes(write_text(rows)).columns]
    assert get_cells(read_for_model(content, formats)) == get_expected_cells(rows)


@pytest.mark.parametrize(
    ("encoding", "names", "labels"),
    [
        ("gbk", ["城市", "价格"], ["北京", "上海", "广州"]),
        ("big5", ["城市", "價格"], ["臺北", "高雄", "臺中"]),
        ("cp1252", ["région", "coût €"], ["Île-de-France", "Rhône", "Nîmes"]),
        ("cp1252", ["site", "°C"], ["a", "b", "c"]),
        ("cp1252", ["Ort", "Höhe"], ["Düren", "Bär", "Gießen"]),
        ("utf-8", ["a", "µg/m³"], ["é", "b", "c"]),
        ("utf-16-be", ["a", "b"], ["x", "y", "z"]),
    ],
)
def test_short_files_keep_their_letters_in_any_encoding(encoding, names, labels):
    columns = {names[0]: labels, names[1]: [1.5, 2.5, 3.5]}
    assert get_cells(read_bytes(build_csv(**columns).encode(encoding))) == columns


def test_a_named_encoding_is_used():
    content = "город,y\nОмск,1\n".encode("cp1251")
    assert get_cells(read_bytes(content, encoding="cp1251")) == {"город": ["Омск"], "y": [1]}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("1.5\n-2\n", {"x1": [1.5, -2]}),
        ("1,5\n2,3\n", {"x1": [1, 2], "x2": [5, 3]}),
        ("2,0885\n-0,32\n", {"x1": [2.0885, -0.32]}),
        ("y\n1,5\n2,25\n", {"y": [1.5, 2.25]}),
        ("1,5;2,25\n3,5;4,75\n", {"x1": [1.5, 3.5], "x2": [2.25, 4.75]}),
        ("   2.1e+00   3.0e+00\n  -1.0e+00   4.0e+00\n", {"x1": [2.1, -1], "x2": [3, 4]}),
        ("# a b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("# a,b\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("a b\n1 234\n5 678\n", {"a": [1, 5], "b": [234, 678]}),
        ("1,\n2,3\n4,5\n", {"x1": [1, 2, 4], "x2": [None, 3, 5]}),
        ("u,1\nv,2\n", {"x1": ["u", "v"], "x2": [1, 2]}),
        ("yes\nno\nyes\n", {"x1": ["yes", "no", "yes"]}),
        ("city\nNew York\nLos Angeles\n", {"city": ["New York", "Los Angeles"]}),
        ("at\n2024-01-02 10:30\n", {"at": ["2024-01-02T10:30:00"]}),
        ("a,2019,2020\nu,1.5,2\n", {"a": ["u"], "2019": [1.5], "2020": [2]}),
        ("0,1,2\n.5,.25,1\n", {"0": [0.5], "1": [0.25], "2": [1]}),
        (",y\n0,2.5\n1,3.5\n", {"x1": [0, 1], "y": [2.5, 3.5]}),
        ('"a" "y"\n"1" 2 3\n"2" 4 5\n', {"x1": [1, 2], "a": [2, 4], "y": [3, 5]}),
        ("sep=;\na;y\n1;2\n", {"a": [1], "y": [2]}),
        ("Title\na,y\n1,2\n3,4\n", {"a": [1, 3], "y": [2, 4]}),
        ("Sales, 2024\na,y\n1,2\n3,4\n", {"a": [1, 3], "y": [2, 4]}),
        ("Site,north\nBy,us\n\na,y\n1,2\n3,4\n", {"a": [1, 3], "y": [2, 4]}),
        ("Site: 12\n\na y\n1 2\n3 4\n", {"a": [1, 3], "y": [2, 4]}),
        ("a y\n1,5 2,5\n3,5 4,5\n", {"a": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("c,y\nu,yes\nc,no\n", {"c": ["u", "c"], "y": ["yes", "no"]}),
        ("c,y\nu,1\nv,\n", {"c": ["u", "v"], "y": [1, None]}),
        ("[mm],[kg]\n1,2\n", {"[mm]": [1], "[kg]": [2]}),
        ("a,a,y\n1,2,3\n", {"a": [1], "a_2": [2], "y": [3]}),
        ('a,y\n"u,\nv",1\n5" nail,2\n', {"a": ["u,\nv", '5" nail'], "y": [1, 2]}),
        ("a;y\n12%;(3)\n7,5 %;−4\n", {"a": [0.12, 0.075], "y": [-3, -4]}),
        ("a;y\n１２;3-\n", {"a": [12], "y": [-3]}),
    ],
)
def test_the_layout_is_worked_out(content, columns):
    assert get_cells(read_bytes(content)) == columns


def test_options_overrule_what_is_worked_out():
    table = read_bytes("skip:me\n1:2\n3:4\n", separator=":", skip_rows=1, header=True)
    assert get_cells(table) == {"1": [3], "2": [4]}


def test_numbers_are_correctly_rounded_on_every_path():
    values = np.random.default_rng(1).normal(size=300) * 10.0 ** np.arange(-150, 150)
    plain = "a;y\n" + "".join(f"{value!r};1\n" for value in values.tolist())
    for content in (plain, plain.replace(".", ","), plain + "NA;1\n"):
        assert get_cells(read_bytes(content))["a"][:300] == values.tolist()


def test_a_late_decimal_is_not_read_by_the_look_of_the_first_rows():
    whole = "a;y\n" + "7;1\n" * 5_000
    assert get_cells(read_bytes(whole + "0.4;1\n"))["a"][-1] == 0.4
    assert get_cells(read_bytes(whole + "1.234;1\n2,5;1\n"))["a"][-2:] == [1234, 2.5]


def test_whatever_is_skipped_is_counted():
    table = read_bytes("Title\nname,,y\nu,,1\n,,\n\nname,,y\nv,,2\nTotal,,3\n\nSource: us\n")
    assert get_cells(table) == {"name": ["u", "v"], "y": [1, 2]}
    for count in (
        "1 line above",
        "1 empty column",
        "2 empty rows",
        "1 repeated",
        '"Total"',
        "notes",
    ):
        assert count in join_warning_messages(table)


def test_a_short_line_is_reported_and_a_long_one_refused():
    assert "row 2 (line 3 of the file)" in join_warning_messages(
        read_bytes('a,b,y\n"1,5",2,\n4,5\n6,7,8\n')
    )
    assert get_warning_codes(read_bytes("a,b,y\n1,2,\n4,5,6\n")) == []
    with pytest.raises(InvalidInput, match="Line 302 has 3 cells"):
        read_bytes("a,y\n" + "1,2\n" * 300 + "3,4,5\n")


def test_a_workbook_sheet_can_be_named():
    content = build_workbook(One=[["a"], [1]], Two=[["b"], [date(2024, 2, 29)]])
    assert get_cells(read_bytes(content, sheet="Two")) == {"b": ["2024-02-29"]}
    with pytest.raises(InvalidInput, match='"One", "Two"'):
        read_bytes(content, sheet="Three")


def test_arrow_numbers_arrive_whatever_their_width():
    frame = pl.DataFrame(
        {
            "a": pl.Series([1, None], dtype=pl.UInt8),
            "b": pl.Series([0.5, float("nan")], dtype=pl.Float32),
            "c": pl.Series(["1.25", "2"]).cast(pl.Decimal(5, 2)),
            "d": [True, None],
            "e": [[1], [2]],
        }
    )
    table = read_bytes(frame.write_ipc(None).getvalue())
    assert get_cells(table) == {"a": [1, None], "b": [0.5, None], "c": [1.25, 2], "d": [True, None]}
    assert get_warning_codes(table) == ["nested_column"]


def test_an_extension_type_is_skipped_or_refused_by_name():
    years = pd.period_range("2020", periods=2, freq="Y")
    content = pd.DataFrame({"year": years, "n": [1, 2]}).to_parquet()
    table = read_bytes(content)
    assert get_cells(table) == {"n": [1, 2]}
    assert "extension type" in join_warning_messages(table)
    with pytest.raises(InvalidInput, match=r"year.*extension type"):
        read_for_model(content, [table.columns[0].format], keep=["year"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"a,y\n", "no rows"),
        (b'a,y\n"u,1\nv,2\n', "quote in line 2"),
        (b"a,y\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 cells"),
        (b"1.5,oops\n2.5,3\n4.5,5\n", "header=false"),
        (b"a b y\n1 2 3\n14 5\n6 7 8\n", "line 3"),
        (b'[{"a": 1},]', "JSON"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(b"a,y\n" + b"1,2\n" * 99)[:-9], "gzip"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_bytes(content)


@pytest.mark.parametrize("form", ["xlsx", "Parquet", "Arrow file", "Arrow stream", "gzip"])
def test_a_binary_file_cut_short_is_refused(form):
    content = FORMS[form](make_rows(12))
    for length in range(12, len(content) - 12, len(content) // 15):
        with pytest.raises(RegfitError):
            read_bytes(content[:length])


def test_a_damaged_parquet_page_is_refused_and_the_next_file_is_read():
    out = io.BytesIO()
    pl.DataFrame({"a": [1.5, None, 2.5]}).write_parquet(out, compression="uncompressed")
    intact = out.getvalue()
    refused = 0
    # In a page's header, an odd byte is a negative count, which polars tries to allocate.
    for position in range(4, 24):
        try:
            damaged = intact[:position] + b"\x01" + intact[position + 1 :]
            read_bytes(damaged)
        except InvalidInput, TooLarge:
            refused += 1
    assert refused
    assert get_cells(read_bytes(intact)) == {"a": [1.5, None, 2.5]}
