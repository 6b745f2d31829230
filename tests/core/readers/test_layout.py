"""The table is read alone, whatever surrounds it, or the error names the option to set."""

import pytest

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.preparation.scoring_input import read_scoring_file
from regfit_core.readers.common.raw_table import ReadRequest
from regfit_core.readers.dispatch import read_raw_table
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.table import ColumnFormat
from tests.support.file_variants import FORMS, make_rows
from tests.support.tables import (
    build_workbook,
    get_cells,
    get_input_names,
    get_warning_codes,
    prepare_table,
    read_bytes,
    read_for_model,
)

A, Y = ColumnFormat("a", "number"), ColumnFormat("y", "number")
NOTE = ColumnFormat("note", "category")
SEPARATORS = [",", ";", "\t", "|", " "]


def build_rows(count):
    return [[index, index % 7, 2 * index] for index in range(1, count + 1)]


def serialize(rows, separator):
    """A row that is a string is written verbatim, or as one cell of a sheet."""
    if separator == "xlsx":
        return build_workbook(Data=[[row] if isinstance(row, str) else row for row in rows])
    lines = (row if isinstance(row, str) else separator.join(map(str, row)) for row in rows)
    return "".join(line + "\n" for line in lines).encode()


def assert_reads(source, rows, **options):
    """Training, predict and evaluate all read columns `a` and `y` as in `rows`."""
    expected = {"a": [row[1] for row in rows], "y": [row[2] for row in rows]}
    evaluated = read_scoring_file(source, [A, Y], (), ReadOptions(**options), Limits(), False)
    for table in (
        read_bytes(source, **options),
        read_for_model(source, [A, Y], **options),
        evaluated,
    ):
        assert {name: get_cells(table).get(name) for name in expected} == expected


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("separator", SEPARATORS)
def test_ditto_marks_that_enclose_rows_require_the_quote_option(separator, count):
    rows = [["a", "note"], *([1, "ok"] for _ in range(count)), [2, '"'], [3, '"'], [4, "ok"]]
    source = serialize(rows, separator)
    with pytest.raises(InvalidInput, match="`quote=none`"):
        read_for_model(source, [A, NOTE])
    assert get_cells(read_for_model(source, [A, NOTE], quote="none"))["a"][-3:] == [2, 3, 4]
    assert read_bytes(source, quote='"').row_count == count + 2


@pytest.mark.parametrize(
    "body",
    [
        '1,"big,2\n2,ok,3\n3,5" nail,4\n',
        '1,"open,2\n2,"ok",3\n3,"ok",4\n',
        '1,x,2\n2,",3\n3,",4\n',
    ],
)
def test_a_stray_quote_in_an_inner_column_requires_the_quote_option(body):
    with pytest.raises(InvalidInput, match="`quote=none`"):
        read_bytes("a,note,y\n" + body)
    assert get_cells(read_bytes("a,note,y\n" + body, quote="none"))["y"] == [2, 3, 4]


@pytest.mark.parametrize(
    "note",
    [
        "one\ntwo",
        "Main St\nSpringfield, IL",
        "a, b\n\n# c, d\ne",
        "x, " * 50000 + "x",
        "1;2;3\n" * 25000 + "x",
    ],
    ids=["lines", "address", "paragraphs", "long", "long lines"],
)
def test_multiline_and_long_cells_are_read(note):
    for source in (f'a,note\n1,"{note}"\n2,b\n3,c\n', f'note,a\n"{note}",1\nb,2\nc,3\n'):
        assert get_cells(read_bytes(source)) == {"a": [1, 2, 3], "note": [note, "b", "c"]}


@pytest.mark.parametrize("separator", SEPARATORS)
def test_a_declared_quote_encloses_cells(separator):
    source = serialize([["note", "y"], [f"'u{separator}v'", 1], ['5"', 2]], separator)
    assert get_cells(read_bytes(source, quote="'")) == {
        "note": [f"u{separator}v", '5"'],
        "y": [1, 2],
    }


@pytest.mark.parametrize(
    "options", [{"quote": ""}, {"quote": "ab"}, {"quote": ";", "separator": ";"}, {"max_rows": 0}]
)
def test_invalid_options_are_refused(options):
    with pytest.raises(InvalidInput, match=f"`{next(iter(options))}`"):
        read_bytes("a,y\n1,2\n", **options)


@pytest.mark.parametrize("count", [12, 300])
@pytest.mark.parametrize("separator", [*SEPARATORS, "xlsx"])
@pytest.mark.parametrize(
    "second",
    [
        ["", "Annual", ["t", "a", "y"], [1, 78, 9], [2, 80, 7]],
        ["Annual", ["t", "a", "y"], [1, 78, 9]],
        ["", "Annual", "", ["year", "total"], [1, 78], [2, 80]],
        ["", ["u", "v", "w", "x"], *([1, 2, 3, 4] for _ in range(400))],
    ],
    ids=["titled", "adjacent", "narrower", "wider"],
)
def test_a_second_table_requires_max_rows(second, separator, count):
    rows = build_rows(count)
    source = serialize([["t", "a", "y"], *rows, *second], separator)
    for read_source in (read_bytes, lambda source: read_for_model(source, [A])):
        with pytest.raises(InvalidInput, match=f"`max_rows={count}`"):
            read_source(source)
    assert_reads(source, rows, max_rows=count)


def test_a_second_table_below_labelled_rows_can_be_selected():
    source = "month,y\nJan,1\nFeb,2\nMar,3\n\nAnnual\nyear,y\n2020,6\n2021,7\n"
    with pytest.raises(InvalidInput, match=r"`max_rows=3`.*`skip_rows=6`"):
        read_bytes(source)
    assert get_cells(read_bytes(source, skip_rows=6)) == {"year": [2020, 2021], "y": [6, 7]}


@pytest.mark.parametrize("form", FORMS)
def test_max_rows_applies_to_every_format(form):
    source = FORMS[form](make_rows(12))
    expected = {name: values[:9] for name, values in get_cells(read_bytes(source)).items()}
    assert get_cells(read_bytes(source, max_rows=9)) == expected


@pytest.mark.parametrize("count", [1, 3, 300])
@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize(
    "tail",
    ['"open', "1,2;3\t4|5 6," * 30_000, "Some prose; and more\n" * 500],
    ids=["quote", "wide", "prose"],
)
def test_text_beyond_max_rows_is_ignored(tail, separator, count):
    rows = build_rows(count)
    source = serialize(["Title", ["t", "a", "y"], *rows, tail], separator)
    assert_reads(source, rows, max_rows=count)


def test_max_rows_counts_rows_of_data():
    source = 'note,y\n"u\nv",1\n\nnote,y\nw,2\nx,3\n'
    assert get_cells(read_bytes(source, max_rows=2))["y"] == [1, 2]


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("labels", [[140, 141, 142, 143], [7, 2, 90, 4], [3, 3.1, 1, 2]])
def test_r_row_names_are_not_inputs(labels, separator):
    rows = [[f'"{label}"', *row[1:]] for label, row in zip(labels, build_rows(4), strict=True)]
    source = serialize([['"a"', '"y"'], *rows], separator)
    assert_reads(source, rows)
    assert_reads(serialize([['"a"', '"y"'], rows[0]], separator), rows[:1])
    assert get_input_names(prepare_table(read_bytes(source))) == ["a"]


@pytest.mark.parametrize(
    "body", ["1,5,2\n3,5,4\n7,5,9\n", "Smith, J,2\nDoe, A,4\n", "u,1,5\nv,2,5\n", "u,1\nv,w,2\n"]
)
def test_an_unquoted_comma_is_not_read_as_row_names(body):
    with pytest.raises(InvalidInput, match="quotes around"):
        read_bytes("a,y\n" + body)


@pytest.mark.parametrize("separator", [*SEPARATORS, "xlsx"])
@pytest.mark.parametrize(
    "units",
    [
        [["s", "mm", "degC"]],
        [["[s]", "[mm]", "-"]],
        [["-", "(kg/m³)", "%"]],
        [["s", "mm", "degC"], ["Avg", "Avg", "Avg"]],
        [["time", "length", "temperature"], ["s", "mm", "°C"]],
    ],
)
def test_rows_of_units_are_skipped_and_reported(units, separator):
    rows = build_rows(4)
    source = serialize([["t", "a", "y"], *units, *rows], separator)
    assert_reads(source, rows)
    assert get_warning_codes(read_bytes(source)) == ["units_skipped"]


def test_a_row_of_units_may_have_empty_cells():
    assert_reads(serialize([["t", "a", "y"], ["", "mm", "K"], *build_rows(4)], ","), build_rows(4))


@pytest.mark.parametrize("first", ["n.d.,n.d.", "n.d.,<LOD", "nd,3", "-,-"])
def test_a_first_row_of_missing_markers_is_data(first):
    table = read_bytes(f"a,y\n{first}\n1,2\n3,4\n5,6\n")
    assert (table.row_count, get_warning_codes(table)) == (4, [])


def test_a_row_that_can_be_scored_is_not_units():
    assert read_for_model("note,a\nu,mm\nv,1\nw,2\n", [NOTE]).row_count == 3
    assert read_for_model("a\nm\n1\n2\n", [A], missing_values=("m",)).row_count == 3


@pytest.mark.parametrize("name", ['"aa b"', "aa b"])
def test_a_header_with_single_spaces_names_aligned_columns(name):
    source = f'y a name\n2  1\t{name}\n4  2\t"cc d"\n6  3\t"ee f"\n'
    assert get_cells(read_bytes(source)) == {
        "y": [2, 4, 6],
        "a": [1, 2, 3],
        "name": ["aa b", "cc d", "ee f"],
    }


@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize(
    ("above", "below"),
    [
        (["# run 7", "# ok"], []),
        ([f"# line {index}, checked" for index in range(400)], ["# end"]),
        ([f"Remark number {index} on the method" for index in range(9)], []),
        ([f"Remark {index}, on the method" for index in range(400)], []),
        ([*(f"key{index},{index}" for index in range(400)), ""], []),
        ([], ["", "Source: our books, volume two"]),
        ([], ["", "Compiled by Ann, Bo, Cy, and Di", "Printed May 5, 2024"]),
        ([], ["", *(["All rights reserved, by us"] * 60)]),
    ],
    ids=["comments", "many", "prose", "long prose", "keys", "source", "wide", "long footer"],
)
def test_preambles_and_footers_are_skipped(above, below, separator, count):
    rows = build_rows(count)
    assert_reads(serialize([*above, ["t", "a", "y"], *rows, *below], separator), rows)


@pytest.mark.parametrize("separator", SEPARATORS)
def test_comments_are_skipped_above_and_between_rows(separator):
    rows = build_rows(300)
    headerless = serialize(["# run seven", "# ok", *rows[:3]], separator)
    assert get_cells(read_bytes(headerless))["x3"] == [2, 4, 6]
    lines = [["t", "a", "y"], "# first", *rows[:250], "# second run, 2", *rows[250:]]
    assert_reads(serialize(lines, separator), rows)


def test_a_sheet_may_have_a_long_preamble_and_a_footer():
    rows = build_rows(3)
    lines = [
        *([f"key{i}", i] for i in range(20)),
        "",
        ["t", "a", "y"],
        *rows,
        "",
        ["Source:", "us"],
    ]
    assert_reads(serialize(lines, "xlsx"), rows)


def test_rows_after_an_empty_line_remain_data():
    source = "note,y\nu,1\nv,2\n\nNew York,3\n\nw,\nx,5\n"
    assert get_cells(read_bytes(source))["y"] == [1, 2, 3, None, 5]
    assert get_cells(read_bytes("note,y\nu,1\nv,2\n\nSource: ACME, 2024\n"))["y"] == [1, 2]


def test_columns_whose_spelling_may_matter_remain_text():
    def find_text_columns(row_count, version_count=3, **options):
        rows = [[10_001 + i, f"1.{i % version_count}", i + 0.5, i] for i in range(row_count)]
        source = serialize([["zip", "version", "x", "n"], *rows], ",")
        raw = read_raw_table(source, ReadRequest(ReadOptions(**options), Limits()))
        return [isinstance(column[0], str) for column in raw.columns]

    assert find_text_columns(500) == [True, True, False, False]
    # The sample is the whole file, so only 1.1 beside 1.10 needs its text.
    assert find_text_columns(100) == [False] * 4
    assert find_text_columns(100, version_count=11) == [False, True, False, False]
    assert find_text_columns(500, column_types=("n:category",)) == [True] * 4
