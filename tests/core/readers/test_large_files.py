"""The paths for large files give the results of the paths for small ones."""

import polars as pl
import pytest

from regfit_core.limits import Limits
from regfit_core.readers import columnar, table_builder
from regfit_core.readers.csv import spill
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.column_transforms import slice_column
from regfit_core.tables.table import ColumnFormat
from regfit_core.writers.tables import to_csv, to_list

FRAME = pl.DataFrame({"a": [1.5, None, 3, 4] * 5, "id": [2**60, 1, None, 3] * 5}).with_columns(
    label=pl.Series(["u", "v", None, "=w"] * 5, dtype=pl.Categorical)
)


def read_cells(source):
    table = table_builder.read_for_training(source, ReadOptions(), Limits())
    return list(map(to_list, table.columns)), table.warnings


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_text_is_parsed_in_blocks_from_a_file(monkeypatch, line_end):
    rows = ["1.5,u,2", '2.5,"two\nlines ""quoted""",3', "3.5,v", "", "4.5,w,"]
    source = line_end.join(["a,label,y", *rows * 60, "5.5,u,1"]).encode()
    expected = read_cells(source)
    monkeypatch.setattr(spill, "MIN_SPILLED_BYTES", 0)
    monkeypatch.setattr(spill, "BLOCK_BYTES", 70)

    assert read_cells(source) == expected
    assert "short_rows" in {each["code"] for each in expected[1]}


def test_arrow_batches_are_converted_in_groups(monkeypatch, tmp_path):
    FRAME.write_ipc(path := tmp_path / "table", record_batch_size=3)
    expected = read_cells(path.read_bytes())
    monkeypatch.setattr(columnar, "_BATCH_GROUP_BYTES", 0)

    assert read_cells(path) == expected


def test_long_kept_columns_stay_in_polars(monkeypatch):
    def write_kept_columns():
        source, formats = FRAME.write_ipc(None).getvalue(), [ColumnFormat("a", "number")]
        table = table_builder.read_for_scoring(
            source, formats, FRAME.columns, ReadOptions(), Limits()
        )
        kept = {each.name: slice_column(each, slice(1, 9)) for each in table.columns[1:]}
        return to_csv(kept), list(map(to_list, kept.values()))

    expected = write_kept_columns()
    monkeypatch.setattr(table_builder, "_MAX_BOXED_ROWS", 0)

    assert write_kept_columns() == expected
