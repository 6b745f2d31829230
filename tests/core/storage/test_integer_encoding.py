"""A stored column takes as few bytes as give every value back."""

import numpy as np
import pytest

from regfit_core.storage.column_codec import pack_column, unpack_column
from regfit_core.storage.integer_encoding import MIN_ROWS
from regfit_core.tables.table import Column, ColumnFormat
from tests.support.tables import build_csv, read_bytes

ROWS = 70_001
RANDOM = np.random.default_rng(0)


def round_trip(column):
    """The column as it comes back, and the bytes that a cell took."""
    description, raw = pack_column(column)
    back = unpack_column(description, bytes(raw))
    np.testing.assert_array_equal(back.values, column.values, strict=True)
    return back, raw.nbytes // len(column.values)


def get_cell_bytes(values):
    return round_trip(Column(ColumnFormat("x", "number"), np.asarray(values, float)))[1]


@pytest.mark.parametrize("decimal_count", range(10))
@pytest.mark.parametrize(("largest", "size"), [(127, 1), (32_767, 2), (2**31 - 1, 4), (2**40, 8)])
def test_decimals_come_back_as_they_were_read(decimal_count, largest, size):
    digits = RANDOM.integers(-largest, largest, MIN_ROWS).tolist()
    assert (
        get_cell_bytes([float(f"{each}e-{decimal_count}") for each in [largest, *digits]]) == size
    )


@pytest.mark.parametrize("row", [0, 1, 40_000, ROWS - 1])
@pytest.mark.parametrize(
    ("irregular", "size"),
    [
        *[(np.nan, 1), (-127, 1), (-128, 2), (128, 2), (-(2**15), 4), (-(2**31), 8)],
        *[(0.1 + 0.2, 8), (1 + 2**-52, 8), (5e-324, 8), (1.7e308, 8)],
    ],
)
def test_one_irregular_value_anywhere_is_kept(row, irregular, size):
    values = np.ones(ROWS)
    values[row] = irregular
    assert get_cell_bytes(values) == size


def test_a_column_that_is_empty_or_nearly_so_comes_back():
    values = np.full(ROWS, np.nan)
    assert get_cell_bytes(values) == 8
    values[1] = 2.5
    assert get_cell_bytes(values) <= 8


def test_labels_and_stray_words_follow_narrow_values():
    counts = ["broken", *RANDOM.integers(100, size=ROWS - 1)]
    table = read_bytes(build_csv(count=counts, town=RANDOM.choice(["Ås", "Bø", ""], ROWS)))

    (count, count_bytes), (town, town_bytes) = map(round_trip, table.columns)

    assert (count_bytes, town_bytes) == (1, 1)
    assert (count.unparsed.texts, count.unparsed.rows.tolist()) == (("broken",), [0])
    assert town.levels == ("Bø", "Ås")
