"""Which rows and columns a fit gets."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.preparation.training_data import check_fit, prepare_training_data
from regfit_core.specs.fit import FitSpec
from regfit_core.tables.summary import summarize_table
from regfit_core.tables.table import Column, ColumnFormat, Table
from regfit_core.writers.tables import to_list
from tests.support.tables import (
    LIMITS,
    build_csv,
    get_input_names,
    join_warning_messages,
    prepare_table,
    read_bytes,
)

ROWS = range(30)
NOISE = [(7 * row % 11) / 4 for row in ROWS]


def build_inline_table(x, y, weights=None):
    return read_inline_training_table(x, y, weights)[0]


@pytest.mark.parametrize("header", ["", "id", "Customer ID", "PassengerId", "Unnamed: 0"])
def test_row_ids_are_left_out_and_the_model_says_why(header):
    table = read_bytes(build_csv(**{header: ROWS}, a=NOISE, y=ROWS))
    data = prepare_table(table)
    assert get_input_names(data) == ["a"]
    assert f'"{header or "x1"}" is left out: it numbers the rows' in join_warning_messages(data)
    assert len(prepare_table(table, features=[header or "x1", "a"]).inputs) == 2


@pytest.mark.parametrize(
    "table",
    [
        lambda: read_bytes(build_csv(year=ROWS, humid=ROWS, y=ROWS)),
        lambda: read_bytes(build_csv(id=[row // 2 for row in ROWS], a=NOISE, y=ROWS)),
        lambda: read_bytes(build_csv(id=ROWS, y=ROWS)),
        lambda: build_inline_table({"id": list(ROWS), "a": NOISE}, NOISE),
    ],
    ids=["another header", "repeats", "the only input", "inline"],
)
def test_other_numbers_are_never_taken_for_ids(table):
    assert len(prepare_table(table()).inputs) == len(table().columns) - 1


def test_free_text_is_left_out_unless_asked_for():
    table = read_bytes(build_csv(note=[f"note {row % 25}" for row in ROWS], a=NOISE, y=ROWS))
    assert '"note" is left out: it has 25 different texts' in join_warning_messages(
        prepare_table(table)
    )
    assert get_input_names(prepare_table(table, categorical=["note"])) == ["note", "a"]


@pytest.mark.parametrize(
    "labels", [["no", "yes"], [False, True], [-1, 1], [0.5, 2.5], ["0", "1"], [9, 10]], ids=str
)
def test_labels_come_back_as_they_were_given(labels):
    y = [labels[1], labels[0], labels[1]]
    arrow = pl.DataFrame({"a": [1, 2, 3], "y": y}).write_ipc(None).getvalue()
    for table in (build_inline_table([1, 2, 3], y), read_bytes(arrow)):
        target = prepare_table(table, "logistic").target
        assert repr(list(target.levels)) == repr(labels)
        assert target.values.tolist() == [1, 0, 1]


def test_labels_that_differ_in_case_padding_width_or_accent_form_are_one():
    table = build_inline_table(
        [1, 2, 3, 4, 5, 6], ["Köln", " KÖLN", "Köln", "Ko\u0308ln", "Ｋöｌｎ", "bonn"]
    )
    assert prepare_table(table, "logistic").target.levels == ("bonn", "Köln")


def test_imputed_cells_are_counted_by_column():
    table = build_inline_table(
        {"a": [1, None, 3, 4], "b": [1, 2, 4, 8], "c": ["u", None, None, "u"]}, [1, 2, 3, 5]
    )

    (warning,) = prepare_table(table).warnings

    assert warning["code"] == "imputed"
    assert 'Of 4 rows: 2 in "c", 1 in "a".' in warning["message"]


def test_dropped_rows_are_counted_by_reason_and_take_their_levels_along():
    table = build_inline_table(
        {"a": [1, None, 3, 4, 5], "c": ["u", "v", "w", "x", "u"]},
        [1, 2, None, 4, 5],
        [1, 1, 1, 0, 2],
    )
    data = prepare_table(table, weights="weights", missing="drop")
    assert (to_list(data.target), data.weights.tolist()) == ([1, 5], [1, 2])
    assert data.inputs[1].levels == ("u",)
    for reason in ("1 row with no target", "1 row with a weight", "1 row with a missing input"):
        assert reason in join_warning_messages(data)
    assert to_list(prepare_table(table, weights="weights").inputs[0]) == [1, None, 5]


@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"target": "prise"}, "unknown_column", 'Did you mean "price"'),
        ({"exclude": ["zzz"]}, "unknown_column", "`exclude`"),
        ({"features": ["price"]}, "column_conflict", "price"),
        ({"features": []}, "no_inputs", "`features` is empty"),
        ({"target": "label"}, "target_not_numeric", "logistic"),
        ({"kind": "logistic"}, "continuous_target", "linear"),
        ({"kind": "logistic", "target": "same"}, "one_class", "same"),
        ({"kind": "logistic", "target": "label", "missing_values": ["u"]}, "one_class", '"v"'),
        ({"kind": "logistic", "target": "label", "positive": "w"}, "invalid_positive", '"u", "v"'),
        ({"weights": "signed"}, "invalid_weights", "-3"),
        ({"weights": "label"}, "invalid_weights", "numbers"),
        ({"missing": "error"}, "missing_cells", "gappy"),
        ({"degree": [2, 20], "categorical": []}, "too_many_coefficients", "MAX_DENSE_COEFFICIENTS"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_queued(fields, code, named):
    columns = {"a": NOISE, "label": ["u", "v"] * 15, "same": [1] * 30, "gappy": ["", *NOISE[1:]]}
    table = read_bytes(build_csv(**columns, signed=range(-3, 27), price=[row / 7 for row in ROWS]))
    spec = FitSpec(**{"kind": "linear", "target": "price"} | fields)
    with pytest.raises(InvalidInput, match=named) as raised:
        check_fit(spec, summarize_table(table), table.row_count, LIMITS)
    assert raised.value.code == code


def test_a_class_lost_with_its_rows_is_noticed():
    with pytest.raises(InvalidInput, match="only one class"):
        prepare_table(build_inline_table([1, 2, None], [0, 0, 1]), "logistic", missing="drop")


def test_a_large_fit_copies_no_input():
    rows = 1_000_000
    random = np.random.default_rng(0)
    arrays = {"a": random.random(rows), "b": random.random(rows), "y": random.random(rows).round()}
    table = Table(tuple(Column(ColumnFormat(n, "number"), v) for n, v in arrays.items()), rows)
    tracemalloc.start()
    data = prepare_training_data(FitSpec("logistic", "y"), table, LIMITS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.inputs[0].values is arrays["a"]
    assert np.array_equal(data.target.values, arrays["y"])
    assert peak < arrays["a"].nbytes
