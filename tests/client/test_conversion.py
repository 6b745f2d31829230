"""A frame is uploaded as one Arrow stream."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from regfit.data.conversion import to_arrow
from regfit.data.upload import CHUNK_BYTES


@pytest.mark.parametrize("rows", [5, 100_001])
@pytest.mark.parametrize("label_type", [pl.Int8, pl.Categorical])
def test_a_stream_holds_the_frame_and_can_be_sent_again(rows, label_type):
    labels = pl.Series([None, *"123" * rows][:rows]).cast(label_type)
    numbers = np.random.default_rng(0).normal(size=(3, rows))
    frame = pl.DataFrame(dict(zip("abc", numbers, strict=True), label=labels))

    upload = to_arrow(frame.to_dict())

    sent = b"".join(upload)
    assert b"".join(upload) == sent
    assert len(sent) == upload.size
    assert max(map(len, upload)) <= CHUNK_BYTES
    assert_frame_equal(pl.from_arrow(pa.ipc.open_stream(sent).read_all()), frame, check_exact=True)
    assert_frame_equal(pl.read_ipc_stream(upload.read_all()), frame, check_exact=True)


def test_long_arrays_fit_and_score_row_for_row(client):
    x = np.random.default_rng(0).normal(size=(100_001, 2))
    y = 1 + x @ [2, 10]

    model = client.fit(x, y, kind="linear", lambda_=0)

    assert model.document["rows"] == len(y)
    np.testing.assert_allclose(client.predict(model.id, x).predictions, y, atol=1e-9)
