"""Slow, large and disconnecting clients do not block the others."""

import gzip
import io
import os
import select
import signal
import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import orjson
import polars as pl
import pytest
import redis

from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_core.store.keys import Key
from regfit_service.middleware import concurrency_limits
from regfit_service.scoring.model_cache import EXISTENCE_TTL_S
from tests.service.http_helpers import (
    import_model,
    read_body,
    read_status,
    start_post,
    start_request,
    wait_until_received,
)
from tests.service.pausing import RedisProxy, has_pending_call, suspend_subprocesses
from tests.support.waiting import wait_until

ROW = {"x": [[1, 2]]}
FIT = {"kind": "linear", "x": [1, 2, 3], "y": [1, 2, 4]}


@pytest.fixture
def proxied_stack(new_stack):
    """A stack whose API reaches Redis through a proxy, and that proxy."""
    stack = new_stack({"REGFIT_LOG_LEVEL": "warning"})
    stack.start_redis()
    with RedisProxy(stack.redis_socket) as proxy:
        stack.start_api({"REGFIT_REDIS_URL": proxy.url})
        yield stack, proxy


def write_to_bytes(write, **options):
    write(out := io.BytesIO(), **options)
    return out.getvalue()


BODIES = {
    "gzip": lambda frame: gzip.compress(write_to_bytes(frame.write_csv)),
    "Parquet": lambda frame: write_to_bytes(frame.write_parquet),
    "Arrow": lambda frame: write_to_bytes(frame.write_ipc_stream, compression="zstd"),
}


def assert_rows_are_scored_during(stack, model_id, start_slow_request):
    """Suspends the subprocesses, so that the slow request cannot finish first."""
    with suspend_subprocesses(stack) as subprocesses:
        slow = start_slow_request()
        wait_until(lambda: any(map(has_pending_call, subprocesses)))
        for _ in range(3):
            response = stack.http.post(f"/v1/models/{model_id}/predict", json=ROW, timeout=10)
            assert response.status_code == 200
        assert not select.select([slow], [], [], 0)[0]
    return read_status(slow)


@pytest.mark.parametrize("encode", BODIES.values(), ids=BODIES)
def test_rows_are_scored_while_a_small_body_expands(isolated_stack, model_export, encode):
    model_id = import_model(isolated_stack, model_export)["id"]
    url = f"/v1/models/{model_id}/predict"
    small, large = (encode(pl.DataFrame(np.ones((n, 2)), ["a", "b"])) for n in (300, 200_000))
    assert isolated_stack.http.post(url, content=small).status_code == 200

    start = partial(start_post, isolated_stack, url, large)

    assert assert_rows_are_scored_during(isolated_stack, model_id, start) == 200


MANY_ROWS = np.random.default_rng(0).uniform(-0.9, 0.9, (200_000, 2))
LONG_JSON = {
    "predict": {"x": MANY_ROWS},
    "evaluate": {"x": MANY_ROWS, "y": MANY_ROWS.sum(axis=1)},
    "infer": {
        "inputs": [{"name": "x", "shape": MANY_ROWS.shape, "datatype": "FP64", "data": MANY_ROWS}]
    },
    "jobs": {"kind": "linear", "x": MANY_ROWS, "y": MANY_ROWS.sum(axis=1), "lambda": 1},
    "datasets": [{"a": a, "b": b} for a, b in MANY_ROWS.tolist()],
}


@pytest.mark.parametrize("route", LONG_JSON)
def test_rows_are_scored_while_long_json_is_parsed(isolated_stack, model_export, route):
    model_id = import_model(isolated_stack, model_export)["id"]
    version = "v2" if route == "infer" else "v1"
    url = f"/v1/{route}" if route.endswith("s") else f"/{version}/models/{model_id}/{route}"
    body = orjson.dumps(LONG_JSON[route], option=orjson.OPT_SERIALIZE_NUMPY)
    truncated = isolated_stack.http.post(url, content=body[:-1])
    assert truncated.is_client_error
    assert "JSON" in truncated.text

    start = partial(start_post, isolated_stack, url, body)

    expected_status = {"datasets": 201, "jobs": 202}.get(route, 200)
    assert assert_rows_are_scored_during(isolated_stack, model_id, start) == expected_status


def test_a_small_file_whose_reader_is_killed_is_read_again(isolated_stack, model_export):
    url = f"/v1/models/{import_model(isolated_stack, model_export)['id']}/predict"
    workbook = write_to_bytes(pl.DataFrame(MANY_ROWS[:1_000] + 1, ["a", "b"]).write_excel)
    assert isolated_stack.http.post(url, content=workbook).status_code == 200

    with suspend_subprocesses(isolated_stack) as (reader,):
        slow = start_post(isolated_stack, url, workbook)
        wait_until(lambda: has_pending_call(reader))
        assert isolated_stack.http.post(url, json=ROW, timeout=10).status_code == 200
        reader.kill()

    assert read_status(slow) == 200
    assert isolated_stack.http.post(url, content=workbook).status_code == 200


def test_a_pause_of_the_api_is_not_treated_as_an_outage(proxied_stack, model_export, name):
    stack, proxy = proxied_stack
    first, second = (import_model(stack, model_export, name)["id"] for _ in range(2))
    url, body = f"/v1/models/{name}/predict", orjson.dumps(ROW)
    for _ in range(2):
        assert stack.http.post(url, content=body).json()["model_id"] == second

    # Redis replies while the API is stopped, and the API resumes after its timeout has passed.
    with proxy.hold_commands():
        pending = start_post(stack, url, body)
        wait_until(lambda: proxy.held_connections)
        os.killpg(stack.api.pid, signal.SIGSTOP)
    with closing(Store(Settings(redis_url=stack.redis_url))) as store:
        store.names.set_alias(name, "prod", 1)
    time.sleep(1.7)
    os.killpg(stack.api.pid, signal.SIGCONT)

    assert stack.http.post(url, content=body).json()["model_id"] == first
    assert read_status(pending) == 200
    assert "Redis is unavailable" not in stack.read_log(stack.api)


def test_rows_are_scored_while_an_image_is_rendered(isolated_stack, model_export):
    model_id = import_model(isolated_stack, model_export)["id"]
    plots = f"/v1/models/{model_id}/plots"
    assert isolated_stack.http.get(f"{plots}/cost.svg").status_code == 200

    start = partial(start_request, isolated_stack, f"GET {plots}/surface.png")

    assert assert_rows_are_scored_during(isolated_stack, model_id, start) == 200


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("Content-Length: 50", b"{"),
        ("Content-Length: 9000000", b"{"),
        ("Transfer-Encoding: chunked", b"1\r\n{\r\n"),
    ],
    ids=["small", "large", "chunked"],
)
def test_bodies_that_stall_at_once_cannot_take_every_thread(
    isolated_stack, model_export, header, body
):
    predict = f"POST /v1/models/{import_model(isolated_stack, model_export)['id']}/predict"

    with ExitStack() as sockets:
        connections = [
            sockets.enter_context(start_request(isolated_stack, predict, header, body=body))
            for _ in range(concurrency_limits.MAX_THREADS + 20)
        ]
        wait_until_received(isolated_stack, connections)

        assert isolated_stack.http.get("/v1/models", timeout=5).status_code == 200


def test_pollers_that_disconnect_release_their_slots(isolated_stack):
    job = isolated_stack.http.post("/v1/jobs", json=FIT).headers["Location"]

    def is_held():
        return isolated_stack.http.get(job, params={"wait": 0.5}).elapsed.total_seconds() >= 0.5

    with ExitStack() as sockets:

        def add_poller():
            sockets.enter_context(start_request(isolated_stack, f"GET {job}?wait=60"))

        for _ in range(concurrency_limits.MAX_LONG_POLLS + 5):
            add_poller()
        # A probe may take a slot ahead of the pollers, and leave it free afterwards.
        wait_until(lambda: add_poller() or not is_held(), 10)

    # Each held poller waits on Redis, and nothing else here does.
    with redis.from_url(isolated_stack.redis_url) as raw:
        wait_until(lambda: raw.info("clients")["blocked_clients"] == 0, 10)
    wait_until(is_held, 10)


def test_a_burst_after_the_ttl_never_gets_a_deleted_model(proxied_stack, model_export):
    stack, proxy = proxied_stack
    model_id = import_model(stack, model_export)["id"]
    start = partial(start_post, stack, f"/v1/models/{model_id}/predict", orjson.dumps(ROW))
    assert read_status(start()) == 200
    # Without an entry in the change log, which would evict the model sooner.
    with redis.from_url(stack.redis_url) as raw:
        raw.delete(Key.MODEL + model_id)
    time.sleep(EXISTENCE_TTL_S)

    with proxy.hold_commands():
        connections = [start() for _ in range(8)]
        wait_until(lambda: len(proxy.held_connections) == len(connections))

    assert set(map(read_status, connections)) == {404}


def test_an_outage_does_not_undo_a_rollback(isolated_stack, model_export, name):
    first, second = (import_model(isolated_stack, model_export, name)["id"] for _ in range(2))

    def get_scoring_model_id():
        return isolated_stack.http.post(f"/v1/models/{name}/predict", json=ROW).json()["model_id"]

    assert get_scoring_model_id() == second
    isolated_stack.http.put(
        f"/v1/models/{name}/aliases/prod", json={"version": 1}
    ).raise_for_status()
    isolated_stack.kill(isolated_stack.redis)

    assert get_scoring_model_id() == first


def test_batched_requests_get_what_each_would_get_alone(
    stack, proxied_stack, multiclass_model, name
):
    server, proxy = proxied_stack
    import_model(
        server, stack.http.get(f"/v1/models/{multiclass_model['id']}/export").content, name
    )
    url = f"/v1/models/{name}/predict"
    valid = [{"x": [[size, "red"], [size + 1, "grün"]][: 1 + size % 2]} for size in range(12)]
    irregular = [{"x": [[99, "red"]]}, {"x": [[1, "pink"]]}, {"x": [[1]]}]

    def start(body):
        return start_post(server, url, orjson.dumps(body), "X-Request-Id: same")

    for bodies in (valid, valid + irregular):
        alone = [read_body(start(body)) for body in bodies]
        # They wait for the same lookup of the name, and so reach the batcher together.
        with proxy.hold_commands():
            connections = list(map(start, bodies))
            wait_until(lambda: proxy.held_connections)
            wait_until_received(server, connections)
        assert list(map(read_body, connections)) == alone


def test_a_silent_sender_times_out_but_a_slow_one_does_not(new_stack):
    stack = new_stack({"REGFIT_MAX_SILENCE_S": "2"})
    stack.start_redis()
    stack.start_api()
    upload = partial(start_request, stack, "POST /v1/datasets")
    silent = [
        upload("Content-Length: 50", body=b"a\n1\n"),
        upload("Content-Length: 9000000", body=b"a\n1\n"),
        upload("Content-Length: 90000000", body=b"a\n1\n"),
        upload("Transfer-Encoding: chunked", body=b"4\r\na\n1\n\r\n"),
    ]

    slow = upload("Content-Length: 18", body=b"a\n")
    for _ in range(8):
        time.sleep(0.4)
        slow.sendall(b"1\n")

    assert read_status(slow) == 201
    for connection in silent:
        with connection, connection.makefile("rb") as stream:
            assert b"incomplete_body" in stream.read()


def test_large_uploads_beyond_those_held_in_memory_arrive_whole_too(isolated_stack):
    body = b"a,b\n" + b"1.25,2.125\n" * 300_000
    length = f"Content-Length: {len(body)}"
    uploads = [
        start_request(isolated_stack, "POST /v1/datasets", length, body=body[:-1]) for _ in range(5)
    ]

    for connection in uploads:
        connection.sendall(b"\n")

    assert list(map(read_status, uploads)) == [201] * 5
    assert [each["rows"] for each in isolated_stack.http.get("/v1/datasets").json()["items"]] == [
        300_000
    ] * 5
