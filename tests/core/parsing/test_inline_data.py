"""Data inside a JSON request."""

import subprocess
import sys

import polars as pl
import pytest

from regfit_core.errors import InvalidInput
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.tables.summary import summarize_table
from tests.support.tables import get_cells, prepare_table, read_bytes


@pytest.mark.parametrize(
    "x",
    [
        [[1, "u"], [None, "v"]],
        {"x1": [1, None], "x2": ["u", "v"]},
        [{"x1": 1, "x2": "u"}, {"x2": "v"}],
        [["1.0", "u"], ["", "v"]],
    ],
)
def test_every_form_gives_the_same_table(x):
    table, target, weights = read_inline_training_table(x, [3, 4])
    assert get_cells(table) == {"x1": [1, None], "x2": ["u", "v"], "y": [3, 4]}
    assert (target, weights) == ("y", None)


def test_inputs_may_be_called_y_and_weights():
    table, target, weights = read_inline_training_table({"y": [1], "weights": [2]}, [3], [4])
    assert [get_cells(table)[name] for name in ("y", "weights", target, weights)] == [
        [1],
        [2],
        [3],
        [4],
    ]


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([[1, 2], [3]], [1, 2], "row 2 has 1"),
        ([[1], 2], [1, 2], "row 2 is 2"),
        ([1, [2]], [1, 2], "a list in row 2"),
        ([1, 2], [1], "`y` has 1 value"),
        ({"a": [1, 2], "b": [1]}, [1, 2], '"b" has 1'),
        ([1, float("nan")], [1, 2], "NaN in row 2"),
        ([1, "NaN"], [1, 2], 'row 2 has "NaN"'),
        ([1, 2], [1, float("inf")], "Infinity in row 2"),
        ([1, 10**400], [1, 2], "past 1e308"),
        ([1, True], [1, 2], 'row 2 has "true"'),
        ([1, "1_0"], [1, 2], 'row 2 has "1_0"'),
        ([], [], "at least one row"),
        ("1,2", [1, 2], "at least one row"),
        ([1, 2], None, "`y` must be a list"),
        ([1, 2], [None, None], "missing in every row"),
    ],
)
def test_bad_data_is_refused_with_its_cause(x, y, cause):
    with pytest.raises(InvalidInput, match=cause):
        prepare_table(read_inline_training_table(x, y)[0])


def test_integers_too_long_to_tell_apart_are_not_merged_as_labels():
    table = read_inline_training_table([2**60, 2**60 + 1], [1, 2])[0]
    with pytest.raises(InvalidInput, match="too long"):
        prepare_table(table, categorical=["x1"])


def test_arrow_sent_as_inline_is_read_like_json():
    x = {"id": list(range(8)), "country": ["NA", "DE"] * 4, "a": [-999.0, *range(7)]}
    y = [-999.0, *range(7)]
    arrow = read_bytes(
        pl.DataFrame(x | {"y": y}, strict=False).write_ipc(None).getvalue(), as_inline=True
    )
    assert summarize_table(arrow) == summarize_table(read_inline_training_table(x, y)[0])


def test_json_and_the_worker_never_load_the_file_libraries():
    script = """
import sys
from regfit_core import readers
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.preparation import scoring_input, training_data
from regfit_core.writers import tables
table, *_ = read_inline_training_table([[1, "u", "2024-01-31"]], [1])
scoring_input.read_scoring_json([[1, "u", "2024-01-31", 2]], [c.format for c in table.columns])
print(sorted({"polars", "python_calamine"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
