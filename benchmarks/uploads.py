"""From a CSV's first byte to a stored dataset, beside parsing it and writing its columns."""

from contextlib import contextmanager
from functools import partial

import polars as pl
import redis

from benchmarks.harness import (
    format_duration,
    format_ratio,
    measure_interleaved,
    post_file,
    run_stack,
)
from benchmarks.samples import generate_arrays

CHUNK_BYTES = 2**20 - 64


def parse_and_store(connection, csv):
    """The floor: no checks, no summary, no HTTP. It writes to the same durable Redis."""
    with connection.pipeline(transaction=False) as pipeline:
        for column in pl.read_csv(csv):
            values = (
                column.cast(pl.Float64)
                if column.dtype.is_numeric()
                else column.cast(pl.Categorical).to_physical()
            )
            raw = values.to_numpy().data.cast("B")
            for start in range(0, len(raw), CHUNK_BYTES):
                pipeline.set(f"floor:{column.name}:{start}", raw[start : start + CHUNK_BYTES])
        pipeline.execute()


def upload(stack, csv):
    return post_file(stack, "/v1/datasets", csv).json()["id"]


@contextmanager
def clean_up_afterwards(stack, connection, _name):
    """Deletes each run's data, so that later runs do not pay for rewriting Redis's log."""
    yield
    for dataset in stack.http.get("/v1/datasets").json()["items"]:
        stack.http.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    if keys := connection.keys("floor:*"):
        connection.delete(*keys)


def run(report):
    report.print_section(
        "Uploading a CSV of 3 columns", "rows", "regfit", "floor", "times the floor"
    )
    with run_stack() as stack, redis.Redis.from_url(stack.redis_url) as connection:
        functions = {}
        sizes = (100_000, 1_000_000, 10_000_000)
        for rows in sizes:
            x, y = generate_arrays("linear", rows, 2)
            csv = (
                pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})
                .write_csv(float_precision=6)
                .encode()
            )
            functions[rows, "regfit"] = partial(upload, stack, csv)
            functions[rows, "floor"] = partial(parse_and_store, connection, csv)
        clean_up = partial(clean_up_afterwards, stack, connection)
        medians = measure_interleaved(functions, min_rounds=11, pause_s=0.1, context=clean_up)
        for rows in sizes:
            regfit_s, floor = medians[rows, "regfit"], medians[rows, "floor"]
            report.print_row(
                f"{rows:,}",
                format_duration(regfit_s),
                format_duration(floor),
                format_ratio(regfit_s / floor),
            )
