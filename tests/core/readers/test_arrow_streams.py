"""Arrow streams are read whole or refused, never in part."""

import io
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

from regfit_core.errors import RegfitError
from tests.support.tables import read_bytes

ROWS = 150_001
NUMBERS = np.random.default_rng(0).normal(0, 30, ROWS).clip(-99, 99)


def write_stream(columns, batch_rows=50_000, **options):
    table, out = pa.table(columns), io.BytesIO()
    with pa.ipc.new_stream(out, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, batch_rows)
    return out.getvalue()


@pytest.mark.parametrize("options", [{"batch_rows": 100}, {}, {"compression": "zstd"}])
def test_every_batch_is_read(options):
    columns = {dtype: NUMBERS.astype(dtype) for dtype in ("f8", "i1", "f4", "i2", "i8", "i4")}
    table = read_bytes(write_stream(columns, **options))
    for column, expected in zip(table.columns, columns.values(), strict=True):
        np.testing.assert_array_equal(column.values, expected)


@pytest.mark.parametrize("missing_bytes", [10, 1_000, 500_000])
def test_a_truncated_stream_is_refused(missing_bytes):
    with pytest.raises(RegfitError, match="truncated"):
        read_bytes(write_stream({"a": NUMBERS})[:-missing_bytes])


def test_streams_that_were_joined_are_refused_and_not_read_in_part():
    data = write_stream({"a": NUMBERS[:5]})
    assert read_bytes(data + b"\n").row_count == 5
    with pytest.raises(RegfitError, match="several streams"):
        read_bytes(data + data)


def test_damage_to_a_batch_header_is_refused_or_leaves_the_other_batches_whole():
    data = write_stream({"a": NUMBERS})
    start = len(write_stream({"a": NUMBERS[:0]})) - 8
    end = data.index(NUMBERS[:10].tobytes())
    refused = end - start
    for position in range(start, end):
        damaged = bytearray(data)
        damaged[position] ^= 0x50
        with suppress(RegfitError):
            values = read_bytes(bytes(damaged)).columns[0].values
            np.testing.assert_array_equal(values[50_000:], NUMBERS[50_000:])
            refused -= 1
    assert refused
