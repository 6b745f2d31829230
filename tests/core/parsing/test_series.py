"""A long column is parsed by polars, and must come out as it would cell by cell."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from regfit_core.parsing.tokens.dates import parse_date
from regfit_core.parsing.tokens.numbers import parse_number
from tests.support.tables import read_bytes

IRREGULAR_CELLS = [
    "12,34,5",
    "1.2.3",
    "5$%",
    "5%$",
    "$5€",
    "1e3%",
    "$inf",
    "%",
    "(7)",
    "-$3",
    "٣",
    "1_0",
]


@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize(
    "style", ["{:.2f}", "{:,.2f}", "${:,.2f}", "{:,.1f} €", "{:.1f}%", "{:.0f} %"]
)
def test_every_style_of_number_reads_as_it_does_alone(style, mark):
    values = np.random.default_rng(0).normal(0, 1e6, 2_000)
    marks = str.maketrans(".,", ".," if mark == "." else ",.")
    texts = [style.format(value).translate(marks) for value in values]
    texts[1 : 1 + len(IRREGULAR_CELLS)] = IRREGULAR_CELLS
    csv = pl.DataFrame({"a": texts, "b": 1}).write_csv(separator=";").encode()

    column = read_bytes(csv, decimal=mark).columns[0]

    expected = np.array([parse_number(text, mark) for text in texts], float)
    np.testing.assert_array_equal(column.values, expected)
    assert column.unparsed.rows.tolist() == np.flatnonzero(np.isnan(expected)).tolist()


@pytest.mark.parametrize(
    ("style", "order"),
    [("%d/%m/%Y %H:%M", "dmy"), ("%m/%d/%y %H:%M:%S", "mdy"), ("%d.%m.%Y %-H:%M", "dmy")],
)
def test_days_with_times_read_as_they_do_alone(style, order):
    seconds = np.random.default_rng(0).integers(10**9, size=2_000).tolist()
    texts = [f"{datetime(2000, 1, 1) + timedelta(seconds=each):{style}}" for each in seconds]
    texts[1:5] = ["", "n/a", "2021-03-04 05:06:07", f"{texts[0]} pm"]

    column = read_bytes(pl.DataFrame({"a": texts, "b": 1}).write_csv().encode()).columns[0]

    assert column.format.date_order == order
    expected = np.array([parse_date(text, order) for text in texts], float)
    np.testing.assert_array_equal(column.values, expected)
