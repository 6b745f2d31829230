"""Data for a fitted model: matched by name, read as in training, never shifted."""

import csv
import io

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.preparation.scoring_input import conform_table, read_scoring_json
from regfit_core.tables.table import ColumnFormat
from regfit_core.writers.tables import to_arrow, to_csv
from tests.support.tables import get_cells, prepare_table, read_bytes, read_for_model

A, B = ColumnFormat("a", "number"), ColumnFormat("b", "number")


def get_formats(content, **fields):
    return [column.format for column in prepare_table(read_bytes(content), **fields).inputs]


@pytest.mark.parametrize(
    "x", [[[1, 2]], {"b": 2, "a": 1}, {"b": [2], "z": [[]], "a": [1]}, [{"B ": 2, "a": "1"}]]
)
def test_json_columns_match_by_name_in_any_order(x):
    assert list(get_cells(read_scoring_json(x, [A, B])).items()) == [("a", [1]), ("b", [2])]


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ({"a": 1}, 'needs column "b"'),
        ([{"a": 1, "b": 2}, {"a": 1}], 'row 2 has no "b"'),
        ([[1, 2, 3]], '3 values, but the model needs 2: "a", "b"'),
        ([1, 2], "1 value, but the model needs 2"),
        ([[1, "two"]], 'row 1 has "two"'),
        ([[1, True]], 'row 1 has "true"'),
        ([[1, {}]], "an object in row 1"),
    ],
)
def test_json_that_does_not_suit_the_model_is_refused(x, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_scoring_json(x, [A, B])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,c\n1,2\n", 'needs column "b"'),
        ("1,2,3\n", "3 values, but the model needs 2"),
        ("a,b\n1,2\n3\n", "row 2 .line 3 of the file. has 1 cell"),
        ("a,b\n1,2\n3,oops\n", 'row 2 .line 3 of the file. has "oops"'),
        ('[{"a": 1, "b": 2}, {"a": 1}]', 'row 2 has no "b"'),
    ],
)
def test_a_file_that_does_not_suit_the_model_is_refused(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_for_model(content, [A, B])


def test_the_training_format_resolves_an_ambiguous_short_file():
    formats = get_formats(
        "day;a;y\n25/03/2024;1,5;1\n26/03/2024;n.d.;2\n", missing_values=["n.d.", -200]
    )
    content = "day;a\n01/02/2024;1.234\n01/02/2024;n.d.\n01/02/2024;-200\n"
    expected = {"day": ["2024-02-01"] * 3, "a": [1234, None, None]}
    assert get_cells(read_for_model(content, formats)) == expected
    x = {"day": ["01/02/2024"] * 3, "a": [1234, "n.d.", -200]}
    assert get_cells(read_scoring_json(x, formats)) == expected
    assert get_cells(read_for_model("1,5\n2,25\n", formats[1:])) == {"a": [1.5, 2.25]}


@pytest.mark.parametrize("rows", [1, 200])
def test_whole_numbers_in_training_do_not_resolve_a_point_between_semicolons(rows):
    formats = get_formats("a,b,y\n52000,0.5,1\n,2,2\n61000,3,4\n")

    def read_rows(header, row, **options):
        table = read_for_model(header + row * rows, formats, **options)
        return [column.values[-1] for column in table.columns]

    with pytest.raises(InvalidInput, match=r'"a" has "58\.200".*`decimal=,`'):
        read_rows("a;b\n", "58.200;2\n")
    assert read_rows("a;b\n", "58.200;2\n", decimal=",") == [58200, 2]
    assert read_rows("a;b\n", "58.200;2,5\n") == [58200, 2.5]
    assert read_rows("a;b\n", "58,200;1.234\n") == [58200, 1.234]
    assert read_rows("a,b\n", "58.200,2\n") == [58.2, 2]


def test_a_file_that_shows_its_own_style_is_read_in_it():
    formats = get_formats("day;a;y\n25/03/2024;1,5;1\n")
    table = read_for_model("day,a\n03/25/2024,1.234\n", formats)
    assert get_cells(table) == {"day": ["2024-03-25"], "a": [1.234]}


def test_labels_match_however_the_source_types_them():
    numbers = get_formats("rank,y\n1,1\n2,2\n", categorical=["rank"])
    assert get_cells(read_for_model("rank\n2.0\n", numbers)) == {"rank": [2]}
    assert get_cells(read_scoring_json(["2", 2.0], numbers)) == {"rank": [2, 2]}
    codes = get_formats("zip,y\n02134,1\n10001,2\n", categorical=["zip"])
    assert get_cells(read_for_model("zip\n02134\n", codes)) == {"zip": ["02134"]}
    days = get_formats("day,y\n25/03/2024,1\n01/04/2024,2\n", categorical=["day"])
    assert get_cells(read_for_model("day\n01/04/2024\n", days)) == {"day": ["2024-04-01"]}
    signs = get_formats("sign,y\n+,1\n-,2\n")
    assert get_cells(read_for_model("sign\n-\nNA\n", signs)) == {"sign": ["-", None]}


@pytest.mark.parametrize(
    ("content", "formats", "a"),
    [
        ("a\n1\n\n3\n", [A], [1, None, 3]),
        ("a\n\n2\n3\n", [A], [None, 2, 3]),
        ('a\n1\n""\n', [A], [1, None]),
        ("\n2\n3\n\n\n", [A], [None, 2, 3]),
        ("a,b\n1,1\n,\n\n4,4\n,\n", [A, B], [1, None, None, 4, None]),
        (",\n2,2\n", [A, B], [None, 2]),
        (",1\n,2\n", [A, B], [None, None]),
        ("id,a\nu,1\nv,\n", [A], [1, None]),
    ],
)
def test_empty_rows_keep_their_index(content, formats, a):
    assert get_cells(read_for_model(content, formats))["a"] == a


def test_a_first_row_of_a_label_and_gaps_is_not_taken_for_a_title():
    table = read_for_model("u,\nv,2\nw,3\n", [ColumnFormat("c", "category"), A])
    assert get_cells(table) == {"c": ["u", "v", "w"], "a": [None, 2, 3]}


def test_arrow_columns_match_by_position_only_when_asked_to():
    arrow = pl.DataFrame({"x1": [1], "x2": [2]}).write_ipc(None).getvalue()
    with pytest.raises(InvalidInput, match="`header=false`"):
        read_for_model(arrow, [A, B])
    assert get_cells(read_for_model(arrow, [A, B], header=False)) == {"a": [1], "b": [2]}


def test_kept_columns_come_back_as_they_were_written():
    ids = ["007", "9007199254740993", "NA", "1.10"]
    content = "id,a\n" + "".join(f"{id_},1\n" for id_ in ids)
    assert get_cells(read_for_model(content, [A], ["id"]))["id"] == ids
    long = [2**63 - 1, 2**53 + 1]
    arrow = pl.DataFrame({"id": long, "a": [1, 2]}).write_ipc(None).getvalue()
    for table in (
        read_for_model(arrow, [A], ["id"]),
        read_scoring_json({"id": long, "a": [1, 2]}, [A], ["id"]),
    ):
        written = to_arrow({"id": table.columns[1]})
        assert pa.ipc.open_stream(written).read_all().to_pydict() == {"id": long}


def test_a_stored_dataset_conforms_to_the_model():
    formats = [ColumnFormat("b", "category", "."), ColumnFormat("a", "number", None, None, ("x",))]
    table = conform_table(read_bytes("a,b\n1,2\nx,3\n"), formats)
    assert list(get_cells(table).items()) == [("b", [2, 3]), ("a", [1, None])]
    assert table.columns[0].levels == (2, 3)
    with pytest.raises(InvalidInput, match='"x"'):
        conform_table(read_bytes("a,b\n1,2\nx,3\n"), [A])


def test_csv_output_cannot_start_a_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "a=b", 'say "hi", twice']
    written = to_csv({"=name": np.array(texts, object), "p": np.full(len(texts), -0.1)})
    rows = list(csv.reader(io.StringIO(written.decode())))
    assert rows[0] == ["'=name", "p"]
    assert [row[0] for row in rows[1:]] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert {row[1] for row in rows[1:]} == {"-0.1"}


def test_a_null_prediction_keeps_its_row_in_csv_and_arrow():
    columns = {"p": np.array([0.1, np.nan, 1 / 3])}
    assert list(csv.reader(io.StringIO(to_csv(columns).decode())))[1:] == [
        ["0.1"],
        [""],
        [repr(1 / 3)],
    ]
    assert pa.ipc.open_stream(to_arrow(columns)).read_all()["p"].to_pylist() == [0.1, None, 1 / 3]


def test_a_short_csv_response_spells_its_numbers_as_a_long_one_does():
    floats = np.array([0.1, -0.0, 5.0, 1.2e-5, 1e-7, 1e15, 1e16, 5e-324, 1.2345678901234568e17])
    columns = {"p": floats, "class": np.arange(-4, 5), "flag": floats > 1}

    long = to_csv({name: np.tile(values, 1_000) for name, values in columns.items()})

    assert long.startswith(to_csv(columns))
    assert to_csv(columns).count(b"\n") == 1 + len(floats)
