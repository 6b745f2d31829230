"""Columns whose type or spelling has more than one reading: the right value, or a question."""

import io
import json
from datetime import date

import numpy as np
import polars as pl
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.limits import Limits
from regfit_core.model.scoring import score_table
from regfit_core.model.serialization import export_model, import_model
from regfit_core.specs.fit import FitSpec
from regfit_core.tables.summary import summarize_table
from regfit_worker.fitting.fit import fit_models
from tests.support.fitting import fit_model, get_warning_codes, score_rows
from tests.support.tables import (
    build_csv,
    build_workbook,
    get_cells,
    get_input_names,
    prepare_table,
    read_bytes,
    read_for_model,
)

Y = [1, 5, 3] * 2


def fit_file(source, reading=None, kind="linear", **fields):
    """The model goes through an export, so it has only what is stored."""
    fields = {"lambda_": 0.0} | fields
    data = prepare_table(read_bytes(source, **(reading or {})), kind, **fields)
    model = (
        fit_models(FitSpec(kind, "y", **fields), data, Limits(), lambda *_: None)
        .candidates[0]
        .model
    )
    return import_model(export_model(model), Limits())


def predict_file(model, source, **reading):
    return score_table(model, read_for_model(source, model.formats, **reading)).predictions.tolist()


def assert_reproduces(source, expected, reading=None, **fields):
    model = fit_file(source, reading, **fields)
    assert predict_file(model, source) == pytest.approx(expected)
    return model


def to_parquet(**columns):
    output = io.BytesIO()
    pl.DataFrame(columns).write_parquet(output)
    return output.getvalue()


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["1", "2", "3"])])
def test_a_category_that_the_file_declares_is_a_category(dtype):
    source = to_parquet(a=pl.Series(["1", "2", "3"] * 2, dtype=dtype), y=Y)
    model = assert_reproduces(source, Y)
    assert score_rows(model, [2]).predictions == pytest.approx([5])
    assert_reproduces(source, [2, 3, 4] * 2, {"column_types": ("a:number",)})


@pytest.mark.parametrize("write", [build_csv, to_parquet, lambda **columns: json.dumps(columns)])
def test_column_types_overrides_inference(write):
    model = assert_reproduces(write(a=[9, 10, 11] * 2, y=Y), Y, {"column_types": ("A:category",)})
    assert model.document["inputs"][0]["levels"] == [9, 10, 11]
    table = read_bytes(
        write(d=[45292, 45293], n=[20240101, 20240102]), column_types=("d:date", "n:number")
    )
    assert get_cells(table) == {"d": ["2024-01-01", "2024-01-02"], "n": [20240101, 20240102]}


@pytest.mark.parametrize(("entry", "match"), [("a:text", "name:category"), ("b:date", "not a col")])
def test_a_wrong_entry_of_column_types_is_named(entry, match):
    with pytest.raises(InvalidInput, match=match):
        read_bytes("a,y\n1,2\n", column_types=(entry,))


@pytest.mark.parametrize("repeats", [2, 300])
@pytest.mark.parametrize("labels", [["1.1", "1.10", "1.2"], ["01", "001", "2"]])
def test_numbers_that_are_spelled_differently_are_different_labels(labels, repeats):
    source = build_csv(v=labels * repeats, y=Y[:3] * repeats)
    model = assert_reproduces(source, Y[:3] * repeats, categorical=["v"])
    assert score_rows(model, [float(labels[2])]).predictions == pytest.approx([3])
    with pytest.raises(InvalidInput, match="matches the levels"):
        score_rows(model, [float(labels[0])])


def test_a_whole_number_is_one_label_with_or_without_decimals():
    source = build_csv(v=["1", "1.0", "2", "2.00"], y=[1, 3, 5, 7])
    assert_reproduces(source, [2, 2, 6, 6], categorical=["v"])


@pytest.mark.parametrize("leading_rows", [0, 5_000])
def test_zero_padded_codes_of_one_width_are_labels(leading_rows):
    zips, y = ["94110"] * leading_rows + ["02134", "10001", "94110"] * 2, [3] * leading_rows + Y
    model = assert_reproduces(build_csv(zip=zips, y=y), y)
    assert score_rows(model, [2134, "02134", "2134"]).predictions == pytest.approx([1, 1, 1])
    assert (
        read_bytes(build_csv(zip=zips, y=y), column_types=("zip:number",)).columns[0].values[-3]
        == 2134
    )


@pytest.mark.parametrize("write", [build_csv, to_parquet])
@pytest.mark.parametrize(
    "days",
    [
        [20231230, 20231231, 20240101, 20240102],
        [202312312330, 202401010000, 202401010030, 202401010100],
    ],
)
def test_dates_written_as_digits_are_dates(write, days):
    model = assert_reproduces(write(date=days, y=[1, 2, 3, 4]), [1, 2, 3, 4])
    assert score_rows(model, days).predictions == pytest.approx([1, 2, 3, 4])
    inline = fit_model("linear", days, [1, 2, 3, 4], lambda_=0)
    assert inline.document["theta"] == pytest.approx(model.document["theta"])


def test_digits_are_dates_only_if_nearly_all_are_valid():
    assert get_cells(read_bytes("m\n202311\n202312\n202401\n"))["m"][2] == "2024-01-01"
    assert get_cells(read_bytes("n\n20240101\n20245555\n19990000\n"))["n"] == [
        20240101,
        20245555,
        19990000,
    ]
    source = build_csv(d=[20231230, 20231231, 0, 20240101, 20240102], y=[1, 2, 2.5, 3, 4])
    with pytest.raises(InvalidInput, match=r'holds dates, but row 3.*"0"'):
        fit_file(source)
    assert_reproduces(source, [1, 2, 2.5, 3, 4], missing_values=[0])


def test_dates_written_as_digits_can_be_labels():
    days = [20240101, 20240102, 20240103] * 2
    model = assert_reproduces(build_csv(d=days, y=Y), Y, categorical=["d"])
    assert score_rows(model, [20240102, "2024-01-03"]).predictions == pytest.approx([5, 3])


@pytest.mark.parametrize(
    ("header", "is_input"),
    [
        *((name, False) for name in ("IDpol", "SK_ID_CURR", "Order", "PID", "policy_number")),
        *((name, False) for name in ("instant", "PassengerId", "ClaimNo", "Sl. No.", "CUSTID")),
        *((name, True) for name in ("year", "t", "day", "week_number", "dose", "paid", "idle")),
    ],
)
def test_a_row_counter_is_left_out_by_its_header(header, is_input):
    data = prepare_table(read_bytes(build_csv(**{header: range(1, 7)}, a=[2, 7, 1, 8, 2, 8], y=Y)))
    assert (header in get_input_names(data)) == is_input
    assert ("column_left_out" in [each["code"] for each in data.warnings]) != is_input


def test_a_quantity_whose_header_ends_in_number_is_an_input():
    data = prepare_table(
        read_bytes(build_csv(reynolds_number=[10, 20, 40, 80, 160, 320], a=Y[::-1], y=Y))
    )
    assert get_input_names(data) == ["reynolds_number", "a"]


def test_two_digit_birth_years_are_in_the_past_and_the_model_keeps_the_century():
    model = fit_file("born,y\n3/14/55,70\n6/20/62,63\n1/15/75,50\n5/30/88,37\n")
    assert model.document["theta"][1] == pytest.approx(-0.0027336, abs=1e-7)
    assert "assumed_century" in get_warning_codes(model.document)
    short, full = score_rows(model, ["7/14/50", "1950-07-14"]).predictions
    assert short == full


def test_two_digit_years_are_scored_near_the_training_dates():
    model = fit_file("born,y\n1971-03-14,54\n1980-06-20,45\n1995-01-15,30\n")
    short, full = score_rows(model, ["7/14/62", "1962-07-14"]).predictions
    assert short == full


def test_two_digit_years_that_run_into_the_future_stay_there():
    assert get_cells(read_bytes("due\n3/14/21\n3/14/35\n3/14/50\n"))["due"][2] == "2050-03-14"


@pytest.mark.parametrize("mark", "/.")
def test_a_leading_two_digit_year_asks(mark):
    source = "d,y\n24/03/14,1\n24/03/15,2\n24/03/16,3\n".replace("/", mark)
    with pytest.raises(InvalidInput, match="date_order=ymd"):
        fit_file(source)
    model = assert_reproduces(source, [1, 2, 3], {"date_order": "ymd"})
    assert model.document["theta"][1] == pytest.approx(1)
    assert_reproduces("d,y\n14/03/24,1\n15/03/24,2\n16/03/24,3\n".replace("/", mark), [1, 2, 3])


def test_iso_training_dates_do_not_make_scored_dates_year_first():
    model = fit_file("d,y\n2024-03-14,1\n2024-03-15,2\n2024-03-16,3\n")
    assert predict_file(model, "d\n15/03/24\n") == pytest.approx([2])


@pytest.mark.parametrize(
    "number", [1704153600000, 1704153600, 1704153600 * 10**9, 45293, 19724, 20240102]
)
def test_a_number_sent_for_a_date_is_the_date_that_it_stands_for(number):
    model = fit_file("d,y\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n")
    assert score_rows(model, [number, "2024-01-03"]).predictions == pytest.approx([2, 3])
    for source in (
        build_workbook(s=[["d"], [number]]),
        build_csv(d=[number]),
        to_parquet(d=[number]),
    ):
        assert predict_file(model, source) == pytest.approx([2])


@pytest.mark.parametrize("number", [20_000, 700_000])
def test_a_number_that_has_no_single_reading_as_a_date_asks(number):
    model = fit_file("d,y\n1940-01-01,1\n1990-01-02,2\n2026-01-03,3\n")
    with pytest.raises(InvalidInput, match="year-month-day"):
        score_rows(model, [number])


def test_a_serial_among_a_sheets_dates_is_a_date():
    table = read_bytes(
        build_workbook(s=[["d"], [date(2024, 1, 1)], [45293], *[[date(2024, 1, 3)]] * 2])
    )
    assert get_cells(table)["d"][:3] == ["2024-01-01", "2024-01-02", "2024-01-03"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jan-24", "2024-01-01"),
        ("1.0D+02", 100),
        ("-2.5d-1", -0.25),
        ("Sat Mar 30 2019 21:00:00 GMT+0100", "2019-03-30T20:00:00"),
        ("Sat Mar 30 2019 21:00:00 GMT-0500 (Eastern Standard Time)", "2019-03-31T02:00:00"),
        ("2024-01-01 24:00", "2024-01-02"),
        ("2024-01-01 12:30 am", "2024-01-01T00:30:00"),
    ],
)
def test_a_notation_is_parsed(text, expected):
    assert get_cells(read_bytes(build_csv(a=[text], y=[1])))["a"] == [expected]


@pytest.mark.parametrize(
    "texts",
    [["Q1 2024", "Q2 2024", "Q3 2024"], ["1h5", "2h10", "3h0"], ["Jan-05", "Jan-06", "Jan-07"]],
)
def test_an_unknown_notation_as_the_only_input_asks(texts):
    with pytest.raises(InvalidInput, match=r"`features`|column_types"):
        fit_file(build_csv(a=texts, y=[1, 2, 3]))


@pytest.mark.parametrize("valid_rows", [0, 3, 300])
@pytest.mark.parametrize("time", ["24:59", "10:00:99", "13:00 am", "10:00+99:99", "10:00+01:75"])
def test_an_invalid_time_is_reported(time, valid_rows):
    texts = ["2024-01-01 10:00:00"] * valid_rows + [f"2024-01-02 {time}"]
    (issue,) = summarize_table(read_bytes(build_csv(d=texts, y=range(len(texts)))))[0]["doubts"]
    assert (issue["code"], issue["value"]) == ("stray_word", texts[-1])


@pytest.mark.parametrize("repeats", [1, 400])
def test_a_point_among_decimal_commas_asks(repeats):
    rows = "".join(f"{row},5;3\n" for row in range(1, 60)) * (repeats > 1) * repeats
    source = f"a;y\n1,5;3\n2.125;4,25\n3,5;7\n4,5;9\n{rows}"
    with pytest.raises(InvalidInput, match=r'"2\.125".*decimal=,'):
        fit_file(source)
    model = fit_file(source, {"decimal": ","})
    assert model.document["inputs"][0]["max"] == 2125
    assert len(predict_file(model, source)) == source.count("\n") - 1


def test_thousands_near_the_other_values_do_not_ask():
    assert get_input_names(prepare_table(read_bytes("a;y\n950,5;3\n2.125;4,25\n830;7\n"))) == ["a"]


def test_commas_in_a_file_of_decimal_points_ask():
    source = 'a,codes,y\n1.5,"1,2",3.5\n2.5,3,5.1\n3.5,"2,4",6.2\n4.5,1,9.3\n'
    with pytest.raises(InvalidInput, match="column_types=codes:category"):
        fit_file(source)
    assert get_cells(read_bytes(source, column_types=("codes:category",)))["codes"] == [
        "1,2",
        "3",
        "2,4",
        "1",
    ]
    assert (
        prepare_table(read_bytes(source, column_types=("codes:number",))).inputs[1].values[0] == 1.2
    )
    assert len(prepare_table(read_bytes(source), categorical=["codes"]).inputs[1].levels) == 4


@pytest.mark.parametrize("labels", [["mW", "MW", "kW"], ["AA", "Aa", "aa"], ["AAA", "Aaa", "BB"]])
def test_symbols_that_differ_in_case_ask_and_the_model_keeps_the_option(labels):
    source = build_csv(unit=labels * 2, y=[1, 9, 5] * 2)
    with pytest.raises(InvalidInput, match="case_sensitive=true"):
        fit_file(source)
    assert_reproduces(source, [1, 9, 5] * 2, {"case_sensitive": True})
    assert_reproduces(source, [5] * 6, {"case_sensitive": False})
    inline = fit_model("linear", labels * 2, [1, 9, 5] * 2, lambda_=0)
    assert score_rows(inline, labels).predictions == pytest.approx([1, 9, 5])


def test_classes_may_differ_only_in_case():
    source = build_csv(x=range(6), y=["a", "a", "a", "A", "A", "A"])
    for positive in "aA":
        model = fit_file(
            source, {"case_sensitive": True}, "logistic", lambda_=1.0, positive=positive
        )
        assert model.document["positive"] == positive
        assert predict_file(model, source) == ["a", "a", "a", "A", "A", "A"]


@pytest.mark.parametrize("labels", [["North", "north", "NORTH", "x"], ["No", "no", "NO", "Yes"]])
def test_a_word_in_several_casings_is_one_level_and_is_reported(labels):
    model = assert_reproduces(build_csv(a=labels, y=[1, 2, 3, 9]), [2, 2, 2, 9])
    assert "merged_labels" in get_warning_codes(model.document)


def test_the_model_keeps_the_encoding_and_still_reads_unicode():
    text = build_csv(город=["Омск", "Тверь", "Уфа"] * 2, y=Y)
    model = assert_reproduces(text.encode("cp1251"), Y, {"encoding": "cp1251"})
    for encoding in ("cp1251", "utf-8", "utf-16"):
        assert predict_file(model, "город\nТверь\n".encode(encoding)) == pytest.approx([5])


def test_a_missing_cell_in_a_row_of_weight_zero_is_not_an_error():
    table = read_bytes("a,w,y\n1,1,2\n,0,9\n2,1,4\n3,2,6\n")
    assert len(prepare_table(table, weights="w", missing="error").target.values) == 3
    with pytest.raises(InvalidInput, match="row 2"):
        prepare_table(read_bytes("a,w,y\n1,1,2\n,1,9\n2,1,4\n"), weights="w", missing="error")


def test_one_far_out_value_can_be_missing_and_another_real():
    values = [*np.linspace(1, 9, 10), -200, -200, 500, 500]
    source = build_csv(a=values, b=values[::-1], y=range(14))
    with pytest.raises(InvalidInput, match="literal_values"):
        prepare_table(read_bytes(source, missing_values=("-200",)))
    for table in (read_bytes(source), read_bytes(source, missing_values=("-200",))):
        column = prepare_table(table, missing_values=[-200], literal_values=["500"]).inputs[0]
        assert (np.nanmin(column.values), np.nanmax(column.values)) == (1, 500)


def test_birth_years_that_would_be_in_the_near_future_are_in_the_past():
    year = (date.today().year + 3) % 100
    table = read_bytes(f"born\n3/14/{year:02}\n1/15/75\n5/30/88\n")
    assert get_cells(table)["born"][0] == f"19{year:02}-03-14"


def test_monthly_dates_ask_only_if_a_leading_year_is_the_more_recent_reading():
    assert get_cells(read_bytes("d\n15/01/24\n15/02/24\n15/03/24\n"))["d"][0] == "2024-01-15"
    with pytest.raises(InvalidInput, match="date_order=ymd"):
        fit_file("d,y\n24/01/15,1\n24/02/15,2\n24/03/15,3\n")


@pytest.mark.parametrize("days", [[231230, 231231, 240101], [12302023, 12312023, 1012024]])
def test_digits_in_another_order_under_a_date_header_ask(days):
    source = build_csv(date=days, y=[1, 2, 3])
    with pytest.raises(InvalidInput, match="column_types=date:number"):
        fit_file(source)
    assert fit_file(source, {"column_types": ("date:number",)}).formats[0].type == "number"
