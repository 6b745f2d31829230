"""Requests that expand keep an API process and its subprocesses under a memory cap."""

import gzip
import io
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.service.http_helpers import (
    assert_problem,
    fit_model,
    import_model,
    start_post,
)
from tests.support.stack import Stack
from tests.support.waiting import wait_until

CAP_BYTES = 800_000_000
ARROW = "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def many_class_export(stack):
    model = fit_model(
        stack,
        kind="logistic",
        x={"a": list(range(300))},
        y=[f"c{i % 100}" for i in range(300)],
        lambda_=1,
    )
    return stack.http.get(f"/v1/models/{model['id']}/export").content


@pytest.fixture(scope="module")
def server(tmp_path_factory, many_class_export, model_export):
    with Stack(tmp_path_factory.mktemp("memory"), {"REGFIT_LOG_LEVEL": "warning"}) as server:
        server.start_redis()
        server.start_api()
        import_model(server, many_class_export, "classes")
        import_model(server, model_export, "linear")
        yield server


def measure_memory(root):
    """The resident memory of all descendants, with the libraries that they share counted once."""
    usages = []
    for process in root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            # Between vfork and exec, a child reports its parent's memory as its own.
            if process.ppid() == root.pid or "_serve_calls" in " ".join(process.cmdline()):
                usages.append(process.memory_info())
    return sum(each.rss - each.shared for each in usages) + max(each.shared for each in usages)


@contextmanager
def cap_memory(server, table_bytes=0):
    """Kills the API once it exceeds the cap, as a container's limit would."""
    root, samples, is_done = psutil.Process(server.api.pid), [], threading.Event()

    def enforce_cap():
        while not is_done.wait(0.02):
            samples.append(measure_memory(root) - table_bytes)
            if samples[-1] > CAP_BYTES:
                server.kill(server.api)
                break

    (thread := threading.Thread(target=enforce_cap)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        assert max(samples) <= CAP_BYTES


def send_concurrently(server, count, send):
    """Scores a small Arrow batch after the first request ends, and counts those still pending."""
    batch = pl.DataFrame({"a": [1.0] * 9_999, "b": 1.0}).write_ipc_stream(None).getvalue()
    with cap_memory(server), ThreadPoolExecutor(count) as threads:
        futures = [threads.submit(send) for _ in range(count)]
        wait_until(lambda: any(future.done() for future in futures), 120)
        server.http.post("/v1/models/linear/predict", content=batch).raise_for_status()
        pending_count = sum(not future.done() for future in futures)
        return [future.result() for future in futures], pending_count


def test_a_response_larger_than_the_cap_is_streamed(server):
    body, headers = b"a\n" + b"7\n" * 1_000_000, {"Accept": ARROW}
    url = "/v1/models/classes/predict"

    with (
        cap_memory(server),
        server.http.stream("POST", url, content=body, headers=headers) as reply,
    ):
        size = sum(map(len, reply.iter_raw()))

    assert size > 1_000_000 * 101 * 8 > CAP_BYTES


def test_clients_that_do_not_read_their_responses_block_no_small_request(server):
    body = b"a\n" + b"7\n" * 1_000_000

    with cap_memory(server):
        connections = [start_post(server, "/v1/models/classes/predict", body) for _ in range(20)]
        wait_until(lambda: len(select_readable(connections)) >= 8, 60)
        small = server.http.post("/v1/models/classes/predict", content=b"a\n" + b"7\n" * 1_000)
        assert len(small.json()["probabilities"]) == 1_000
        assert len(select_readable(connections)) < 20
        for connection in connections:
            connection.close()
        # It needs memory that those requests reserved.
        table = gzip.compress(b"a,b\n" + b"1,2\n" * 600_000)
        assert server.http.post("/v1/datasets", content=table).status_code == 201


def select_readable(connections):
    return select.select(connections, [], [], 0)[0]


def test_a_client_that_stops_reading_times_out_and_sees_a_truncated_response(
    new_stack, many_class_export
):
    stack = new_stack({"REGFIT_MAX_SILENCE_S": "1"})
    stack.start_redis()
    stack.start_api()
    import_model(stack, many_class_export, "classes")
    url, headers = "/v1/models/classes/predict", {"Accept": "text/csv"}

    with stack.http.stream("POST", url, content=b"a\n" + b"7\n" * 99_999, headers=headers) as reply:
        time.sleep(3)
        with pytest.raises(httpx.TransportError):
            reply.read()


def test_evaluations_of_a_dataset_are_admitted_by_its_size(server):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.uniform(0.5, 2, (2_000_000, 5)), ["a", "b", "y", "c", "d"])
    table = frame.write_ipc_stream(None).getvalue()
    request = {"dataset": server.http.post("/v1/datasets", content=table).json()["id"]}

    replies, pending_count = send_concurrently(
        server, 16, lambda: server.http.post("/v1/models/linear/evaluate", json=request)
    )

    assert [reply.json()["rows"] for reply in replies] == [2_000_000] * 16
    assert pending_count


def test_compressed_files_are_admitted_by_their_unpacked_size(server):
    table = gzip.compress(b"a,b,y\n" + b"1.0000001,2.0000001,21.0000001\n" * 2_000_000)
    assert len(table) < 250_000

    replies, pending_count = send_concurrently(
        server, 12, lambda: server.http.post("/v1/models/linear/evaluate", content=table)
    )

    assert [reply.json()["rows"] for reply in replies] == [2_000_000] * 12
    assert pending_count


def test_a_parquet_file_that_expands_to_gigabytes_is_refused(server):
    value = pa.array([b"x" * 10_000], pa.binary(10_000))
    column = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), value)
    table = pa.table({"a": column})
    with pq.ParquetWriter(
        out := io.BytesIO(), table.schema, compression="zstd", store_schema=False
    ) as writer:
        writer.write_table(pa.concat_tables([table] * 20))

    replies, _ = send_concurrently(
        server, 4, lambda: server.http.post("/v1/datasets", content=out.getvalue())
    )

    for reply in replies:
        assert_problem(reply, 413, "too_costly")


def test_json_that_is_too_dense_to_parse_is_refused(server):
    body = b'{"kind": "linear", "y": [1], "x": [' + b"[1]," * 15_000_000 + b"[1]]}"

    with cap_memory(server, len(body)):
        reply = server.http.post("/v1/jobs", content=body)

    assert_problem(reply, 413, "too_costly", "CSV, Parquet or Arrow")


def test_many_classes_are_evaluated_in_slices(server):
    body = b"a,y\n" + b"".join(b"%d,c%d\n" % (i, i % 100) for i in range(300)) * 1_400

    with cap_memory(server):
        reply = server.http.post("/v1/models/classes/evaluate", content=body)

    assert reply.json()["rows"] == 420_000


def test_a_large_arrow_file_is_not_held_twice(server):
    frame = pl.DataFrame({name: np.arange(7_000_000) % 97 / 2 for name in "abycde"})
    body = frame.write_ipc(None).getvalue()

    with cap_memory(server, len(body) // 2):
        reply = server.http.post("/v1/datasets", content=body)

    assert reply.json()["rows"] == 7_000_000
