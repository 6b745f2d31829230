import numpy as np
import pytest

from regfit_core.errors import NotFound, StoreFull, StoreUnavailable
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.store.datasets import stage_dataset
from regfit_core.store.keys import CHUNK_BYTES, Key
from regfit_core.store.repository import Upload
from tests.core.store.support import (
    SMALL_TABLE,
    create_model,
    create_random_table,
    delete_everything,
    expire_members,
    list_leaked_state,
    run_queued_job,
    submit_fit,
)

ROWS_PER_CHUNK = CHUNK_BYTES // 8


@pytest.mark.parametrize(
    ("rows", "width"),
    [(1, 1), (ROWS_PER_CHUNK, 1), (ROWS_PER_CHUNK, 2), (400_001, 3), (100, 2_500)],
)
def test_columns_round_trip_exactly_from_chunks_of_bounded_size(store, redis_client, rows, width):
    table = create_random_table(rows, tuple(f"x{i}" for i in range(width)))
    loaded = store.datasets.load(store.datasets.add(table)["id"])

    for sent, loaded_column in zip(table.columns, loaded.columns, strict=True):
        assert (loaded_column.name, loaded_column.values.tobytes()) == (
            sent.name,
            sent.values.tobytes(),
        )
    chunks = redis_client.keys(f"{Key.CHUNK}*")
    assert max(map(redis_client.strlen, chunks)) <= CHUNK_BYTES
    assert set(map(redis_client.ttl, chunks)) == {-1}


def test_only_the_columns_asked_for_are_loaded(store):
    table, *_ = read_inline_training_table(
        {"town": ["Å", None, "b"], "size": [1, None, 3]}, [1, 2, 3]
    )
    town, size = store.datasets.load(store.datasets.add(table)["id"], ["size", "town"]).columns

    assert town.levels == table.columns[0].levels
    assert np.array_equal(town.values, table.columns[0].values)
    assert np.array_equal(size.values, [1, np.nan, 3], equal_nan=True)


def test_deleting_a_dataset_breaks_no_accepted_job(store, redis_client):
    dataset_id = store.datasets.add(SMALL_TABLE)["id"]
    jobs = [submit_fit(store, dataset_id)["id"] for _ in range(2)]
    store.datasets.delete(dataset_id)
    for rejected in (store.datasets.get, store.datasets.load, lambda gone: submit_fit(store, gone)):
        with pytest.raises(NotFound):
            rejected(dataset_id)

    for job_id in jobs:
        run_queued_job(store)
        assert store.jobs.get(job_id)["status"] == "succeeded"
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


def test_an_uploaded_dataset_outlives_its_jobs(store):
    dataset = store.datasets.add(SMALL_TABLE, "small.csv")
    submit_fit(store, dataset["id"])
    run_queued_job(store)
    assert store.datasets.list_page()["items"] == [dataset]


def test_a_temporary_dataset_is_unlisted_and_expires_unless_a_job_needs_it(store, redis_client):
    _, used = (store.datasets.add(SMALL_TABLE, temporary=True)["id"] for _ in range(2))
    job_id = submit_fit(store, used)["id"]
    assert store.datasets.list_page()["items"] == []

    expire_members(redis_client, Key.TEMPORARY)
    store.leases.run_maintenance("worker", [])
    run_queued_job(store)
    assert store.jobs.get(job_id)["status"] == "succeeded"
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


def test_an_upload_that_was_swept_cannot_be_published(store, redis_client):
    connection = store.connection
    with Upload(store.backends, connection) as upload:
        arguments = stage_dataset(upload, "stalled", create_random_table(100_000))
        expire_members(redis_client, Key.UPLOADS)
        store.leases.run_maintenance("worker", [])

        assert list_leaked_state(redis_client) == []
        assert (
            connection.run_script("add_dataset", upload.quota, "lasting", "", "", *arguments)
            == b"upload_expired"
        )
        with pytest.raises(StoreUnavailable, match="nothing was stored"):
            upload.stage_record({"id": "second"}, None, None, [memoryview(bytes(2 * CHUNK_BYTES))])
    assert list_leaked_state(redis_client) == []


@pytest.mark.parametrize("rows", [10_000, 100_000], ids=["one chunk", "several chunks"])
def test_past_the_quota_nothing_is_kept_and_deleting_frees_quota(new_store, redis_client, rows):
    store, table = new_store(stored_bytes=rows * 24), create_random_table(rows)
    first = store.datasets.add(table)
    for add in (store.datasets.add, lambda table: submit_fit(store, table)):
        with pytest.raises(StoreFull, match="REGFIT_MAX_STORED_BYTES"):
            add(table)

    store.datasets.delete(first["id"])
    assert list_leaked_state(redis_client) == []
    assert store.datasets.add(table)["rows"] == rows


def test_an_upload_that_fills_redis_midway_leaves_nothing(store, redis_client):
    redis_client.config_set("maxmemory", redis_client.info()["used_memory"] + 5_000_000)
    with pytest.raises(StoreFull, match="out of memory"):
        store.datasets.add(create_random_table(600_000))
    assert list_leaked_state(redis_client) == []


def test_on_a_full_redis_reading_finishing_and_deleting_still_work(store, redis_client):
    dataset_id = store.datasets.add(SMALL_TABLE)["id"]
    job_id = submit_fit(store, dataset_id, name="line")["id"]
    redis_client.config_set("maxmemory", 1)
    redis_client.script_flush()
    for add in (lambda: submit_fit(store), lambda: store.models.add(create_model())):
        with pytest.raises(StoreFull):
            add()

    run_queued_job(store)
    store.names.set_alias("line", "prod", 1)
    assert store.names.resolve("line") == store.jobs.get(job_id)["model_id"]
    delete_everything(store)
    assert list_leaked_state(redis_client) == []
