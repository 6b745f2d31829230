"""What a file leaves open stops only a fit that it would change, and an option settles it."""

import numpy as np
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.tables.summary import summarize_table
from regfit_core.writers.tables import to_list
from tests.support.tables import (
    build_csv,
    build_workbook,
    get_cells,
    get_input_names,
    get_warning_codes,
    prepare_table,
    read_bytes,
)


def build_stray_word_csv(rows):
    a = [row + 0.5 for row in range(rows)]
    a[rows - 2] = "n.d."
    return read_bytes("Title\n" + build_csv(a=a, b=[row % 4 for row in range(rows)], y=range(rows)))


@pytest.mark.parametrize("rows", [4, 3_000])
def test_a_stray_word_is_reported_with_its_row_column_and_remedy(rows):
    with pytest.raises(InvalidInput) as raised:
        prepare_table(build_stray_word_csv(rows))
    assert raised.value.code == "stray_word"
    for part in ('"a"', f"row {rows - 1} (line {rows + 1}", '"missing_values": ["n.d."]'):
        assert part in raised.value.detail


def test_a_stray_word_is_resolved_without_a_new_upload():
    table = build_stray_word_csv(4)
    assert get_input_names(prepare_table(table, exclude=["a"])) == ["b"]
    numbers = prepare_table(table, missing_values=["N.D."]).inputs[0]
    assert to_list(numbers) == [0.5, 1.5, None, 3.5]
    assert numbers.format.missing_values == ("N.D.",)
    assert to_list(prepare_table(table, categorical=["a"]).inputs[0]) == [0.5, 1.5, "n.d.", 3.5]


def test_a_stray_word_beyond_the_listed_ones_still_blocks_the_fit():
    words = [f"word{number}" for number in range(30)]
    table = read_bytes(build_csv(a=[*range(400), *words], y=range(430)))
    with pytest.raises(InvalidInput, match='row 430 has "word29"'):
        prepare_table(table, missing_values=words[:-1])


@pytest.mark.parametrize("word", ["inf", "1e999", "1_000", "2,5,1"])
def test_what_only_looks_like_a_number_is_a_stray_word(word):
    with pytest.raises(InvalidInput, match="row 301"):
        prepare_table(read_bytes("a;y\n" + "1.5;2\n" * 300 + f"{word};3\n"))


def build_sensor_csv(code):
    random = np.random.default_rng(0)
    a, b, y = (random.uniform(1, top, 60).round(1) for top in (12, 1_500, 40))
    a[[5, 9]] = b[[5, 20]] = code
    return {"a": a.tolist(), "b": b.tolist(), "y": y.tolist()}


@pytest.mark.parametrize("code", [-200, -999, 9999])
def test_a_sentinel_candidate_in_several_columns_is_asked_about(code):
    table = read_bytes(build_csv(**build_sensor_csv(code)))
    for settings in ({}, {"features": ["b"]}, {"missing_values": ["other"]}):
        with pytest.raises(InvalidInput, match=rf'"missing_values": \[{code}\]'):
            prepare_table(table, **settings)
    assert np.isnan(prepare_table(table, missing_values=[code]).inputs[0].values).sum() == 2
    assert prepare_table(table, missing_values=[]).inputs[0].values[5] == code
    assert (
        get_cells(read_bytes(build_csv(**build_sensor_csv(code)), missing_values=(str(code),)))[
            "a"
        ][5]
        is None
    )


def test_a_sentinel_candidate_inline_or_in_one_column_is_only_a_warning():
    columns = build_sensor_csv(-999)
    y = columns.pop("y")
    assert set(get_warning_codes(prepare_table(read_inline_training_table(columns, y)[0]))) == {
        "suspect_value"
    }
    assert get_warning_codes(prepare_table(read_bytes(build_csv(a=columns["a"], y=y)))) == [
        "suspect_value"
    ]


def test_repeated_real_values_raise_no_issue():
    random = np.random.default_rng(0)
    draws = {
        "zeros": lambda: np.where(random.random(300) < 0.3, 0, random.uniform(900, 999, 300)),
        "clipped": lambda: random.normal(80, 20, 300).clip(max=100),
        "two_valued": lambda: random.choice([0, 255], 300),
        "rating": lambda: random.integers(1, 11, 300),
        "percent": lambda: random.integers(0, 100, 300),
    }
    columns = {f"{name}{copy}": draw() for name, draw in draws.items() for copy in (1, 2)}
    assert [
        s["name"] for s in summarize_table(read_bytes(build_csv(**columns))) if s["doubts"]
    ] == []


@pytest.mark.parametrize(
    "content",
    ["a;y\n1.234;1\n2.500;2\n", build_workbook(S=[["a", "y"], ["1.234", 1], ["2.500", 2]])],
)
def test_a_mark_that_may_be_decimal_or_thousands_is_asked_about(content):
    with pytest.raises(InvalidInput, match=r'"1\.234" in row 1.*`decimal=,`'):
        prepare_table(read_bytes(content))
    assert get_cells(read_bytes(content, decimal=","))["a"] == [1234, 2500]
    assert get_cells(read_bytes(content, decimal="."))["a"] == [1.234, 2.5]


def test_another_column_or_the_separator_determines_the_mark():
    assert to_list(prepare_table(read_bytes("a;y\n1.234;1,5\n")).inputs[0]) == [1234]
    data = prepare_table(read_bytes('a,y\n"1,234",1\n950,2\n'))
    assert (to_list(data.inputs[0]), get_warning_codes(data)) == (
        [1234, 950],
        ["assumed_thousands"],
    )


def test_dates_that_may_be_day_or_month_first_are_asked_about():
    content = "a,b,y\n01/02/2024,1,1\n03/04/2024,2,2\n"
    with pytest.raises(InvalidInput, match=r'"01/02/2024" in row 1.*`date_order=dmy`'):
        prepare_table(read_bytes(content))
    assert get_input_names(prepare_table(read_bytes(content), features=["b"])) == ["b"]
    assert get_cells(read_bytes(content, date_order="mdy"))["a"] == ["2024-01-02", "2024-03-04"]


def test_a_date_that_does_not_exist_is_a_stray_word():
    with pytest.raises(InvalidInput, match=r'holds dates, but row 301 .* "2023-02-29"'):
        prepare_table(read_bytes("a,y\n" + "2023-02-28,1\n" * 300 + "2023-02-29,2\n"))


def test_labels_that_look_missing_can_be_kept():
    content = build_csv(country=["NA", "DE", "DE"], garage=["None", "One", "?"], y=["+", "-", "+"])
    assert get_cells(read_bytes(content)) == {
        "country": [None, "DE", "DE"],
        "garage": ["None", "One", None],
        "y": ["+", "-", "+"],
    }
    assert get_cells(read_bytes(content, literal_labels=("NA",)))["country"] == ["NA", "DE", "DE"]
